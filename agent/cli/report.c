/* `tally-agent report`: the profile and the audit of a recording, or of another tool's file. */
#include "agent/cli/commands.h"
#include "agent/cli/lens_options.h"
#include "agent/cli/ratios.h"
#include "agent/cli/report_input.h"
#include "agent/cli/result_files.h"
#include "agent/cli/summary.h"
#include "tally/audit/advice.h"
#include "tally/audit/selection.h"
#include "tally/base/list.h"
#include "tally/base/options.h"
#include "tally/profile/frames.h"

struct settings {
	char *format, *value, *frames, *event, *match, *detail, *output, *json;
	struct lens_settings lens;
	GStrv symbols;
	uint64_t rows;
	bool strict;
	struct handover_settings handover;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	{ "format", 0, OPTION_TEXT, AT(format), "top", "FORMAT",
	  "top, folded, pprof, otlp, svg, json, or ratios between events" },
	{ "value", 0, OPTION_TEXT, AT(value), "weight", "weight|samples", "What to add up" },
	{ "frames", 0, OPTION_TEXT, AT(frames), "all", "all|language|native",
	  "Which frames to show of stacks that have a language's, such as Python's" },
	LENS_OPTIONS(AT(lens)),
	{ "event", 'e', OPTION_TEXT, AT(event), NULL, "EVENT",
	  "Whose profile to show; by default the first with samples" },
	{ "match", 0, OPTION_TEXT, AT(match), NULL, "SELECTOR",
	  "Show only the samples with these labels, as in comm=nginx" },
	{ "detail", 0, OPTION_TEXT, AT(detail), NULL, "functions|lines",
	  "With lines, which is the default for pprof, show source lines and inlined calls" },
	{ "symbols", 0, OPTION_LIST, AT(symbols), NULL, "PATH",
	  "A file or folder with debug info; by default the current folder. May be repeated" },
	{ "rows", 0, OPTION_NUMBER, AT(rows), "100", "N", "How many top functions to list" },
	{ "output", 'o', OPTION_TEXT, AT(output), NULL, "FILE",
	  "Write the profile here, not to standard output" },
	{ "json", 0, OPTION_TEXT, AT(json), NULL, "FILE",
	  "Write the audit as JSON; - is standard output, in place of the profile" },
	{ "strict", 0, OPTION_SWITCH, AT(strict), NULL, NULL,
	  "Exit with 3 unless the verdict is sound" },
	HANDOVER_OPTIONS(AT(handover)),
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "FILE",
	.summary = "Show and audit a recording, perf.data, pprof, folded stacks or the text of "
		   "perf script.\n"
		   "FILE may be compressed, and - is standard input.",
	.examples = "  tally-agent report run.tally\n"
		    "  tally-agent report run.tally --format svg -o flame.svg\n"
		    "  tally-agent report run.tally --match comm=app --detail lines\n"
		    "  tally-agent report run.tally --group file --sort total\n"
		    "  tally-agent report perf.data --collector http://127.0.0.1:7470\n"
		    "  perf record -g -o - ./app | tally-agent report - --format folded",
	.options = options,
};

typedef struct {
	const struct settings *settings;
	const struct tally_format *format; /* NULL for ratios */
	struct tally_render render;
	enum tally_frames frames;
	TallyLens *lens;
	struct result_files files;
	ReportInput input;

	/* Of the chosen event. */
	GArray *windows; /* struct tally_range */
	char *unit;
} Report;

static void report_clear(Report *report)
{
	result_files_close(&report->files);
	report_input_clear(&report->input);
	g_clear_pointer(&report->lens, tally_lens_free);
	g_array_unref(report->windows);
	g_free(report->unit);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Report, report_clear)

static bool read_file(Report *report, const char *path, GError **error)
{
	const struct settings *settings = report->settings;
	char *const *symbols = settings->symbols ?: (char *[]){ ".", NULL };

	return report_input_read(&report->input, path, settings->event, &settings->handover,
				 error) &&
	       (!report->input.lines || local_lines_read(report->input.lines, symbols, error));
}

