#include "collector/store/keeper.h"

#include "collector/store/retention.h"
#include "tally/http/metrics.h"

#define REST_US (G_USEC_PER_SEC / 2)

struct Keeper {
	Store *store;
	Retention *retention;
	GThread *thread;
	GAsyncQueue *stop;
	int failures, busy;
};

static void *keep(void *context)
{
	Keeper *keeper = context;
	bool more, failing = false;

	do {
		g_autoptr(GError) error = NULL;
		bool done = retention_maintain(keeper->retention, &more, &error);

		if (!done && !failing)
			g_warning("maintenance failed, and will be retried: %s", error->message);
		if (done && failing)
			g_message("maintenance works again");
		failing = !done;
		more = more && done;
		g_atomic_int_add(&keeper->failures, failing);
		g_atomic_int_set(&keeper->busy, more);
	} while (!g_async_queue_timeout_pop(keeper->stop, more ? 0 : REST_US));
	return NULL;
}

Keeper *keeper_new(Store *store, GError **error)
{
	Retention *retention = retention_open(store, error);
	Keeper *keeper;
	bool more;

	if (!retention)
		return NULL;
	/* The retention holds from the first request on. The thread reports a failure. */
	retention_maintain(retention, &more, NULL);
	keeper = g_new0(Keeper, 1);
	keeper->store = store;
	keeper->retention = retention;
	keeper->stop = g_async_queue_new();
	keeper->thread = g_thread_new("keeper", keep, keeper);
	return keeper;
}

void keeper_stop(Keeper *keeper)
{
	g_async_queue_push(keeper->stop, keeper);
	g_thread_join(keeper->thread);
	retention_close(keeper->retention);
	g_async_queue_unref(keeper->stop);
	g_free(keeper);
}

void keeper_metrics(Keeper *keeper, GString *out)
{
	struct store_status status;
	bool up = store_status(keeper->store, &status, NULL);

	tally_metric(out, "tally_collector_store_up", "Whether the store answers.", up);
	tally_metric(out, "tally_collector_maintenance_failures_total",
		     "Steps of compaction or expiry that failed.",
		     g_atomic_int_get(&keeper->failures));
	tally_metric(out, "tally_collector_maintenance_busy",
		     "Whether compaction or expiry has work that is due.",
		     g_atomic_int_get(&keeper->busy));
	tally_metric(
		out, "tally_collector_expiry_hold_seconds",
		"For how much longer nothing expires, after a jump of the clock or a long stop.",
		(double)retention_hold_left_ns(keeper->retention) / NS_PER_S);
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
