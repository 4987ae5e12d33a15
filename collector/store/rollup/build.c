/*
 * Each group is summed as a query would sum it: from the rollups that are still right, in this
 * bucket or in the tier below, and otherwise from its stacks.
 */
#include "collector/store/rollup/build.h"

#include <math.h>

#include "collector/store/rollup/cost_table.h"
#include "collector/store/rollup/groups.h"
#include "collector/store/rollup/manifest.h"
#include "collector/store/rollup/read.h"

#define MAX_BYTES (512 * MIB)
#define TIMEOUT_NS (600 * NS_PER_S)
/* A tree has this many nodes times the root of its samples, so it is ever less of the store. */
#define NODES_PER_ROOT 12
/* This many services may share the samples for which a bucket would just get a rollup. */
#define SERVICES_IN_LEAST 16
#define MAX_SERVICE_SLOTS (STORE_MAX_ROLLUP_SLOTS / 2)
#define MAX_SERVICE_BYTES (64 * MIB)

typedef struct {
	const RollupCache *cache;
	struct store_query query;
	unsigned top_tier; /* of the rollups that it is made from */
	Manifest *manifest;
	GPtrArray *slots;
	size_t bytes;
} Build;

static void build_clear(Build *build)
{
	manifest_free(build->manifest);
	g_ptr_array_unref(build->slots);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Build, build_clear)

static u128 samples_of(const Summary *summary)
{
	return tally_profile_total(summary->profile, SIDE_MAIN, VALUE_SAMPLES);
}

/* What stays for the whole retention is worth more effort. */
static int zstd_level(const Build *build)
{
	return tiers[build->manifest->tier].keep_ns ? 1 : 9;
}

static struct manifest_blob add_slot(Build *build, GBytes *packed)
{
	size_t size;
	const void *body = g_bytes_get_data(packed, &size);

	g_ptr_array_add(build->slots, packed);
	build->bytes += size;
	return (struct manifest_blob){ build->slots->len - 1, manifest_checksum(body, size) };
}

static struct manifest_blob add_blob(Build *build, const Summary *summary)
{
	const struct rollup_limits *limits = &build->cache->limits;
	double nodes = NODES_PER_ROOT * sqrt((double)samples_of(summary));

	return add_slot(build,
			summary_pack(summary, CLAMP(nodes, limits->least_nodes, limits->most_nodes),
				     zstd_level(build)));
}

static void add_costs(Build *build, struct manifest_group *group, const SummarySet *set)
{
	GBytes *packed = cost_table_pack(set, zstd_level(build));

	if (packed)
		group->costs = add_slot(build, packed);
}

static void add_services(Build *build, struct manifest_group *group, const SummarySet *set,
			 u128 samples)
{
	size_t n_services = g_hash_table_size(set->sums);
	GHashTableIter each;
	void *name, *summary;

	if (!set->by_service ||
	    (n_services > 1 &&
	     (SERVICES_IN_LEAST * samples < (u128)n_services * build->cache->limits.least_samples ||
	      build->slots->len + n_services > MAX_SERVICE_SLOTS ||
	      build->bytes > MAX_SERVICE_BYTES)))
		return;
	g_hash_table_iter_init(&each, set->sums);
	while (g_hash_table_iter_next(&each, &name, &summary)) {
		struct manifest_service service = {
			g_string_chunk_insert(build->manifest->text, name), add_blob(build, summary)
		};

		g_array_append_val(group->services, service);
	}
}

static void add_members(Manifest *manifest, struct manifest_group *group, const GArray *sources,
			const SummarySet *set)
{
	GHashTableIter each;
	void *file;

	for (size_t i = 0; i < sources->len; i++) {
		const struct rollup_source *source =
			&g_array_index(sources, struct rollup_source, i);
		struct manifest_member member = { source->id, source->stamp };

		g_array_append_val(group->members, member);
	}
	g_hash_table_iter_init(&each, set->symbols);
	while (g_hash_table_iter_next(&each, NULL, &file)) {
		struct symbol_version symbols = *(struct symbol_version *)file;

		symbols.build_id = g_string_chunk_insert(manifest->text, symbols.build_id);
		g_array_append_val(group->symbols, symbols);
	}
}

/* `sum` may be NULL. */
static bool add_group(Build *build, const GArray *sources, SummarySet *sum, GError **error)
{
	g_autoptr(SummarySet) set = summary_set_new(true, build->cache->limits.most_nodes);
	u128 samples = 0, weight = 0;
	struct manifest_group *group;

	if (!rollup_read_group(build->cache, &build->query, build->top_tier, sources, set, error))
		return false;
	for (size_t i = 0; i < sources->len; i++) {
		samples += g_array_index(sources, struct rollup_source, i).samples;
		weight += g_array_index(sources, struct rollup_source, i).weight;
	}
	/* A batch came or went meanwhile, so the stamps would not say what the rollup holds. */
	if (summary_set_total(set, VALUE_SAMPLES) != samples ||
	    summary_set_total(set, VALUE_WEIGHT) != weight) {
		build->manifest->digest = 0;
		return true;
	}
	group = manifest_add_group(build->manifest, build->query.event);
	add_members(build->manifest, group, sources, set);
	add_services(build, group, set, samples);
	add_costs(build, group, set);
	group->whole = group->services->len == 1
			       ? g_array_index(group->services, struct manifest_service, 0).blob
			       : add_blob(build, summary_set_whole(set));
	if (sum)
		summary_set_add(sum, NULL, summary_set_whole(set));
	return true;
}

