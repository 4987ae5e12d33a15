/* `tally-agent report`: the profile and the audit of a recording, or of another tool's file. */
#include <xxhash.h>

#include "agent/cli/batch_file.h"
#include "agent/cli/commands.h"
#include "agent/cli/handover.h"
#include "agent/cli/lens_options.h"
#include "agent/cli/local_lines.h"
#include "agent/cli/output.h"
#include "agent/cli/ratios.h"
#include "agent/cli/summary.h"
#include "tally/audit/advice.h"
#include "tally/audit/selection.h"
#include "tally/base/list.h"
#include "tally/base/options.h"
#include "tally/base/text.h"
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
	const char *path;
	const struct tally_format *format; /* NULL for ratios */
	struct tally_render render;
	enum tally_frames frames;
	Output *profile_file, *json_file;
	Handover *handover;
	TallySelector *match;
	TallyLens *lens;
	LocalLines *lines; /* or NULL */

	GHashTable *label_names; /* of every batch */
	GPtrArray *batches;	 /* packed; the profile's event is known only after the last */
	GArray *windows;	 /* struct tally_range, of the chosen event */
	GHashTable *seen;	 /* the ids of batches */
	GHashTable *runs;	 /* from a run's id to its audit */
	GPtrArray *audits;	 /* the same, in order */
	TallyAudit *whole;
	GPtrArray *events; /* the sampled ones */
	char *capture, *first_with_samples;
	char *subject; /* of the first batch */
	char *unit;    /* of the chosen event */
	bool several_captures, several_subjects, is_export;
	GError *damage; /* why the file could not be read to its end */
} Report;

static void report_clear(Report *report)
{
	output_free(report->profile_file);
	output_free(report->json_file);
	handover_free(report->handover);
	g_clear_pointer(&report->match, tally_selector_free);
	g_clear_pointer(&report->lens, tally_lens_free);
	g_clear_pointer(&report->lines, local_lines_free);
	g_hash_table_unref(report->label_names);
	g_ptr_array_unref(report->batches);
	g_array_unref(report->windows);
	g_hash_table_unref(report->seen);
	g_hash_table_unref(report->runs);
	g_ptr_array_unref(report->audits);
	tally_audit_free(report->whole);
	g_ptr_array_unref(report->events);
	g_free(report->capture);
	g_free(report->subject);
	g_free(report->unit);
	g_free(report->first_with_samples);
	g_clear_error(&report->damage);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Report, report_clear)

