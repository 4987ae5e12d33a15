/* `tally-agent diff`: compares what a run costs in two files, and fails a build that got slower. */
#include <stdio.h>

#include "agent/cli/commands.h"
#include "agent/cli/diff_side.h"
#include "agent/cli/lens_options.h"
#include "agent/cli/result_files.h"
#include "tally/base/options.h"
#include "tally/profile/costs.h"
#include "tally/stats/gate.h"
#include "tally/stats/write_diff.h"

struct settings {
	char *format, *basis, *per, *value, *frames, *event, *match, *output, *json;
	struct lens_settings lens;
	double fail_above;
	uint64_t rows;
	bool strict;
};

#define AT(field) offsetof(struct settings, field)

static const struct tally_option options[] = {
	{ "fail-above", 0, OPTION_REAL, AT(fail_above), "5%", "PERCENT",
	  "Exit with 4 if the whole, or one function, grew by more than this share of the whole" },
	{ "format", 0, OPTION_TEXT, AT(format), "top", "FORMAT",
	  "top, folded, pprof, svg or json" },
	{ "basis", 0, OPTION_TEXT, AT(basis), NULL, "cost|share",
	  "What to compare; by default costs, if both files have a duration" },
	{ "per", 0, OPTION_TEXT, AT(per), NULL, "run|host-second|EVENT",
	  "What costs are divided by; by default a run, or for exports a host-second" },
	{ "event", 'e', OPTION_TEXT, AT(event), NULL, "EVENT",
	  "Whose profiles to compare; by default the first that BASE sampled" },
	{ "match", 0, OPTION_TEXT, AT(match), NULL, "SELECTOR",
	  "Compare only the samples with these labels, as in comm=nginx" },
	{ "value", 0, OPTION_TEXT, AT(value), "weight", "weight|samples", "What to add up" },
	{ "frames", 0, OPTION_TEXT, AT(frames), "all", "all|language|native",
	  "Which frames to compare of stacks that have a language's, such as Python's" },
	LENS_OPTIONS(AT(lens)),
	{ "rows", 0, OPTION_NUMBER, AT(rows), "20", "N", "How many functions the table lists" },
	{ "output", 'o', OPTION_TEXT, AT(output), NULL, "FILE",
	  "Write the comparison here, not to standard output" },
	{ "json", 0, OPTION_TEXT, AT(json), NULL, "FILE",
	  "Write it as JSON too; - is standard output, in place of the table" },
	{ "strict", 0, OPTION_SWITCH, AT(strict), NULL, NULL,
	  "Exit with 3 unless both verdicts are sound" },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "BASE NEW",
	.summary = "Compare the cost of a run in two recordings, perf.data or pprof files.\n"
		   "Record several runs of each with -r, so that noise can be told from a change.",
	.examples =
		"  tally-agent record -r 5 -F 999 -o base.tally -- ./old/app\n"
		"  tally-agent record -r 5 -F 999 -o new.tally -- ./new/app\n"
		"  tally-agent diff base.tally new.tally --fail-above 3%\n"
		"  tally-agent diff base.tally new.tally --format svg -o diff.svg --json diff.json",
	.options = options,
};

typedef struct {
	const struct settings *settings;
	const struct tally_format *format;
	enum tally_basis basis;
	TallySelector *match;
	TallyLens *lens;
	enum tally_sort sort;
	struct diff_side_options reading;
	struct result_files files;

	DiffSide sides[TALLY_SIDES];
	TallyProfile *profile;
	TallyDiff diff;
	struct tally_gate gate;
} Comparison;

static void comparison_clear(Comparison *comparison)
{
	result_files_close(&comparison->files);
	for (int side = 0; side < TALLY_SIDES; side++)
		diff_side_clear(&comparison->sides[side]);
	g_clear_pointer(&comparison->match, tally_selector_free);
	g_clear_pointer(&comparison->profile, tally_profile_free);
	g_clear_pointer(&comparison->lens, tally_lens_free);
	tally_diff_clear(&comparison->diff);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Comparison, comparison_clear)

