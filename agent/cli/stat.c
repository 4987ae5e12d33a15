/* `tally-agent stat`: counts events. */
#include "agent/cli/commands.h"
#include "agent/cli/experiment.h"
#include "agent/cli/perf_options.h"
#include "agent/perf/topdown.h"
#include "tally/audit/audit.h"
#include "tally/base/list.h"

/* Counters are scaled interval by interval, which follows a workload's phases. */
#define DEFAULT_INTERVAL_NS (250 * NS_PER_MS)
#define MIN_INTERVAL_NS (10 * NS_PER_MS)
/* Intervals for the JSON are held until the end, at some 2 KiB for each event of each. */
#define MAX_KEPT_READINGS 100000

/* The pairs are weak, so that they are still counted where only one counter is free. */
static const char default_events[] = "context-switches,cpu-migrations,page-faults,"
				     "{cycles,instructions}:W,{branches,branch-misses}:W";

/* What each -d adds. */
static const char *const detailed_events[] = {
	"{L1-dcache-loads,L1-dcache-load-misses}:W,{LLC-loads,LLC-load-misses}:W",
	("{L1-icache-loads,L1-icache-load-misses}:W,{dTLB-loads,dTLB-load-misses}:W,"
	 "{iTLB-loads,iTLB-load-misses}:W"),
	"{L1-dcache-prefetches,L1-dcache-prefetch-misses}:W",
};

struct settings {
	struct experiment_settings experiment;
	char *interval, *separator, *output, *log_fd;
	GStrv each_cgroup;
	uint64_t detail;
	bool topdown, each_cpu, append, quiet;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	EXPERIMENT_OPTIONS,
	{ "detailed", 'd', OPTION_COUNT, AT(detail), NULL, NULL,
	  "Count cache events too; -dd and -ddd count more" },
	{ "topdown", 0, OPTION_SWITCH, AT(topdown), NULL, NULL,
	  "Count the events of the top-down metrics, in place of the usual ones" },
	{ "no-aggr", 'A', OPTION_SWITCH, AT(each_cpu), NULL, NULL,
	  "With -a or -C, count each CPU apart" },
	{ "for-each-cgroup", 0, OPTION_LIST, AT(each_cgroup), NULL, "CGROUPS",
	  "Count each of these cgroups apart" },
	{ "interval", 'I', OPTION_TEXT, AT(interval), NULL, "INTERVAL",
	  "Also print each interval, such as 1s; a bare number is milliseconds" },
	{ "field-separator", 'x', OPTION_TEXT, AT(separator), NULL, "SEPARATOR",
	  "Print the columns of perf's CSV" },
	{ "output", 'o', OPTION_TEXT, AT(output), NULL, "FILE",
	  "Print there, and not on standard error" },
	{ "append", 0, OPTION_SWITCH, AT(append), NULL, NULL, "Add to that file" },
	/* The rest are for perf's users. */
	{ "interval-print", 0, OPTION_TEXT, AT(interval) },
	{ "log-fd", 0, OPTION_TEXT, AT(log_fd) },
	{ "quiet", 0, OPTION_SWITCH, AT(quiet) },
	{ "big-num", 'B', OPTION_IGNORED },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "[-- COMMAND...]",
	.summary = "Count the events of a command and its children, or of a target.",
	.examples = "  tally-agent stat -- gzip -k big.log\n"
		    "  tally-agent stat -r 5 -e '{cycles,instructions}:u' -- ./app\n"
		    "  tally-agent stat -a -I 1s -e context-switches --duration 10s",
	.options = options,
	.similar_program = "perf stat",
	.foreign = perf_stat_options,
	.runs_command = true,
};

struct intervals {
	struct summary_style *style;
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
	if (intervals->readings > MAX_KEPT_READINGS)
		intervals->left_out++;
	else if (intervals->kept)
		json_array_append_new(intervals->kept,
				      json_pack("{si sI sI sO sO}", "run", intervals->run - 1,
						"start_ns", (json_int_t)intervals->at_ns,
						"duration_ns", (json_int_t)message->duration_ns,
						"events", json_object_get(json, "events"),
						"metrics", json_object_get(json, "metrics")));
	intervals->at_ns += message->duration_ns;
	summary_print_interval(intervals->style, result, intervals->at_ns, message->duration_ns);
	return true;
}