static GHashTable *new_id_table(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

static uint64_t *new_id(const Tally__Batch *message, uint64_t sequence)
{
	uint64_t id = XXH3_64bits_withSeed(message->run_id.data, message->run_id.len, sequence);

	return g_memdup2(&id, sizeof(id));
}

static void note_events(Report *report, const Tally__Batch *message)
{
	for (size_t i = 0; i < message->n_readings; i++) {
		const Tally__Reading *reading = message->readings[i];
		const char *event = tally_str(reading->event);

		if (reading->flags & TALLY_FLAG(SAMPLED) &&
		    !g_ptr_array_find_with_equal_func(report->events, event, g_str_equal, NULL))
			tally_list_add(report->events, g_strdup(event));
		if (reading->kept && !report->first_with_samples)
			report->first_with_samples = g_strdup(event);
	}
}

/* What repeats of one measurement share: the capture, the host and the events. */
static void note_subject(Report *report, const Tally__Batch *message)
{
	const char *capture = tally_str(message->capture);
	g_autoptr(GString) subject = g_string_new(NULL);

	g_string_printf(subject, "%s\n%s", capture, tally_str(message->host));
	for (size_t i = 0; i < message->n_readings; i++)
		g_string_append_printf(subject, "\n%s", tally_str(message->readings[i]->event));
	report->capture = report->capture ?: g_strdup(capture);
	report->subject = report->subject ?: g_strdup(subject->str);
	report->is_export |= message->exported;
	report->several_captures |= strcmp(report->capture, capture) != 0;
	report->several_subjects |= message->exported || strcmp(report->subject, subject->str) != 0;
}

static void note_labels(Report *report, const TallyBatch *batch)
{
	g_autoptr(GHashTable) own = tally_batch_source_labels(batch);
	g_autoptr(GList) names = g_hash_table_get_keys(own);

	for (GList *name = names; name; name = name->next)
		g_hash_table_add(report->label_names, g_strdup(name->data));
	for (const char *const *name = batch->sample_labels; *name; name++)
		g_hash_table_add(report->label_names, g_strdup(*name));
}

static bool take_batch(void *context, GBytes *packed, GError **error)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
	Report *report = context;

	if (!batch)
		return false;

	const Tally__Batch *message = batch->message;
	g_autofree uint64_t *run = new_id(message, 0);
	TallyAudit *audit = g_hash_table_lookup(report->runs, run);

	/* A batch counts once, as at a collector. */
	if (!g_hash_table_add(report->seen, new_id(message, message->sequence)))
		return true;
	note_labels(report, batch);
	handover_add(report->handover, batch);

	g_autofree TallySelection *selection = tally_selection_new(batch, report->match);

	if (!selection)
		return true;
	if (report->lines)
		local_lines_add_batch(report->lines, batch);
	if (!audit) {
		audit = tally_audit_new();
		g_ptr_array_add(report->audits, audit);
		g_hash_table_insert(report->runs, g_steal_pointer(&run), audit);
	}
	note_subject(report, message);
	tally_audit_add_selection(audit, selection);
	tally_audit_add_selection(report->whole, selection);
	note_events(report, message);
	g_ptr_array_add(report->batches, tally_upload_encode(packed));
	return true;
}

static bool fail_to_match(const Report *report, GError **error)
{
	return tally_fail(error, TALLY_ERROR_FAILED, "nothing in %s has the labels of --match",
			  report->path);
}

static bool check_match(const Report *report, GError **error)
{
	g_autofree const char **known =
		(const char **)g_hash_table_get_keys_as_array(report->label_names, NULL);

	for (const char *const *label = tally_selector_labels(report->match); *label; label++) {
		const char *nearest = tally_text_nearest(*label, known);

		if (!g_hash_table_contains(report->label_names, *label))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--match: %s has no label '%s'%s%s", report->path, *label,
					  nearest ? "\n  the nearest is " : "", nearest ?: "");
	}
	return report->batches->len || fail_to_match(report, error);
}

static bool read_file(Report *report, GError **error)
{
	const struct settings *settings = report->settings;
	const struct handover_settings *handover = &settings->handover;
	struct replay_options replay = { handover->capture, handover->host, handover->labels,
					 .take = take_batch, .context = report };

	if (!batch_file_read(report->path, &replay, settings->event, &report->damage, error) ||
	    !check_match(report, error) ||
	    (report->lines &&
	     !local_lines_read(report->lines, settings->symbols ?: (char *[]){ ".", NULL }, error)))
		return false;
	if (report->is_export && report->several_captures)
		return batch_file_refuse_captures(report->path, error);
	if (report->damage) {
		/* How much came after the damage is unknown, but it is at least one batch. */
		struct tally_audit_coverage gap = { .batches_missing = 1 };

		tally_audit_add_coverage(report->whole, &gap);
		tally_audit_add_coverage(report->audits->pdata[report->audits->len - 1], &gap);
	}
	return true;
}

static bool choose_event(Report *report, GError **error)
{
	const char *asked = report->settings->event;
	GPtrArray *events = report->events;

	if (!events->len)
		return tally_fail(error, TALLY_ERROR_FAILED, "%s has no sampled event",
				  report->path);
	report->render.event = asked ?: report->first_with_samples ?: events->pdata[0];

	g_autofree char *all = g_strjoinv(", ", (char **)events->pdata);

	if (!g_ptr_array_find_with_equal_func(events, report->render.event, g_str_equal, NULL))
		return tally_fail(error, TALLY_ERROR_INVALID, "%s has no event '%s'\n  it has %s",
				  report->path, asked, all);
	if (!report->format && events->len < 2)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s has only %s, and a ratio takes two events\n"
				  "  record a group such as -e '{cycles,instructions}:S'",
				  report->path, all);
	if (!asked && events->len > 1 && report->profile_file && report->format)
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
			  report->path, event, report->unit, unit);
}