static bool read_settings(Comparison *comparison, GStrv paths, GError **error)
{
	const struct settings *settings = comparison->settings;
	struct diff_side_options *reading = &comparison->reading;

	if (!paths || g_strv_length(paths) != 2)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"diff takes two files\n  such as: tally-agent diff base.tally new.tally");
	if (g_str_equal(paths[0], "-") && g_str_equal(paths[1], "-"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "only one of the files can be standard input");
	if (settings->fail_above < 0)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "--fail-above is a percentage of 0 or more, such as 5%%");
	if (!(comparison->format = tally_format_find(settings->format, error)) ||
	    !tally_format_check_diff(comparison->format, error) ||
	    !tally_basis_parse(settings->basis, &comparison->basis, error) ||
	    !tally_value_parse(settings->value, &reading->value, error) ||
	    !tally_frames_parse(settings->frames, &reading->frames, error) ||
	    !lens_options_read(&settings->lens, &comparison->lens, &comparison->sort, error) ||
	    (settings->match &&
	     !(comparison->match = tally_selector_parse(settings->match, error))))
		return false;
	reading->event = settings->event;
	reading->per = settings->per ?: TALLY_PER_RUN;
	reading->lens = comparison->lens;
	reading->match = comparison->match;
	return !settings->per || comparison->basis != BASIS_SHARE ||
	       tally_fail(
		       error, TALLY_ERROR_INVALID,
		       "--per divides costs, and --basis share has none\n  leave one of them out");
}

static bool read_sides(Comparison *comparison, GStrv paths, GError **error)
{
	DiffSide *base = &comparison->sides[SIDE_BASE], *new = &comparison->sides[SIDE_MAIN];
	struct diff_side_options reading = comparison->reading;

	if (!diff_side_read(base, paths[0], &reading, error))
		return false;
	reading.event = base->event;
	if (!diff_side_read(new, paths[1], &reading, error))
		return false;
	/* An export's runs are those of agents, and have no fixed amount of work. */
	if (!comparison->settings->per && (base->is_export || new->is_export))
		comparison->reading.per = base->options.per = new->options.per =
			TALLY_PER_HOST_SECOND;
	/* Growth from nothing has no size, so a mistyped pattern or a new library would pass. */
	return base->n_shown ||
	       tally_fail(error, TALLY_ERROR_FAILED,
			  "--focus and --ignore leave no stack of %s to compare with\n"
			  "  check the names with tally-agent report; to see new code, leave the "
			  "patterns out",
			  base->path);
}

/* Leaves `input->per` NULL if shares are to be compared. */
static bool choose_basis(const Comparison *comparison, struct tally_diff_input *input,
			 GError **error)
{
	const DiffSide *base = &comparison->sides[SIDE_BASE], *new = &comparison->sides[SIDE_MAIN];
	bool insists = comparison->basis == BASIS_COST || comparison->settings->per;

	if (comparison->basis == BASIS_SHARE ||
	    (!insists && !(base->has_duration && new->has_duration)))
		return true;
	if (comparison->reading.value == VALUE_WEIGHT && !g_str_equal(base->unit, new->unit))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is in %s and %s in %s, so their costs do not compare\n  use "
				  "--basis share",
				  base->path, base->unit, new->path, new->unit);
	input->per = comparison->reading.per;
	return true;
}

static bool compare(Comparison *comparison, GError **error)
{
	g_auto(TallyClusters) runs = { 0 }, times = { 0 };
	struct tally_diff_input input = { &runs, &times, .by_runs = true,
					  .unit = comparison->sides[SIDE_MAIN].unit };
	TallyProfile *profile = comparison->profile = tally_profile_new();

	if (!choose_basis(comparison, &input, error))
		return false;
	for (int side = 0; side < TALLY_SIDES; side++)
		diff_side_merge(&comparison->sides[side], side, profile, &input);
	tally_diff_begin(&comparison->diff, profile, comparison->reading.value);
	for (int side = 0; side < TALLY_SIDES; side++)
		if (!diff_side_split(&comparison->sides[side], side, &comparison->diff, profile,
				     &runs, error))
			return false;
	tally_diff_test(&comparison->diff, profile, &input);
	comparison->gate =
		tally_gate_judge(&comparison->diff, comparison->settings->fail_above / 100);
	return true;
}

static struct tally_render render_of(const Comparison *comparison, enum tally_side as)
{
	const DiffSide *side = &comparison->sides[as];

	return (struct tally_render){ .event = side->event,
				      .value = comparison->reading.value,
				      .sort = comparison->sort,
				      .whole = side->whole,
				      .unit = side->unit,
				      .audit = side->audit,
				      .from_ns = side->from_ns,
				      .to_ns = side->to_ns,
				      .duration_ns = side->to_ns - side->from_ns,
				      .max_rows = comparison->settings->rows,
				      .base_scale = tally_diff_base_scale(&comparison->diff) };
}