static bool choose_split(Experiment *experiment, const struct settings *settings, GError **error)
{
	struct capture_spec *spec = &experiment->measurement.spec;
	enum target_kind kind = spec->target.kind;

	if (settings->each_cgroup && kind != TARGET_HOST && kind != TARGET_COMMAND)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--for-each-cgroup is a target, so leave out -p, -t, -C and -G");
	if (settings->each_cpu &&
	    (settings->each_cgroup || (kind != TARGET_HOST && kind != TARGET_CPUS)))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "-A needs -a or -C, and no other target");
	if (settings->each_cgroup)
		experiment_set_cgroups(experiment, settings->each_cgroup);
	spec->split = settings->each_cpu			      ? SPLIT_BY_CPU
		      : settings->each_cgroup			      ? SPLIT_BY_CGROUP
		      : experiment->cgroups && experiment->cgroups[1] ? SPLIT_AMONG_CGROUPS
								      : SPLIT_NONE;
	return true;
}

static bool open_output(struct summary_style *style, const struct settings *settings,
			GError **error)
{
	g_autofree char *path = settings->log_fd ? g_strconcat("/dev/fd/", settings->log_fd, NULL)
						 : g_strdup(settings->output);

	if (settings->log_fd ? settings->output != NULL : settings->append && !settings->output)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give -o FILE, with or without --append, or else --log-fd");
	if (path)
		style->output = settings->append && settings->output
					? output_open_to_append(path, error)
					: output_open(path, 0666, error);
	return !path || style->output;
}

static bool choose_style(Experiment *experiment, const struct settings *settings, GError **error)
{
	const char *separator = settings->separator;
	struct summary_style *style = &experiment->style;

	if (separator && !*separator)
		return tally_fail(error, TALLY_ERROR_INVALID, "-x needs a separator, as in -x,");
	*style = (struct summary_style){
		.separator = g_strcmp0(separator, "\\t") == 0 ? "\t" : separator,
		.names = settings->each_cpu    ? NAMES_WITH_CPU
			 : experiment->cgroups ? NAMES_WITH_CGROUP
					       : NAMES_PLAIN,
		.cgroup = experiment->cgroups ? experiment->cgroups[0] : NULL,
		.no_totals = settings->interval,
		.only_warnings = settings->quiet,
	};
	return open_output(style, settings, error) &&
	       (!output_clashes(style->output, experiment->json) ||
		tally_fail(error, TALLY_ERROR_INVALID, "-o and --json need different files"));
}

static GStrv choose_events(const Experiment *experiment, const struct settings *settings)
{
	enum target_kind target = experiment->measurement.spec.target.kind;
	g_autoptr(GStrvBuilder) lists = g_strv_builder_new();
	bool is_default = !experiment->events && !settings->topdown;
	/* Copies for each CPU or cgroup may already be near the limit on events. */
	bool is_split = experiment->measurement.spec.split != SPLIT_NONE;
	g_autofree char *topdown =
		is_default && !is_split ? topdown_free_events(EVENT_SYSFS) : NULL;

	if (experiment->events)
		tally_strv_add_all(lists, (const char *const *)experiment->events);
	else
		g_strv_builder_add(lists, target == TARGET_HOST || target == TARGET_CPUS
						  ? "cpu-clock"
						  : "task-clock");
	if (is_default)
		tally_strv_add_all(lists, (const char *const[]){ default_events, topdown, NULL });
	if (settings->topdown)
		g_strv_builder_add(lists, TOPDOWN_EVENT);
	for (size_t i = 0; i < MIN(settings->detail, G_N_ELEMENTS(detailed_events)); i++)
		g_strv_builder_add(lists, detailed_events[i]);
	return g_strv_builder_end(lists);
}

static bool count(Experiment *experiment, const struct settings *settings, GError **error)
{
	if (!choose_split(experiment, settings, error) ||
	    !choose_style(experiment, settings, error))
		return false;
	struct measurement *measurement = &experiment->measurement;
	g_auto(GStrv) events = choose_events(experiment, settings);
	g_autoptr(json_t) kept = settings->interval && experiment->json ? json_array() : NULL;
	struct intervals intervals = { &experiment->style, kept };

	measurement->spec.counted = (const char *const *)events;
	measurement->spec.window_ns = DEFAULT_INTERVAL_NS;
	measurement->spec.call_graph = CALL_GRAPH_NONE;
	measurement->capture = "stat";
	measurement->take = settings->interval ? take_interval : NULL;
	measurement->context = &intervals;
	if (!experiment_milliseconds("-I", settings->interval, MIN_INTERVAL_NS,
				     &measurement->spec.window_ns, error) ||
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