/* Adds a batch to the profile of each of `events`, and to the times that they cover. */
static void merge_batch(Report *report, const TallyBatch *batch, const GPtrArray *events,
			GPtrArray *profiles)
{
	g_autofree TallySelection *selection = tally_selection_new(batch, report->match);
	struct tally_line_source lines = local_lines_source(report->lines);
	struct tally_render *render = &report->render;
	int reading = tally_batch_find_reading(batch->message, render->event);
	int64_t start_ns = batch->message->start_unix_ns;
	struct tally_range window = { start_ns, start_ns + (int64_t)batch->message->duration_ns };

	for (size_t i = 0; i < events->len; i++)
		tally_profile_add_selection(profiles->pdata[i], selection, events->pdata[i],
					    report->lines ? &lines : NULL);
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
	return report->match || tally_lens_has_patterns(report->lens);
}

/* Makes the profile of the chosen event, and for a table of ratios those of the others. */
static bool merge(Report *report, GPtrArray *events, GPtrArray *profiles, GError **error)
{
	tally_list_add(events, (char *)report->render.event);
	for (size_t i = 0; !report->format && i < report->events->len; i++)
		if (!g_str_equal(report->events->pdata[i], report->render.event))
			tally_list_add(events, report->events->pdata[i]);
	for (size_t i = 0; i < events->len; i++) {
		g_ptr_array_add(profiles, tally_profile_new());
		tally_profile_set_lens(profiles->pdata[i], report->lens);
		if (report->format && report->format->located)
			tally_profile_set_located(profiles->pdata[i]);
	}
	for (size_t i = 0; i < report->batches->len; i++) {
		g_autoptr(TallyUpload) upload =
			tally_upload_open(report->batches->pdata[i], UINT64_MAX);
		g_autoptr(GBytes) packed = tally_upload_next(upload, error);
		g_autoptr(TallyBatch) batch = packed ? tally_batch_decode(packed, error) : NULL;

		if (!batch || !note_unit(report, batch->message, error))
			return false;
		merge_batch(report, batch, events, profiles);
	}
	if (report->match && !tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_SAMPLES))
		return fail_to_match(report, error);
	report->render.whole =
		MAX(report->render.whole,
		    tally_profile_total(profiles->pdata[0], SIDE_MAIN, report->render.value));
	for (size_t i = 0; i < profiles->len; i++) {
		tally_profile_show_frames(profiles->pdata[i], report->frames);
		tally_profile_apply_lens(profiles->pdata[i]);
	}
	if (is_filtered(report))
		tally_audit_set_shown(
			report->whole,
			tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_SAMPLES),
			tally_profile_kept(profiles->pdata[0], SIDE_MAIN, VALUE_WEIGHT));
	return true;
}

static bool write_profile(Report *report, const GPtrArray *events, const GPtrArray *profiles,
			  GError **error)
{
	g_autoptr(TallyAuditResult) audit = tally_audit_evaluate_recording(report->whole);
	g_autoptr(GString) note = g_string_new(NULL);
	g_autoptr(json_t) fields = json_object();

	tally_lens_write_note(note, report->lens);
	if (report->lines)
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

	return output_write_bytes(report->profile_file, text, error);
}

