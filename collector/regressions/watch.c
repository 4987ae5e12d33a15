#include "collector/regressions/watch.h"

#include <math.h>

#include "collector/regressions/regressions.h"
#include "tally/base/thread.h"
#include "tally/http/metrics.h"

#define RANGE "-24h"
/* Each is a series in Prometheus. */
#define MAX_REPORTED 20
#define CORES_METRIC "tally_collector_regression_cores"

struct Watch {
	const struct query_context *context;
	int64_t interval_ns;
	TallyThread *thread;

	GMutex lock;	/* for the rest */
	GString *lines; /* of CORES_METRIC, from the last scan that ended */
	double scanned_unix_s;
	uint64_t n_failures;
};

/* A function that stepped up twice is one series, so its steps are added. */
static void write_lines(GString *out, const Regressions *result)
{
	const struct regression *all = (const void *)result->found->data;

	for (size_t i = 0; i < result->found->len; i++) {
		bool is_first = true;
		double added = 0;

		for (size_t j = 0; j < result->found->len; j++) {
			if (!g_str_equal(all[i].function, all[j].function) ||
			    !g_str_equal(all[i].labels[0], all[j].labels[0]))
				continue;
			is_first &= j >= i;
			added += all[j].after - all[j].before;
		}
		if (is_first)
			tally_metric_value(out, CORES_METRIC, added * regressions_scale(result),
					   REGRESSIONS_DEFAULT_BY, all[i].labels[0], "function",
					   all[i].function, NULL);
	}
}

static bool scan(Watch *watch, GError **error)
{
	static const char *const by[] = { REGRESSIONS_DEFAULT_BY, NULL }, *const events[] = {
		DEFAULT_EVENT, NULL
	};
	struct selection_text text = { events, RANGE, .imports = IMPORTS_NONE };
	g_autoptr(Selection) selection =
		selection_new(watch->context, &text, tally_unix_ns(), error);
	g_auto(Regressions) result = { 0 };
	bool done = selection && regressions_query(&result, selection, by, MAX_REPORTED, error);
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&watch->lock);

	watch->n_failures += !done;
	if (done) {
		write_lines(g_string_truncate(watch->lines, 0), &result);
		watch->scanned_unix_s = (double)selection->now_unix_ns / NS_PER_S;
	}
	return done;
}

static void keep_scanning(TallyThread *thread, void *context)
{
	Watch *watch = context;
	bool failing = false;

	while (tally_thread_sleep_until(thread, tally_monotonic_ns() + watch->interval_ns)) {
		g_autoptr(GError) error = NULL;
		bool done = scan(watch, &error);

		if (!done && !failing)
			g_warning("cannot scan the last day for regressions: %s", error->message);
		failing = !done;
	}
}

Watch *watch_start(const struct query_context *context, int64_t interval_ns)
{
	Watch *watch = g_new(Watch, 1);

	*watch =
		(Watch){ context, interval_ns, .lines = g_string_new(NULL), .scanned_unix_s = NAN };
	g_mutex_init(&watch->lock);
	if (interval_ns)
		watch->thread = tally_thread_start("regressions", keep_scanning, watch);
	return watch;
}

void watch_free(Watch *watch)
{
	tally_thread_join(watch->thread);
	g_string_free(watch->lines, true);
	g_mutex_clear(&watch->lock);
	g_free(watch);
}

void watch_metrics(Watch *watch, GString *out)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&watch->lock);

	tally_metric_family(
		out, CORES_METRIC, "gauge",
		"Cores that a function has added to a service by stepping up in the last day.");
	g_string_append(out, watch->lines->str);
	tally_metric(out, "tally_collector_regression_scan_timestamp_seconds",
		     "When the last scan for regressions that succeeded began.",
		     watch->scanned_unix_s);
	tally_metric(out, "tally_collector_regression_scan_failures_total",
		     "Scans for regressions that failed.", watch->n_failures);
}
