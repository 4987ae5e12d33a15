/* The routes that answer with a merged profile, or with two compared. */
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"
#include "collector/api/v1/write_lines.h"
#include "tally/profile/costs.h"
#include "tally/stats/write_diff.h"

#define MAX_NODES 1000000
#define FRAMES_AUTO (FRAMES_NATIVE + 1)

/* What to query, and how to write the result. */
typedef struct {
	struct profile_options query;
	TallyLens *lens;
	GStrv by;
	enum tally_sort sort;
	const struct tally_format *format;
	size_t max_nodes, max_rows;
} ProfileRequest;

static void profile_request_clear(ProfileRequest *options)
{
	g_clear_pointer(&options->lens, tally_lens_free);
	g_strfreev(options->by);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ProfileRequest, profile_request_clear)

static bool is_table(const ProfileRequest *options)
{
	return g_str_equal(options->format->name, "top");
}

/* Folded text and pprof list stacks, and a reader would add up the wrong costs from pruned ones. */
static bool suits_rollups(const ProfileRequest *options)
{
	return is_table(options) || options->format->max_nodes;
}

/* `by=none` is for a pprof that is as small as can be. */
static bool read_labels(ProfileRequest *options, const TallyRequest *request, GError **error)
{
	const char *text = tally_request_parameter(request, "by");

	if (!text)
		return true;
	if (!options->format->located)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "by chooses the labels of samples, and format=%s has none\n"
				  "  leave it out, or ask for format=pprof",
				  options->format->name);
	if (g_ascii_strcasecmp(text, "none") == 0)
		options->by = g_new0(char *, 1);
	else if (!parameter_by(request, NULL, &options->by, error))
		return false;
	options->query.by = (const char *const *)options->by;
	return true;
}

static bool read_options(ProfileRequest *options, const TallyRequest *request, GError **error)
{
	static const char *const details[] = { "functions", "lines", NULL };
	static const char *const truths[] = { "false", "true", NULL };
	static const char *const views[] = { [VIEW_CALLS] = "calls",
					     [VIEW_INVERTED] = "inverted",
					     [VIEW_CALLERS] = "callers",
					     [VIEW_CALLEES] = "callees",
					     NULL };
	static const char *const choices[] = { [FRAMES_ALL] = "all",
					       [FRAMES_LANGUAGE] = "language",
					       [FRAMES_NATIVE] = "native",
					       [FRAMES_AUTO] = "auto",
					       NULL };
	struct profile_options *query = &options->query;
	int lines = false, exact = false, trim = false, view = VIEW_CALLS, frames = FRAMES_ALL;

	*options = (ProfileRequest){ .max_rows = TALLY_DEFAULT_ROWS };
	options->format =
		tally_format_find(tally_request_parameter(request, "format") ?: "json", error);
	if (!options->format ||
	    !tally_value_parse(tally_request_parameter(request, "value"), &query->value, error) ||
	    !tally_basis_parse(tally_request_parameter(request, "basis"), &query->diff.basis,
			       error) ||
	    !tally_sort_parse(tally_request_parameter(request, "sort"), &options->sort, error) ||
	    !read_labels(options, request, error) ||
	    !parameter_lens(request, &options->lens, error) ||
	    !parameter_choice(request, "detail", details, &lines, error) ||
	    !parameter_choice(request, "frames", choices, &frames, error) ||
	    !parameter_choice(request, "view", views, &view, error) ||
	    !parameter_choice(request, "exact", truths, &exact, error) ||
	    !parameter_choice(request, "trim", truths, &trim, error) ||
	    !parameter_count(request, "max_nodes", MAX_NODES, &options->max_nodes, error) ||
	    !parameter_count(request, "limit", MAX_ROWS, &options->max_rows, error))
		return false;
	query->function = tally_request_parameter(request, "function");
	query->lens = options->lens;
	query->lines = lines;
	query->located = options->format->located;
	query->prefers_lines = query->located && !tally_request_parameter(request, "detail");
	query->view = view;
	query->prefers_language = frames == FRAMES_AUTO;
	query->frames = query->prefers_language ? FRAMES_ALL : frames;
	query->may_prune = !exact && suits_rollups(options);
	query->may_trim = trim;
	query->diff.per = tally_request_parameter(request, "per");
	if (lines && tally_lens_groups_files(options->lens))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "group=file joins the frames that detail=lines would split\n"
				  "  leave one of them out");
	if (view >= VIEW_CALLERS && !query->function)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"view=%s is of one function\n  name it with function=", views[view]);
	return true;
}

static struct tally_render render_of(const Profile *profile, enum tally_side side,
				     const ProfileRequest *options)
{
	const Answer *answer = &profile->answers[side];

	return (struct tally_render){
		.event = answer->event,
		.value = options->query.value,
		.sort = options->sort,
		.unit = answer->measure.unit,
		.aggregation = answer->measure.aggregation,
		.audit = answer->audit,
		.from_ns = answer->selection->query.from_ns,
		.to_ns = answer->selection->query.to_ns,
		.max_nodes = options->max_nodes,
		.max_rows = options->max_rows,
		.max_bytes = reply_max_bytes(answer),
		.deadline_ns = answer->selection->query.deadline_ns,
		.whole = profile->wholes[side],
		.listed = profile->stacks,
	};
}