static bool choose_selection(Report *report, GError **error)
{
	const struct settings *settings = report->settings;

	if (settings->match && !(report->match = tally_selector_parse(settings->match, error)))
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
		report->lines = local_lines_new(settings->detail || settings->symbols);
	else if (g_ascii_strcasecmp(detail, "functions") != 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--detail is functions or lines, not '%s'", detail);
	if (report->lines && tally_lens_groups_files(report->lens))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--group file joins the frames that --detail lines would split\n"
				  "  leave one of them out");
	return report->lines || !settings->symbols ||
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

static bool open_outputs(Report *report, GError **error)
{
	const struct settings *settings = report->settings;
	const char *path = settings->output ?: g_strcmp0(settings->json, "-") == 0 ? NULL : "-";

	if ((settings->json && !(report->json_file = output_open(settings->json, 0666, error))) ||
	    (path && !(report->profile_file = output_open(path, 0666, error))))
		return false;
	if (output_clashes(report->profile_file, report->json_file) ||
	    output_is_file(report->profile_file, report->path) ||
	    output_is_file(report->json_file, report->path))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "FILE, -o and --json need different files");
	if (path && report->format && report->format->binary &&
	    output_is_terminal(report->profile_file))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is binary\n  write it with -o FILE", report->format->name);
	return true;
}

/* Lets the audits judge the stacks that are shown. A table of ratios shows none. */
static void set_profiled(Report *report)
{
	if (!report->format)
		return;
	tally_audit_set_profiled(report->whole, report->render.event);
	for (size_t i = 0; i < report->audits->len; i++)
		tally_audit_set_profiled(report->audits->pdata[i], report->render.event);
}

/* Repeats of one measurement are compared. Anything else is just added up. */
static TallyRunsResult *evaluate(const Report *report)
{
	const TallyAudit *whole = report->whole;

	if (report->several_subjects || is_filtered(report))
		return tally_audit_evaluate_runs(&whole, 1);
	return tally_audit_evaluate_runs((const TallyAudit *const *)report->audits->pdata,
					 report->audits->len);
}

static int run_report(const struct settings *settings, GStrv paths, GError **error)
{
	g_auto(Report) report = {
		.settings = settings,
		.path = paths ? paths[0] : NULL,
		.batches = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
		.label_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.windows = g_array_new(false, false, sizeof(struct tally_range)),
		.seen = new_id_table(),
		.runs = new_id_table(),
		.audits = g_ptr_array_new_with_free_func((GDestroyNotify)tally_audit_free),
		.whole = tally_audit_new(),
		.events = tally_list_new(g_free),
	};
	g_autoptr(GPtrArray) events = tally_list_new(NULL);
	g_autoptr(GPtrArray) profiles =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_profile_free);

	if (!report.path || paths[1]) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"report takes one file\n  such as: tally-agent report run.tally");
		return EXIT_USAGE;
	}
	if (!choose_format(&report, error) || !choose_selection(&report, error) ||
	    !tally_value_parse(settings->value, &report.render.value, error) ||
	    !tally_frames_parse(settings->frames, &report.frames, error) ||
	    !(report.handover = handover_new(&settings->handover, error)) ||
	    !open_outputs(&report, error) || !read_file(&report, error) ||
	    !choose_event(&report, error))
		return EXIT_FAILURE;
	set_profiled(&report);
	if ((report.profile_file || is_filtered(&report)) &&
	    !merge(&report, events, profiles, error))
		return EXIT_FAILURE;

	g_autoptr(TallyRunsResult) runs = evaluate(&report);
	g_autoptr(json_t) result = tally_runs_write_json(runs);
	bool is_table = !report.format || g_str_equal(report.format->name, "top");

	if (!report.several_captures)
		json_object_set_new(result, "capture", json_string(report.capture));
	/* A table has the findings in its own heading. */
	summary_print(&(struct summary_style){ 0 }, report.path, runs, NULL,
		      !is_table || !report.profile_file ||
			      !output_is_terminal(report.profile_file));
	if (report.profile_file && !write_profile(&report, events, profiles, error))
		return EXIT_FAILURE;

	bool sent = handover_send(report.handover, result, error);

	if ((report.json_file &&
	     !output_write_json(report.json_file, result, sent ? error : NULL)) ||
	    !sent)
		return EXIT_FAILURE;
	if (report.damage)
		tally_error_set(error, TALLY_ERROR_FAILED,
				"%s is damaged: %s\n  all that comes before the damage is reported",
				report.path, report.damage->message);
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
