#include "collector/store/rollup/rollups.h"

#include "collector/store/rollup/build.h"
#include "tally/base/thread.h"
#include "tally/http/metrics.h"

#define REST_NS (NS_PER_S / 2)

struct Rollups {
	RollupCache cache;
	TallyThread *thread;
	_Atomic uint64_t n_builds, n_failures;
};

static void note_window(void *schedule, int64_t start_ns)
{
	schedule_window(schedule, start_ns);
}

Rollups *rollups_new(Store *store, Symbols *symbols, struct rollup_limits limits)
{
	Rollups *rollups = g_new0(Rollups, 1);

	rollups->cache = (RollupCache){ store, symbols, limits, schedule_new() };
	store_watch(store, note_window, rollups->cache.schedule);
	return rollups;
}

void rollups_free(Rollups *rollups)
{
	rollups->cache.stopping = true;
	tally_thread_join(rollups->thread);
	store_watch(rollups->cache.store, NULL, NULL);
	schedule_free(rollups->cache.schedule);
	g_free(rollups);
}

RollupCache *rollups_cache(Rollups *rollups)
{
	return &rollups->cache;
}

bool rollups_step(Rollups *rollups, int64_t now_ns, bool *more, GError **error)
{
	enum build_outcome outcome;
	struct job job;
	bool done;

	*more = schedule_take(rollups->cache.schedule, now_ns, &job);
	if (!*more)
		return true;
	done = build_bucket(&rollups->cache, &job, &outcome, error);
	rollups->n_builds += done && outcome >= BUILD_PARTIAL;
	rollups->n_failures += !done;
	schedule_end(rollups->cache.schedule, &job, !done || outcome != BUILD_DONE);
	if (!done)
		g_prefix_error(error, "cannot roll up %s to %s, so queries read its stacks: ",
			       tally_time_text(job.start_ns).text,
			       tally_time_text(job.start_ns + tiers[job.tier].width_ns).text);
	return done;
}

/* The schedule is not stored, and an upgraded store has no rollups. */
static void schedule_what_is_stored(const RollupCache *cache)
{
	int64_t now_ns = tally_unix_ns();
	struct store_status status;

	if (!store_status(cache->store, &status, NULL) || !status.oldest_ns)
		return;
	schedule_suggest(cache->schedule, status.oldest_ns, now_ns);
	schedule_window(cache->schedule, now_ns);
}

static void keep_building(TallyThread *thread, void *context)
{
	Rollups *rollups = context;
	bool more, failing = false;

	do {
		g_autoptr(GError) error = NULL;
		bool done = rollups_step(rollups, tally_unix_ns(), &more, &error);

		/* Ingest and maintenance report a store that is down or full. */
		if (!done && !failing && !tally_error_is_transient(error))
			g_warning("%s", error->message);
		failing = more ? !done : failing;
		more = more && done;
	} while (tally_thread_sleep_until(thread, more ? 0 : tally_monotonic_ns() + REST_NS));
}

void rollups_start(Rollups *rollups)
{
	schedule_what_is_stored(&rollups->cache);
	rollups->thread = tally_thread_start("rollups", keep_building, rollups);
}

void rollups_metrics(Rollups *rollups, GString *out)
{
	tally_metric(out, "tally_collector_rollups_pending",
		     "Buckets that have ended, and whose rollups await a check or a build.",
		     schedule_count(rollups->cache.schedule));
	tally_metric(out, "tally_collector_rollup_builds_total", "Buckets that were rolled up.",
		     rollups->n_builds);
	tally_metric(out, "tally_collector_rollup_failures_total",
		     "Buckets that could not be rolled up.", rollups->n_failures);
	tally_metric(out, "tally_collector_rollup_queries_total",
		     "Profiles that were answered from rollups, wholly or in part.",
		     rollups->cache.n_queries);
}
