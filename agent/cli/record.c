/* `tally-agent record`: samples stacks into a recording. */
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/commands.h"
#include "agent/cli/experiment.h"
#include "agent/cli/handover.h"
#include "tally/base/text.h"

#define DEFAULT_FILE "run.tally"
#define LEAST_FLUSH_NS (100 * NS_PER_MS)
#define MOST_RING_PAGES (1 << 20)
/* It names processes and their functions, so it is private, as perf.data is. */
#define RECORDING_MODE 0600

struct settings {
	struct experiment_settings experiment;
	struct handover_settings handover;
	char *period, *frequency, *pages, *call_graph, *runtimes, *output, *flush;
	uint64_t stack_bytes;
	bool stacks;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	EXPERIMENT_OPTIONS,
	{ "count", 'c', OPTION_TEXT, AT(period), NULL, "PERIOD", "Sample once in so many events" },
	{ "freq", 'F', OPTION_TEXT, AT(frequency), NULL, "HZ",
	  "Let the kernel vary the period, to sample at this rate" },
	{ "mmap-pages", 'm', OPTION_TEXT, AT(pages), NULL, "PAGES",
	  "The size of each ring, a power of two" },
	{ "call-graph", 0, OPTION_TEXT, AT(call_graph), "auto", "auto|fp|none",
	  "How to find callers" },
	{ "stacks", 'g', OPTION_SWITCH, AT(stacks), NULL, NULL,
	  "Changes nothing: unlike perf, Tally records stacks by default" },
	{ "stack-size", 0, OPTION_SIZE, AT(stack_bytes), NULL, "SIZE",
	  "How much of the stack to copy for unwinding, up to 63K" },
	{ "runtimes", 0, OPTION_TEXT, AT(runtimes), "auto", "auto|off",
	  "Whether to add the frames of language runtimes, such as Python",
	  resolver_check_runtimes },
	{ "output", 'o', OPTION_TEXT, AT(output), NULL, "FILE",
	  "The recording; " DEFAULT_FILE " unless it goes to a collector" },
	{ "flush", 0, OPTION_TEXT, AT(flush), "5s", "TIME", "How often it is written" },
	HANDOVER_OPTIONS(AT(handover)),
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

static bool parse_call_graph(const char *text, enum call_graph *call_graph, GError **error)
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

	for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
		*call_graph = modes[i].call_graph;
		if (g_ascii_strcasecmp(text, modes[i].name) == 0)
			return true;
	}
	return tally_fail(error, TALLY_ERROR_INVALID, "--call-graph is auto, fp or none, not '%s'",
			  text);
}

static bool fill_spec(struct capture_spec *spec, const struct settings *settings, GError **error)
{
	static const char *const default_events[] = { "cpu-clock", NULL };
	uint64_t pages;

	if (settings->period && settings->frequency)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "give -c for a fixed period or -F for a frequency, not both");
	if (!experiment_number("-c", settings->period, INT64_MAX, &spec->period, error) ||
	    !experiment_number("-F", settings->frequency, INT32_MAX, &spec->frequency_hz, error) ||
	    !experiment_number("-m", settings->pages, MOST_RING_PAGES, &pages, error) ||
	    !experiment_duration("--flush", settings->flush, LEAST_FLUSH_NS, &spec->window_ns,
				 error))
		return false;
	spec->sampled = (const char *const *)settings->experiment.events ?: default_events;
	spec->ring_pages = pages;
	spec->runtimes = g_str_equal(settings->runtimes, "auto");
	spec->stack_bytes = MIN(settings->stack_bytes, UINT_MAX);
	return parse_call_graph(settings->call_graph, &spec->call_graph, error);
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
	measurement->show_progress = true;
	measurement->take = take_batch;
	measurement->context = destination;
	if (!fill_spec(&measurement->spec, settings, error) ||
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
	if (ran && path && !measurement->output_taken) {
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