/* What a collector's answer says of one side. */
static json_t *side_json(const Comparison *comparison, enum tally_side as)
{
	const DiffSide *side = &comparison->sides[as];
	struct tally_render render = render_of(comparison, as);
	g_autoptr(GList) names =
		g_list_sort(g_hash_table_get_keys(side->captures), (GCompareFunc)strcmp);
	json_t *object = tally_costs_summary_json(comparison->profile, as, &render),
	       *captures = json_array();

	for (const GList *name = names; name; name = name->next)
		json_array_append_new(captures, tally_json_text(name->data));
	json_object_update_new(object,
			       json_pack("{so so so so so sn ss so}", "file",
					 tally_json_text(side->path), "captures", captures, "match",
					 tally_json_text(comparison->settings->match), "from",
					 tally_json_time(side->from_ns), "to",
					 tally_json_time(side->to_ns), "resolution_ns", "frames",
					 tally_frames_text(comparison->reading.frames), "audit",
					 tally_audit_write_json(side->audit)));
	tally_lens_set_json(object, comparison->lens);
	return object;
}

static json_t *gate_json(const struct tally_gate *gate)
{
	static const char *const outcomes[] = {
		[GATE_PASSED] = "passed", [GATE_UNSURE] = "unsure", [GATE_FAILED] = "failed"
	};
	g_autofree char *message = tally_gate_message(gate);

	return json_pack("{ss so ss? so so ss}", "outcome", outcomes[gate->outcome], "fail_above",
			 tally_json_real(gate->limit), "function", gate->function, "growth",
			 tally_json_real(gate->growth), "more_runs",
			 gate->more_runs ? tally_json_sum(gate->more_runs) : json_null(), "message",
			 message);
}

static char *write_note(const Comparison *comparison)
{
	g_autoptr(GString) base = g_string_new(NULL);
	GString *note = g_string_new(NULL);

	tally_lens_write_note(note, comparison->lens);
	tally_diff_write_summary(note, &comparison->diff);
	tally_audit_write_text(base, comparison->sides[SIDE_BASE].audit);
	tally_diff_write_base_note(note, base->str);
	return g_string_free(note, false);
}

static GBytes *write_as(const Comparison *comparison, const struct tally_format *format,
			const struct tally_render *render)
{
	if (!g_str_equal(format->name, "top"))
		return tally_profile_render(comparison->profile, format, render);

	GString *table = g_string_new(NULL);

	tally_profile_comment(table, comparison->profile, render);
	tally_diff_write_table(table, &comparison->diff, render->max_rows);
	return g_string_free_to_bytes(table);
}

static bool write_results(const Comparison *comparison, GError **error)
{
	struct tally_render render = render_of(comparison, SIDE_MAIN);
	g_autoptr(json_t) fields = side_json(comparison, SIDE_MAIN);
	g_autofree char *note = write_note(comparison);
	const struct {
		Output *file;
		const struct tally_format *format;
	} outputs[] = { { comparison->files.json, tally_format_find("json", NULL) },
			{ comparison->files.main, comparison->format } };

	render.max_rows = render.max_rows ?: TALLY_DEFAULT_ROWS;
	json_object_set_new(fields, "base", side_json(comparison, SIDE_BASE));
	json_object_update_new(fields, tally_diff_json(&comparison->diff,
						       MAX(render.max_rows, TALLY_DEFAULT_ROWS)));
	json_object_set_new(fields, "gate", gate_json(&comparison->gate));
	render.fields = fields;
	render.note = note;
	for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++) {
		g_autoptr(GBytes) bytes =
			outputs[i].file ? write_as(comparison, outputs[i].format, &render) : NULL;

		if (bytes && !output_write_bytes(outputs[i].file, bytes, error))
			return false;
	}
	return true;
}

static int run_diff(const struct settings *settings, GStrv paths, GError **error)
{
	g_auto(Comparison) comparison = { settings };
	const struct result_paths where = { settings->output, settings->json, paths, "BASE, NEW" };

	if (!read_settings(&comparison, paths, error) ||
	    !result_files_open(&comparison.files, &where, comparison.format, error) ||
	    !read_sides(&comparison, paths, error) || !compare(&comparison, error))
		return EXIT_FAILURE;

	/* A reader that left early, as `head` does, must not hide the outcome. */
	bool written = write_results(&comparison, error);
	g_autofree char *message = tally_gate_message(&comparison.gate);

	fprintf(stderr, "%s\n", message);
	if (!written)
		return EXIT_FAILURE;
	if (comparison.gate.outcome == GATE_FAILED)
		return EXIT_REGRESSED;
	for (int side = 0; settings->strict && side < TALLY_SIDES; side++)
		if (comparison.sides[side].audit->verdict != VERDICT_SOUND)
			return EXIT_NOT_SOUND;
	return EXIT_SUCCESS;
}

int diff_main(char **argv)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) paths = NULL;
	struct settings settings = { 0 };
	int status = EXIT_USAGE;

	if (tally_options_parse(&usage, argv, &settings, &paths, &error))
		status = run_diff(&settings, paths, &error);
	tally_options_clear(options, &settings);
	return error ? tally_error_print(error) : status;
}