static bool choose_event(Report *report, GError **error)
{
	const char *asked = report->settings->event;
	GPtrArray *events = report->input.events;

	if (!events->len)
		return tally_fail(error, TALLY_ERROR_FAILED, "%s has no sampled event",
				  report->input.path);
	report->render.event = asked ?: report->input.first_with_samples ?: events->pdata[0];

	g_autofree char *all = g_strjoinv(", ", (char **)events->pdata);

	if (!g_ptr_array_find_with_equal_func(events, report->render.event, g_str_equal, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID, "%s has no event '%s'\n  it has %s",
				  report->input.path, asked, all);
	if (!report->format && events->len < 2)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s has only %s, and a ratio takes two events\n"
				  "  record a group such as -e '{cycles,instructions}:S'",
				  report->input.path, all);
	if (!asked && events->len > 1 && report->files.main && report->format)
		g_message("this is the profile of %s; -e chooses among %s, and --format ratios "
			  "compares them",
			  report->render.event, all);
	return true;
}

/*
 * A recording may be several files joined, and those need not agree on what an event's weights are.
 */
static bool note_unit(Report *report, const Tally__Batch *message, GError **error)
{
	const char *event = report->render.event;
	int index = tally_batch_find_reading(message, event);

	if (index < 0)
		return true;

	const char *unit = tally_str(message->readings[index]->weight_unit);

	if (message->readings[index]->aggregation == TALLY_AGGREGATION(LEVEL))
		return tally_fail(
			error, TALLY_ERROR_UNSUPPORTED,
			"%s is a level, which only a collector averages over time\n  send the file "
			"to one with curl --data-binary @FILE URL/v1/batches",
			event);
	report->render.unit = report->unit = report->unit ?: g_strdup(unit);
	return g_str_equal(report->unit, unit) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "%s has %s both in %s and in %s, which cannot be added\n  report each of "
			  "the recordings that it was joined from",
			  report->input.path, event, report->unit, unit);
}

/* Adds a batch to the profile of each of `events`, and to the times that they cover. */
static void merge_batch(Report *report, const TallyBatch *batch, const GPtrArray *events,
			GPtrArray *profiles)
{
	g_autofree TallySelection *selection = tally_selection_new(batch, report->input.match);
	struct tally_line_source lines = local_lines_source(report->input.lines);
	struct tally_render *render = &report->render;
	int reading = tally_batch_find_reading(batch->message, render->event);
	int64_t start_ns = batch->message->start_unix_ns;
	struct tally_range window = { start_ns, start_ns + (int64_t)batch->message->duration_ns };

	for (size_t i = 0; i < events->len; i++)
		tally_profile_add_selection(profiles->pdata[i], selection, events->pdata[i],
					    report->input.lines ? &lines : NULL);
	if (reading >= 0 && selection->narrowed) {
		struct tally_facts facts;

		tally_facts_of(&facts, batch->message, reading, 0);
		render->whole +=
			facts.sum[render->value == VALUE_WEIGHT ? SUM_KEPT_WEIGHT : SUM_KEPT] +
			tally_loss_value(&facts, LOSS_LOST, render->value) +
			tally_loss_value(&facts, LOSS_DROPPED, render->value);
	}
	if (reading >= 0)
		g_array_append_val(report->windows, window);
	render->from_ns = render->to_ns ? MIN(render->from_ns, start_ns) : start_ns;
	render->to_ns = MAX(render->to_ns, window.to_ns);
}

static bool is_filtered(const Report *report)
{
	return report->input.match || tally_lens_has_patterns(report->lens);
}

