/* `tally-agent record`: samples stacks into a recording. */
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/commands.h"
#include "agent/cli/experiment.h"
#include "agent/cli/handover.h"
#include "agent/cli/perf_options.h"
#include "agent/perf/probe.h"
#include "tally/base/text.h"

#define DEFAULT_FILE "run.tally"
#define MIN_FLUSH_NS (100 * NS_PER_MS)
/* It names processes and their functions, so it is private, as perf.data is. */
#define RECORDING_MODE 0600

struct settings {
	struct experiment_settings experiment;
	struct handover_settings handover;
	char *period, *frequency, *pages, *call_graph, *runtimes, *output, *flush;
	uint64_t stack_bytes;
	char *clock;
	bool quiet;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	EXPERIMENT_OPTIONS,
	{ "count", 'c', OPTION_TEXT, AT(period), NULL, "PERIOD", "Sample once in so many events" },
	{ "freq", 'F', OPTION_TEXT, AT(frequency), NULL, "HZ",
	  "Sample this many times a second; for an event that is not a clock, prefer -c" },
	{ "mmap-pages", 'm', OPTION_TEXT, AT(pages), NULL, "PAGES",
	  "The size of each ring, in pages or as 8M" },
	{ "call-graph", 0, OPTION_TEXT, AT(call_graph), "auto", "auto|fp|none",
	  "How to find callers" },
	{ "stacks", 'g', OPTION_IGNORED, 0, NULL, NULL,
	  "Changes nothing: unlike perf, Tally records stacks by default" },
	{ "stack-size", 0, OPTION_SIZE, AT(stack_bytes), NULL, "SIZE",
	  "How much of the stack to copy for unwinding, up to 63K" },
	{ "runtimes", 0, OPTION_TEXT, AT(runtimes), "auto", "auto|off",
	  "Whether to add the frames of language runtimes, such as Python",
	  resolver_check_runtimes },
	{ "output", 'o', OPTION_TEXT, AT(output), NULL, "FILE",
	  "The recording; " DEFAULT_FILE " unless it goes to a collector" },
	{ "flush", 0, OPTION_TEXT, AT(flush), "5s", "TIME", "How often it is written" },
	{ "quiet", 'q', OPTION_SWITCH, AT(quiet), NULL, NULL,
	  "Print only errors, and a verdict that is not sound" },
	HANDOVER_OPTIONS(AT(handover)),
	/* These are perf's, and ask for what a recording has or is anyway. */
	{ "clockid", 'k', OPTION_TEXT, AT(clock) },
	{ "timestamp", 'T', OPTION_IGNORED },
	{ "period", 'P', OPTION_IGNORED },
	{ "stat", 's', OPTION_IGNORED },
	{ "sample-cpu", 0, OPTION_IGNORED },
	{ "all-cgroups", 0, OPTION_IGNORED },
	{ "no-buildid-cache", 'N', OPTION_IGNORED },
	{ "no-buildid", 'B', OPTION_IGNORED },
	{ "compression-level", 'z', OPTION_IGNORED },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "[-- COMMAND...]",
	.summary = "Sample the stacks of a command and its children, or of a target.\n"
		   "The default is cpu-clock, at about 99 Hz.",
	.examples = "  tally-agent record -- ./app && tally-agent report " DEFAULT_FILE "\n"
		    "  tally-agent record -e page-faults -c 100 -r 8 -o faults.tally -- ./app\n"
		    "  tally-agent record -a --duration 30s --collector http://127.0.0.1:7470",
	.options = options,
	.similar_program = "perf record",
	.foreign = perf_record_options,
	.runs_command = true,
};

struct destination {
	Output *file; /* or NULL */
	Handover *handover;
	/* With no file, for what the collector does not take: */
	const char *capture;
	Output *rescue;
	char *rescue_path;
	GError *rescue_failure;
};

static bool take_batch(void *context, const TallyBatch *batch, GError **error)
{
	const struct destination *destination = context;

	handover_add(destination->handover, batch);
	if (destination->rescue_failure)
		g_propagate_error(error, g_error_copy(destination->rescue_failure));
	if (!destination->file)
		return !destination->rescue_failure;

	g_autoptr(GBytes) upload = tally_upload_encode(batch->packed);

	return output_write_bytes(destination->file, upload, error);
}