static bool add_event(Build *build, const struct event_groups *event, GError **error)
{
	g_autoptr(SummarySet) sum = summary_set_new(false, 2 * build->cache->limits.most_nodes);
	size_t first = build->manifest->groups->len, n_parts;

	build->query.event = event->event;
	for (size_t i = 0; i < event->groups->len; i++)
		if (!add_group(build, event->groups->pdata[i], event->groups->len > 1 ? sum : NULL,
			       error))
			return false;
	n_parts = build->manifest->groups->len - first;
	if (n_parts > 1) {
		struct manifest_group *group = manifest_add_group(build->manifest, event->event);

		group->n_parts = n_parts;
		group->whole = add_blob(build, summary_set_whole(sum));
	}
	return true;
}

static bool store_build(Build *build, GError **error)
{
	const Manifest *manifest = build->manifest;

	build->slots->pdata[MANIFEST_SLOT] = manifest_pack(manifest);
	for (size_t i = 0; i < build->slots->len; i++)
		if (g_bytes_get_size(build->slots->pdata[i]) > STORE_MAX_ROLLUP_BYTES)
			return tally_fail(error, TALLY_ERROR_TOO_LARGE,
					  "its functions take more than %zu MiB",
					  STORE_MAX_ROLLUP_BYTES / MIB);
	return store_put_rollups(build->cache->store, manifest->tier, manifest->start_ns,
				 (GBytes **)build->slots->pdata, build->slots->len, error);
}

static bool build_groups(const RollupCache *cache, const struct job *job,
			 const struct store_query *bucket, const Groups *groups,
			 enum build_outcome *outcome, GError **error)
{
	g_auto(Build) build = { cache, *bucket, job->tier - job->rebuild,
				manifest_new(job->tier, job->start_ns),
				g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref) };
	g_auto(Groups) afterwards = { 0 };

	build.manifest->digest = groups->digest;
	g_ptr_array_set_size(build.slots, MANIFEST_SLOT + 1);
	for (size_t i = 0; i < groups->events->len; i++)
		if (!add_event(&build, groups->events->pdata[i], error))
			return false;
	if (!store_build(&build, error) || !groups_read(&afterwards, cache, bucket, error))
		return false;
	/* No query would use what has been deleted meanwhile, but it must not stay on disk. */
	if (afterwards.digest != groups->digest)
		schedule_window(cache->schedule, job->start_ns);
	*outcome = build.manifest->digest ? BUILD_DONE : BUILD_PARTIAL;
	return true;
}

static bool is_current(const Manifest *manifest, const Groups *groups)
{
	for (size_t i = 0; i < manifest->groups->len; i++)
		if (((struct manifest_group *)manifest->groups->pdata[i])->renamed)
			return false;
	return manifest->digest == groups->digest;
}

bool build_bucket(const RollupCache *cache, const struct job *job, enum build_outcome *outcome,
		  GError **error)
{
	struct store_query bucket = { job->start_ns, job->start_ns + tiers[job->tier].width_ns,
				      .deadline_ns = tally_monotonic_ns() + TIMEOUT_NS,
				      .max_bytes = MAX_BYTES };
	struct store_rollup_range range = { job->tier, bucket.from_ns, bucket.to_ns,
					    MANIFEST_SLOT };
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(range));
	g_autoptr(GPtrArray) stored = g_ptr_array_new_with_free_func((GDestroyNotify)manifest_free);
	g_auto(Groups) groups = { 0 };
	struct horizons horizons;

	*outcome = BUILD_NEEDLESS;
	if (!store_horizons(cache->store, &horizons, error))
		return false;
	if (job->start_ns < horizons.tier_ns[job->tier])
		return true;
	if (!manifest_read(cache->store, &bucket, g_array_append_val(ranges, range), stored,
			   error) ||
	    !groups_read(&groups, cache, &bucket, error))
		return false;
	if (!groups.events->len)
		return !stored->len ||
		       store_put_rollups(cache->store, job->tier, job->start_ns, NULL, 0, error);
	if (!manifest_check_symbols(cache->symbols, stored, bucket.deadline_ns, error))
		return false;
	if (stored->len && !job->rebuild && is_current(stored->pdata[0], &groups))
		return true;
	if (job->tier == 1 || job->after_children ||
	    bucket.to_ns <= horizons.tier_ns[job->tier - 1])
		return build_groups(cache, job, &bucket, &groups, outcome, error);
	schedule_children_first(cache->schedule, job);
	*outcome = BUILD_PUT_OFF;
	return true;
}