/* Makes the profile of the chosen event, and for a table of ratios those of the others. */
static bool merge(Report *report, GPtrArray *events, GPtrArray *profiles, GError **error)
{
	tally_list_add(events, (char *)report->render.event);
	for (size_t i = 0; !report->format && i < report->input.events->len; i++)
		if (!g_str_equal(report->input.events->pdata[i], report->render.event))
			tally_list_add(events, report->input.events->pdata[i]);
	for (size_t i = 0; i < events->len; i++) {
		g_ptr_array_add(profiles, tally_profile_new());
		tally_profile_set_lens(profiles->pdata[i], report->lens);
		if (report->format && report->format->located)
			tally_profile_set_located(profiles->pdata[i]);
	}
	for (size_t i = 0; i < report->input.batches->len; i++) {
		g_autoptr(TallyUpload) upload =
			tally_upload_open(report->input.batches->pdata[i], UINT64_MAX);
		g_autoptr(GBytes) packed = tally_upload_next(upload, error);
		g_autoptr(TallyBatch) batch = packed ? tally_batch_decode(packed, error) : NULL;

		if (!batch || !note_unit(report, batch->message, error))
			return false;
		merge_batch(report, batch, events, profiles);
	}
	if (report->input.match &&
	    !tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_SAMPLES))
		return report_input_fail_to_match(&report->input, error);
	report->render.whole =
		MAX(report->render.whole,
		    tally_profile_total(profiles->pdata[0], SIDE_MAIN, report->render.value));
	for (size_t i = 0; i < profiles->len; i++) {
		tally_profile_show_frames(profiles->pdata[i], report->frames);
		tally_profile_apply_lens(profiles->pdata[i]);
	}
	if (is_filtered(report))
		tally_audit_set_shown(
			report->input.whole,
			tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_SAMPLES),
			tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_WEIGHT));
	return true;
}

static bool write_profile(Report *report, const GPtrArray *events, const GPtrArray *profiles,
			  GError **error)
{
	g_autoptr(TallyAuditResult) audit = tally_audit_evaluate_recording(report->input.whole);
	g_autoptr(GString) note = g_string_new(NULL);
	g_autoptr(json_t) fields = json_object();

	tally_lens_write_note(note, report->lens);
	if (report->input.lines)
		tally_profile_note_missing_lines(note, profiles->pdata[0]);
	tally_render_set_data(&report->render, (struct tally_range *)report->windows->data,
			      report->windows->len);
	tally_lens_set_json(fields, report->lens);
	report->render.note = note->str;
	report->render.fields = fields;
	report->render.audit = audit;
	report->render.max_rows = report->settings->rows;

	const TallyProfile *const *merged = (const TallyProfile *const *)profiles->pdata;
	g_autoptr(GBytes) text =
		report->format
			? tally_profile_render(merged[0], report->format, &report->render)
			: ratios_table((const char *const *)events->pdata, merged, &report->render);

	return output_write_bytes(report->files.main, text, error);
}

static bool choose_selection(Report *report, GError **error)
{
	const struct settings *settings = report->settings;

	if (settings->match &&
	    !(report->input.match = tally_selector_parse(settings->match, error)))
		return false;
	if (settings->match && settings->handover.collector)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--collector sends the whole file, whatever --match selects\n"
				  "  send it without, and give the collector match=");
	if (!lens_options_read(&settings->lens, &report->lens, &report->render.sort, error))
		return false;

	bool prefers_lines =
		report->format && report->format->located && !tally_lens_groups_files(report->lens);
	const char *detail = settings->detail ?: prefers_lines ? "lines" : "functions";

	if (g_ascii_strcasecmp(detail, "lines") == 0)
		report->input.lines = local_lines_new(settings->detail || settings->symbols);
	else if (g_ascii_strcasecmp(detail, "functions") != 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--detail is functions or lines, not '%s'", detail);
	if (report->input.lines && tally_lens_groups_files(report->lens))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--group file joins the frames that --detail lines would split\n"
				  "  leave one of them out");
	return report->input.lines || !settings->symbols ||
	       tally_fail(error, TALLY_ERROR_INVALID, "--symbols is for --detail lines");
}

