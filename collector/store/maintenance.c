#include "collector/store/maintenance.h"

#include <stdatomic.h>

#include "collector/store/damage.h"
#include "collector/store/retention.h"
#include "tally/base/thread.h"
#include "tally/http/metrics.h"

#define REST_NS (NS_PER_S / 2)
#define COUNT_HOLES_EVERY_NS (30 * NS_PER_S) /* another collector may have recorded one */

struct Maintenance {
	Store *store;
	Retention *retention;
	TallyThread *thread;
	int failures, busy;
	_Atomic uint64_t n_holes;
	uint64_t n_repairs_counted; /* the repairs whose holes are in `n_holes` */
	int64_t counted_ns;	    /* monotonic */
};

static void count_holes(Maintenance *maintenance)
{
	uint64_t n_repairs = store_repairs(maintenance->store).n_done, n_holes;
	int64_t now_ns = tally_monotonic_ns();

	if (maintenance->counted_ns && now_ns - maintenance->counted_ns < COUNT_HOLES_EVERY_NS &&
	    n_repairs == maintenance->n_repairs_counted)
		return;
	if (!damage_count(maintenance->store, &n_holes, NULL))
		return;
	maintenance->n_holes = n_holes;
	maintenance->n_repairs_counted = n_repairs;
	maintenance->counted_ns = now_ns;
}

static void maintain(TallyThread *thread, void *context)
{
	Maintenance *maintenance = context;
	bool more, failing = false;

	do {
		g_autoptr(GError) error = NULL;
		bool done = retention_maintain(maintenance->retention, &more, &error);

		if (!done && !failing)
			g_warning("maintenance failed, and will be retried: %s", error->message);
		if (done && failing)
			g_message("maintenance works again");
		failing = !done;
		count_holes(maintenance);
		more = more && done;
		g_atomic_int_add(&maintenance->failures, failing);
		g_atomic_int_set(&maintenance->busy, more);
	} while (tally_thread_sleep_until(thread, more ? 0 : tally_monotonic_ns() + REST_NS));
}

Maintenance *maintenance_new(Store *store, GError **error)
{
	GError *failure = NULL;
	Retention *retention = retention_open(store, &failure);
	Maintenance *maintenance;
	bool more;

	if (!retention && tally_error_cause(failure) == TALLY_ERROR_DAMAGED) {
		g_clear_error(&failure);
		retention = store_repair(store, &failure) ? retention_open(store, &failure) : NULL;
	}
	if (!retention) {
		g_propagate_error(error, failure);
		return NULL;
	}
	/* The retention holds from the first request on. The thread reports a failure. */
	retention_maintain(retention, &more, NULL);
	maintenance = g_new0(Maintenance, 1);
	maintenance->store = store;
	maintenance->retention = retention;
	count_holes(maintenance);
	maintenance->thread = tally_thread_start("maintenance", maintain, maintenance);
	return maintenance;
}

void maintenance_stop(Maintenance *maintenance)
{
	tally_thread_join(maintenance->thread);
	retention_close(maintenance->retention);
	g_free(maintenance);
}

uint64_t maintenance_count_damage(Maintenance *maintenance)
{
	return store_repairs(maintenance->store).n_pending + maintenance->n_holes;
}

void maintenance_metrics(Maintenance *maintenance, GString *out)
{
	struct store_status status;
	bool up = store_status(maintenance->store, &status, NULL);

	tally_metric(out, "tally_collector_store_up", "Whether the store answers.", up);
	tally_metric(out, "tally_collector_maintenance_failures_total",
		     "Steps of compaction or expiry that failed.",
		     g_atomic_int_get(&maintenance->failures));
	tally_metric(out, "tally_collector_maintenance_busy",
		     "Whether compaction or expiry has work that is due.",
		     g_atomic_int_get(&maintenance->busy));
	tally_metric(
		out, "tally_collector_expiry_hold_seconds",
		"For how much longer nothing expires, after a jump of the clock or a long stop.",
		(double)retention_hold_left_ns(maintenance->retention) / NS_PER_S);
	tally_metric(out, "tally_collector_store_damaged",
		     "Parts of the store that await repair, or that damage has cost.",
		     maintenance_count_damage(maintenance));
	tally_metric(out, "tally_collector_store_repairs_total",
		     "Damaged parts that were corrected, rebuilt or dropped.",
		     store_repairs(maintenance->store).n_done);
	if (!up)
		return;
	tally_metric(out, "tally_collector_store_bytes", "The store's size on disk.", status.bytes);
	tally_metric(out, "tally_collector_store_raw_bytes", "The part of it in raw batches.",
		     status.raw_bytes);
	tally_metric(out, "tally_collector_store_backlog_batches", "Batches that await compaction.",
		     status.backlog);
	tally_metric(out, "tally_collector_store_oldest_timestamp_seconds",
		     "The start of the oldest data kept; 0 if there is none.",
		     (double)status.oldest_ns / NS_PER_S);
	tally_metric(out, "tally_collector_store_oldest_raw_timestamp_seconds",
		     "The start of the oldest raw batch kept; 0 if there is none.",
		     (double)status.oldest_raw_ns / NS_PER_S);
}