/* The fields of every answer, and the totals of one side. */
static json_t *side_json(const Profile *profile, enum tally_side side,
			 const ProfileRequest *options)
{
	struct tally_render render = render_of(profile, side, options);
	json_t *object = answer_json(&profile->answers[side]);

	json_object_update_new(object, tally_costs_summary_json(profile->stacks, side, &render));
	json_object_set_new(object, "frames", json_string(tally_frames_text(profile->frames)));
	tally_lens_set_json(object, options->lens);
	if (options->query.may_trim)
		json_object_set_new(object, "trimmed", json_boolean(profile->trimmed));
	/* Formats that must have a unit assume one, but JSON can say that it is unknown. */
	if (!render.unit && render.value == VALUE_WEIGHT)
		measure_set_json(object, profile->answers[side].measure);
	return object;
}

static void write_base_note(GString *note, const Profile *profile)
{
	const Answer *base = &profile->answers[SIDE_BASE];
	g_autoptr(GString) text = g_string_new(NULL);
	u128 samples = tally_profile_total(profile->stacks, SIDE_BASE, VALUE_SAMPLES);

	tally_diff_write_summary(note, &profile->diff);
	g_string_append_printf(text, "%s samples, from %s to %s\n",
			       tally_digits_grouped(samples).text,
			       tally_time_text(base->selection->query.from_ns).text,
			       tally_time_text(base->selection->query.to_ns).text);
	answer_write_text(text, base);
	tally_audit_write_text(text, base->audit);
	tally_diff_write_base_note(note, text->str);
}

/* NULL if it would be too large. */
static GBytes *write_profile(const Profile *profile, const ProfileRequest *options)
{
	struct tally_render render = render_of(profile, SIDE_MAIN, options);
	g_autoptr(json_t) fields = side_json(profile, SIDE_MAIN, options);
	g_autoptr(GString) note = g_string_new(NULL);
	bool is_diff = profile->n_sides > 1;
	GString *table;

	answer_write_text(note, &profile->answers[SIDE_MAIN]);
	tally_lens_write_note(note, options->lens);
	profile_describe(profile, &render, note);
	if (is_diff) {
		json_object_set_new(fields, "base", side_json(profile, SIDE_BASE, options));
		json_object_update_new(fields, tally_diff_json(&profile->diff, options->max_rows));
		render.base_scale = tally_diff_base_scale(&profile->diff);
		write_base_note(note, profile);
	}
	render.fields = fields;
	render.note = note->str;
	if (!is_diff || !is_table(options))
		return tally_profile_render(profile->tree, options->format, &render);
	table = g_string_new(NULL);
	tally_profile_comment(table, profile->stacks, &render);
	tally_diff_write_table(table, &profile->diff, options->max_rows);
	return g_string_free_to_bytes(table);
}

static bool serve_profile(TallyRequest *request, const struct api *api, bool is_diff,
			  GError **error)
{
	g_autoptr(Selection) selection = NULL, base = NULL;
	g_auto(ProfileRequest) options = { 0 };
	g_auto(Profile) profile = { 0 };

	if (!read_options(&options, request, error))
		return false;
	if (is_diff && !tally_format_check_diff(options.format, error))
		return false;
	/* The two sides of a diff meet by their names alone, unless lines are asked for. */
	options.query.located &= !is_diff || options.query.lines;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	if (selection && is_diff)
		base = parameter_selection(request, api, SELECT_BASE, error);
	if (!selection || (is_diff && !base) ||
	    !profile_query(&profile, selection, base, &options.query, error) ||
	    !selection_check(selection, 0, error))
		return false;
	if (options.query.located)
		tally_reply_header(request, "Tally-Detail",
				   profile.has_lines ? "lines" : "functions");
	reply_begin(&profile.answers[SIDE_MAIN]);
	return reply_bytes(request, &profile.answers[SIDE_MAIN], options.format->content_type,
			   write_profile(&profile, &options));
}

bool get_profile(TallyRequest *request, void *api, GError **error)
{
	return serve_profile(request, api, false, error);
}

bool get_diff(TallyRequest *request, void *api, GError **error)
{
	return serve_profile(request, api, true, error);
}

static bool check_function(const char *function, GError **error)
{
	return function ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "no function is named\n  add function=, with a name from a profile");
}

bool get_function(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = NULL;
	g_auto(ProfileRequest) options = { 0 };
	g_auto(Profile) profile = { 0 };
	struct tally_render render;
	const char *function;
	json_t *object;

	if (!read_options(&options, request, error))
		return false;
	/* Shares are of the whole selection, and callers need every stack. */
	function = g_steal_pointer(&options.query.function);
	options.query.may_prune = false;
	if (!check_function(function, error))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	if (!selection || !profile_query(&profile, selection, NULL, &options.query, error))
		return false;
	reply_begin(&profile.answers[SIDE_MAIN]);
	render = render_of(&profile, SIDE_MAIN, &options);
	object = side_json(&profile, SIDE_MAIN, &options);
	json_object_update_new(object,
			       tally_costs_function_json(profile.stacks, function, &render));
	return reply_json(request, &profile.answers[SIDE_MAIN], object);
}

bool get_lines(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = NULL;
	g_auto(ProfileRequest) options = { 0 };
	g_auto(FunctionLines) lines = { 0 };
	const Answer *answer = &lines.profile.answers[SIDE_MAIN];
	json_t *object;

	if (!read_options(&options, request, error) ||
	    !check_function(options.query.function, error))
		return false;
	if (tally_request_parameter(request, "detail") && !options.query.lines)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "this route has no detail but lines\n  ask GET /v1/function");
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	if (!selection || !function_lines_query(&lines, selection, &options.query, error))
		return false;
	reply_begin(answer);
	object = side_json(&lines.profile, SIDE_MAIN, &options);
	json_object_update_new(object, function_lines_json(&lines, options.max_rows));
	return reply_json(request, answer, object);
}