static bool choose_format(Report *report, GError **error)
{
	const char *name = report->settings->format;

	report->format = tally_format_find(name, NULL);
	return report->format || g_ascii_strcasecmp(name, "ratios") == 0 ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "there is no format '%s'\n  use top, folded, pprof, otlp, svg, json or "
			  "ratios",
			  name);
}

/* Lets the audits judge the stacks that are shown. A table of ratios shows none. */
static void set_profiled(Report *report)
{
	if (!report->format)
		return;
	tally_audit_set_profiled(report->input.whole, report->render.event);
	for (size_t i = 0; i < report->input.audits->len; i++)
		tally_audit_set_profiled(report->input.audits->pdata[i], report->render.event);
}

/* Repeats of one measurement are compared. Anything else is just added up. */
static TallyRunsResult *evaluate(const Report *report)
{
	const TallyAudit *whole = report->input.whole;

	if (report->input.several_subjects || is_filtered(report))
		return tally_audit_evaluate_runs(&whole, 1);
	return tally_audit_evaluate_runs((const TallyAudit *const *)report->input.audits->pdata,
					 report->input.audits->len);
}

static int run_report(const struct settings *settings, GStrv paths, GError **error)
{
	g_auto(Report) report = { settings, .windows = g_array_new(false, false,
								   sizeof(struct tally_range)) };
	const struct result_paths where = { settings->output, settings->json, paths, "FILE" };
	g_autoptr(GPtrArray) events = tally_list_new(NULL);
	g_autoptr(GPtrArray) profiles =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_profile_free);

	if (!paths[0] || paths[1]) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"report takes one file\n  such as: tally-agent report run.tally");
		return EXIT_USAGE;
	}
	if (!choose_format(&report, error) || !choose_selection(&report, error) ||
	    !tally_value_parse(settings->value, &report.render.value, error) ||
	    !tally_frames_parse(settings->frames, &report.frames, error) ||
	    !(report.input.handover = handover_new(&settings->handover, error)) ||
	    !result_files_open(&report.files, &where, report.format, error) ||
	    !read_file(&report, paths[0], error) || !choose_event(&report, error))
		return EXIT_FAILURE;
	set_profiled(&report);
	if ((report.files.main || is_filtered(&report)) && !merge(&report, events, profiles, error))
		return EXIT_FAILURE;

	g_autoptr(TallyRunsResult) runs = evaluate(&report);
	g_autoptr(json_t) result = tally_runs_write_json(runs);
	bool is_table = !report.format || g_str_equal(report.format->name, "top");

	if (!report.input.several_captures)
		json_object_set_new(result, "capture", json_string(report.input.capture));
	/* A table has the findings in its own heading. */
	summary_print(&(struct summary_style){ 0 }, report.input.path, runs, NULL,
		      !is_table || !report.files.main || !output_is_terminal(report.files.main));
	if (report.files.main && !write_profile(&report, events, profiles, error))
		return EXIT_FAILURE;

	bool sent = handover_send(report.input.handover, result, error);

	if ((report.files.json &&
	     !output_write_json(report.files.json, result, sent ? error : NULL)) ||
	    !sent)
		return EXIT_FAILURE;
	if (report.input.damage)
		tally_error_set(error, TALLY_ERROR_FAILED,
				"%s is damaged: %s\n  all that comes before the damage is reported",
				report.input.path, report.input.damage->message);
	return settings->strict && runs->verdict != VERDICT_SOUND ? EXIT_NOT_SOUND : EXIT_SUCCESS;
}

int report_main(char **argv)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) paths = NULL;
	struct settings settings = { 0 };
	int status = EXIT_USAGE;

	if (tally_options_parse(&usage, argv, &settings, &paths, &error))
		status = run_report(&settings, paths, &error);
	tally_options_clear(options, &settings);
	return error ? tally_error_print(error) : status;
}