static bool parse_call_graph(const char *text, struct capture_spec *spec, GError **error)
{
	static const struct {
		const char *name;
		enum call_graph call_graph;
	} modes[] = {
		{ "auto", CALL_GRAPH_AUTO },
		{ "dwarf", CALL_GRAPH_AUTO },
		{ "fp", CALL_GRAPH_FP },
		{ "none", CALL_GRAPH_NONE },
	};

	g_auto(GStrv) parts = g_strsplit(*text ? text : " ", ",", 2);
	uint64_t bytes = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
		spec->call_graph = modes[i].call_graph;
		if (g_ascii_strcasecmp(parts[0], modes[i].name) != 0 ||
		    (parts[1] && spec->call_graph != CALL_GRAPH_AUTO))
			continue;
		if (!experiment_number("--call-graph's size", parts[1], UINT_MAX, &bytes, error))
			return false;
		spec->stack_bytes = bytes ?: spec->stack_bytes;
		return true;
	}
	return tally_fail(
		error, TALLY_ERROR_INVALID, "--call-graph is auto, fp or none, not '%s'%s", text,
		g_str_has_prefix(text, "lbr") || g_str_has_prefix(text, "fp,")
			? "\n  that is perf's; auto finds callers on any CPU, to any depth"
			: "");
}

static bool parse_pages(const char *text, unsigned *pages, GError **error)
{
	uint64_t number = 0;

	if (text && *text && g_ascii_isalpha(text[strlen(text) - 1]) &&
	    tally_parse_size(text, &number, NULL) && number &&
	    number / getpagesize() <= SPEC_MAX_RING_PAGES)
		number = (number + getpagesize() - 1) / getpagesize();
	else if (!experiment_number("-m", text, SPEC_MAX_RING_PAGES, &number, error))
		return false;
	*pages = number;
	return true;
}

static bool parse_frequency(const char *text, uint64_t *hz, GError **error)
{
	if (g_strcmp0(text, "max") != 0)
		return experiment_number("-F", text, INT32_MAX, hz, error);
	return probe_sysctl("perf_event_max_sample_rate", (int64_t *)hz) ||
	       tally_fail(error, TALLY_ERROR_FAILED,
			  "cannot read kernel.perf_event_max_sample_rate");
}

static bool check_perf_flags(const Experiment *experiment, const char *clock, GError **error)
{
	static const char *const monotonic[] = { "mono", "monotonic", "clock_monotonic", "1",
						 NULL };
	g_autofree char *lower = g_ascii_strdown(clock ?: "mono", -1);

	if (!g_strv_contains(monotonic, lower))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "-k %s is perf's\n  leave it out: Tally samples by the monotonic "
				  "clock, and files by the wall clock",
				  clock);
	return !experiment->cgroups || !experiment->cgroups[1] ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "record takes one cgroup\n  give their common parent, and choose with "
			  "`tally-agent report --match cgroup=PATH`");
}

/* As perf does where there is no PMU, as in most virtual machines. */
static void replace_cycles(GStrv events)
{
	const char *rest = events && !events[1] && g_str_has_prefix(events[0], "cycles")
				   ? events[0] + strlen("cycles")
				   : "?";

	if ((*rest && (*rest != ':' || rest[1 + strspn(rest + 1, "ukpP")])) ||
	    probe_has(PROBE_HARDWARE))
		return;
	const char *mode = !strchr(rest, 'u') == !strchr(rest, 'k') ? ""
			   : strchr(rest, 'u')			    ? ":u"
								    : ":k";

	g_free(events[0]);
	events[0] = g_strconcat("cpu-clock", mode, NULL);
	g_message("this host has no hardware counters, so %s is sampled in place of cycles, and a "
		  "period is in nanoseconds",
		  events[0]);
}

static bool fill_spec(Experiment *experiment, const struct settings *settings, GError **error)
{
	struct capture_spec *spec = &experiment->measurement.spec;
	static const char *const default_events[] = { "cpu-clock", NULL };

	if (settings->period && settings->frequency)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give -c for a fixed period or -F for a frequency, not both");
	if (!experiment_number("-c", settings->period, INT64_MAX, &spec->period, error) ||
	    !parse_frequency(settings->frequency, &spec->frequency_hz, error) ||
	    !parse_pages(settings->pages, &spec->ring_pages, error) ||
	    !check_perf_flags(experiment, settings->clock, error) ||
	    !experiment_duration("--flush", settings->flush, MIN_FLUSH_NS, &spec->window_ns, error))
		return false;
	replace_cycles(experiment->events);
	spec->sampled = (const char *const *)experiment->events ?: default_events;
	spec->runtimes = g_str_equal(settings->runtimes, "auto");
	spec->affords_large_copies = spec->target.kind == TARGET_COMMAND || spec->target.ids;
	/* As in perf record, and unlike perf stat. */
	spec->target.no_inherit |= spec->target.kind == TARGET_THREADS;
	spec->stack_bytes = MIN(settings->stack_bytes, UINT_MAX);
	return parse_call_graph(settings->call_graph, spec, error);
}

