/* `tally-agent stat`: counts events. */
#include "agent/cli/commands.h"
#include "agent/cli/experiment.h"
#include "agent/cli/summary.h"
#include "tally/audit/audit.h"

/* Counters are scaled interval by interval, which follows a workload's phases. */
#define DEFAULT_INTERVAL_NS (250 * NS_PER_MS)
#define LEAST_INTERVAL_NS (10 * NS_PER_MS)
/* Intervals for the JSON are held until the end, at some 2 KiB for each event of each. */
#define MOST_KEPT_READINGS 100000

#define DEFAULT_EVENTS                                                                             \
	"context-switches,cpu-migrations,page-faults,{cycles,instructions},{branches,branch-"      \
	"misses}"

struct settings {
	struct experiment_settings experiment;
	char *interval;
};

static const struct tally_option options[] = {
	EXPERIMENT_OPTIONS,
	{ "interval", 'I', OPTION_TEXT, offsetof(struct settings, interval), NULL, "INTERVAL",
	  "Also print each interval, such as 1s; a bare number is milliseconds" },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "[-- COMMAND...]",
	.summary = "Count the events of a command and its children, or of a target.",
	.examples = "  tally-agent stat -- gzip -k big.log\n"
		    "  tally-agent stat -r 5 -e '{cycles,instructions}:u' -- ./app\n"
		    "  tally-agent stat -a -I 1s -e context-switches --duration 10s",
	.options = options,
	.runs_command = true,
};

struct intervals {
	json_t *kept; /* for --json; else NULL */
	size_t readings, left_out;
	int64_t at_ns;
	int run;
};

static bool take_interval(void *context, const TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	struct intervals *intervals = context;
	g_autoptr(TallyAudit) audit = tally_audit_new();

	if (message->window == 1) {
		intervals->at_ns = 0;
		intervals->run++;
	}
	tally_audit_add_batch(audit, message);

	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);
	g_autoptr(json_t) json = intervals->kept ? tally_audit_write_json(result) : NULL;

	intervals->readings += message->n_readings;
	if (intervals->readings > MOST_KEPT_READINGS)
		intervals->left_out++;
	else if (intervals->kept)
		json_array_append_new(intervals->kept,
				      json_pack("{si sI sI sO sO}", "run", intervals->run - 1,
						"start_ns", (json_int_t)intervals->at_ns,
						"duration_ns", (json_int_t)message->duration_ns,
						"events", json_object_get(json, "events"),
						"metrics", json_object_get(json, "metrics")));
	intervals->at_ns += message->duration_ns;
	summary_print_interval(result, intervals->at_ns, message->duration_ns);
	return true;
}

static bool parse_interval(const char *text, int64_t *ns, GError **error)
{
	bool bare = text && *text && !text[strspn(text, "0123456789")];
	g_autofree char *with_unit = bare ? g_strconcat(text, "ms", NULL) : g_strdup(text);

	*ns = DEFAULT_INTERVAL_NS;
	return experiment_duration("-I", with_unit, LEAST_INTERVAL_NS, ns, error);
}

static bool count(Experiment *experiment, const struct settings *settings, GError **error)
{
	struct measurement *measurement = &experiment->measurement;
	enum target_kind target = measurement->spec.target.kind;
	const char *const defaults[] = { target == TARGET_HOST || target == TARGET_CPUS
						 ? "cpu-clock"
						 : "task-clock",
					 DEFAULT_EVENTS, NULL };
	g_autoptr(json_t) kept = settings->interval && experiment->json ? json_array() : NULL;
	struct intervals intervals = { kept };

	measurement->spec.counted = (const char *const *)settings->experiment.events ?: defaults;
	measurement->spec.call_graph = CALL_GRAPH_NONE;
	measurement->capture = "stat";
	measurement->take = settings->interval ? take_interval : NULL;
	measurement->context = &intervals;
	if (!parse_interval(settings->interval, &measurement->spec.window_ns, error) ||
	    !(measurement->identity = identity_new(NULL, NULL, NULL, error)) ||
	    !experiment_run(experiment, error))
		return false;
	if (kept)
		json_object_update_new(experiment->result,
				       json_pack("{sO sI}", "intervals", kept, "intervals_left_out",
						 (json_int_t)intervals.left_out));
	if (kept && intervals.left_out)
		g_message("the JSON lacks the last %zu intervals, but its totals are whole",
			  intervals.left_out);
	return true;
}

int stat_main(char **argv)
{
	g_auto(Experiment) experiment = { 0 };
	g_autoptr(GError) error = NULL;
	struct settings settings = { 0 };

	if (experiment_parse(&experiment, &usage, argv, &settings.experiment, &error))
		count(&experiment, &settings, &error);

	int status = experiment_finish(&experiment, error);

	tally_options_clear(options, &settings);
	return status;
}