/* Such as record-20260102-150405-1a2b3c, which sorts by time and does not recur on other hosts. */
static char *new_capture_name(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");

	return g_strdup_printf("record-%s-%06x", time, g_random_int() & 0xffffff);
}

static bool open_file(struct destination *destination, const char *path, const Output *json,
		      GError **error)
{
	destination->file = output_open(path, RECORDING_MODE, error);
	if (!destination->file)
		return false;
	if (output_clashes(destination->file, json))
		return tally_fail(error, TALLY_ERROR_INVALID, "-o and --json need different files");
	if (output_is_terminal(destination->file))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "a recording is binary\n  send it to a file or a pipe");
	return true;
}

/* In the working folder if it can be written, and otherwise in a new temporary one. */
static char *unused_path(const char *capture)
{
	g_autofree char *folder =
		eaccess(".", W_OK) == 0 ? NULL : g_dir_make_tmp("tally-XXXXXX", NULL);
	g_autofree char *stem = g_build_filename(folder ?: "", capture, NULL);
	char *path = g_strconcat(stem, ".tally", NULL);

	for (int n = 2; g_file_test(path, G_FILE_TEST_EXISTS); n++) {
		g_free(path);
		path = g_strdup_printf("%s-%d.tally", stem, n);
	}
	return path;
}

/* A measurement may not be repeatable, so what the collector does not take goes to a file. */
static void rescue(void *context, GBytes *recording, const GError *reason)
{
	struct destination *destination = context;
	GError **failure = &destination->rescue_failure;

	if (!destination->rescue_path) {
		destination->rescue_path = unused_path(destination->capture);
		destination->rescue =
			output_open(destination->rescue_path, RECORDING_MODE, failure);
		if (!*failure)
			g_message("what is not sent is kept in %s: %.*s", destination->rescue_path,
				  (int)strcspn(reason->message, "\n"), reason->message);
	}
	if (!*failure)
		output_write_bytes(destination->rescue, recording, failure);
}

static bool record_into(Experiment *experiment, const struct settings *settings,
			struct destination *destination, GError **error)
{
	const struct handover_settings *handover = &settings->handover;
	const char *path = settings->output ?: handover->collector ? NULL : DEFAULT_FILE;
	g_autofree char *capture = g_strdup(handover->capture) ?: new_capture_name();
	struct measurement *measurement = &experiment->measurement;

	measurement->capture = capture;
	measurement->show_progress = !settings->quiet;
	experiment->style.only_warnings = settings->quiet;
	measurement->take = take_batch;
	measurement->context = destination;
	if (!fill_spec(experiment, settings, error) ||
	    !(destination->handover = handover_new(handover, error)) ||
	    !(measurement->identity =
		      identity_new(NULL, handover->host, handover->labels, error)) ||
	    (path && !open_file(destination, path, experiment->json, error)))
		return false;
	measurement->output_taken = path && output_is_stdout(destination->file);
	destination->capture = capture;
	if (!path)
		handover_keep_unsent(destination->handover, rescue, destination);

	bool ran = experiment_run(experiment, error);
	json_object_set_new(experiment->result, "capture", json_string(capture));
	if (ran && path && !measurement->output_taken && !settings->quiet) {
		g_autofree char *shown = tally_text_printable(path);

		fprintf(stderr, "wrote capture %s:\n  tally-agent report %s\n", capture, shown);
	}

	/* After a failure too, since the batches before it are as good as any. */
	bool sent = handover_send(destination->handover, experiment->result, ran ? error : NULL);

	if (destination->rescue_failure && ran)
		tally_error_print(destination->rescue_failure);
	else if (destination->rescue && !destination->rescue_failure)
		g_message("to send the rest: tally-agent report %s --collector URL",
			  destination->rescue_path);
	return ran && sent;
}

int record_main(char **argv)
{
	g_auto(Experiment) experiment = { 0 };
	g_autoptr(GError) error = NULL;
	struct destination destination = { 0 };
	struct settings settings = { 0 };

	if (experiment_parse(&experiment, &usage, argv, &settings.experiment, &error))
		record_into(&experiment, &settings, &destination, &error);

	int status = experiment_finish(&experiment, error);

	output_free(destination.file);
	output_free(destination.rescue);
	g_free(destination.rescue_path);
	g_clear_error(&destination.rescue_failure);
	handover_free(destination.handover);
	tally_options_clear(options, &settings);
	return status;
}
