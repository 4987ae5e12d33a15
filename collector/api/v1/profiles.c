/* The routes that answer with a merged profile, or with two compared. */
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/query/answer.h"
#include "collector/query/changes.h"
#include "collector/query/merge.h"
#include "tally/audit/audit.h"
#include "tally/profile/costs.h"

#define MAX_NODES 1000000

typedef struct Drawing {
	const struct tally_format *format;
	struct tally_render render;
	const char *function;
	int view, lines;

	Asked sides[TALLY_SIDES];
	TallyProfile *profile, *narrowed, *turned;
	Namer *namer;
	json_t *answer;
	GString *note;
} Drawing;

static void drawing_clear(Drawing *drawing)
{
	for (int side = 0; side < TALLY_SIDES; side++)
		asked_clear(&drawing->sides[side]);
	g_clear_pointer(&drawing->namer, namer_free);
	g_clear_pointer(&drawing->profile, tally_profile_free);
	g_clear_pointer(&drawing->narrowed, tally_profile_free);
	g_clear_pointer(&drawing->turned, tally_profile_free);
	json_decref(drawing->answer);
	if (drawing->note)
		g_string_free(drawing->note, true);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Drawing, drawing_clear)

static bool read_options(Drawing *drawing, const TallyRequest *request, GError **error)
{
	static const char *const details[] = { "functions", "lines", NULL };
	static const char *const views[] = { [VIEW_CALLS] = "calls",
					     [VIEW_INVERTED] = "inverted",
					     [VIEW_CALLERS] = "callers",
					     [VIEW_CALLEES] = "callees",
					     NULL };
	struct tally_render *render = &drawing->render;

	render->max_rows = TALLY_DEFAULT_ROWS;
	drawing->function = tally_request_parameter(request, "function");
	drawing->format =
		tally_format_find(tally_request_parameter(request, "format") ?: "json", error);
	if (!drawing->format ||
	    !tally_value_parse(tally_request_parameter(request, "value"), &render->value, error) ||
	    !parameter_choice(request, "detail", details, &drawing->lines, error) ||
	    !parameter_choice(request, "view", views, &drawing->view, error) ||
	    !parameter_count(request, "max_nodes", MAX_NODES, &render->max_nodes, error) ||
	    !parameter_count(request, "limit", MAX_ROWS, &render->max_rows, error))
		return false;
	if (drawing->view >= VIEW_CALLERS && !drawing->function)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "view=%s is of one function\n  name it with function=",
				  views[drawing->view]);
	return true;
}

/* Only a tree that is drawn as it stands, to a limit, can do without its lightest branches. */
static void allow_cuts(Drawing *drawing)
{
	size_t drawn = drawing->render.max_nodes ?: drawing->format->max_nodes;

	if (drawing->function || drawing->view != VIEW_CALLS ||
	    (!drawn && !g_str_equal(drawing->format->name, "top")))
		return;
	for (int side = 0; side < TALLY_SIDES && drawing->sides[side].survey; side++)
		selection_allow_cuts(drawing->sides[side].selection, drawn);
}

static bool merge_sides(Drawing *drawing, bool lines, GError **error)
{
	g_clear_pointer(&drawing->namer, namer_free);
	g_clear_pointer(&drawing->profile, tally_profile_free);
	drawing->profile = tally_profile_new();
	drawing->namer = namer_new(drawing->profile);
	allow_cuts(drawing);
	for (int side = 0; side < TALLY_SIDES && drawing->sides[side].survey; side++)
		if (!merge_survey(drawing->namer, side, drawing->sides[side].survey, lines, error))
			return false;
	return true;
}

/* The answer's fields and the rendering's, for one side of `profile`, which may be narrowed. */
static json_t *describe_side(const Drawing *drawing, const TallyProfile *profile,
			     enum tally_side side, struct tally_render *render, GError **error)
{
	const Asked *asked = &drawing->sides[side];
	json_t *answer = NULL;

	render->event = asked->selection->query.event;
	render->from_ns = asked->selection->query.from_ns;
	render->to_ns = asked->selection->query.to_ns;
	if (merge_whole(drawing->profile, side, asked->selection, render->value, &render->whole,
			error))
		answer = answer_new(asked->survey,
				    !tally_profile_total(profile, side, VALUE_SAMPLES), error);
	if (answer)
		json_object_update_new(answer, tally_costs_summary_json(profile, side, render));
	render->audit = json_object_get(answer, "audit");
	return answer;
}

static bool make_view(const Drawing *drawing, const TallyProfile *from, enum tally_view view,
		      TallyProfile **result, GError **error)
{
	const Selection *selection = drawing->sides[SIDE_MAIN].selection;

	/* The rest is for the profile that it is made from, and for drawing it. */
	*result = tally_profile_view(from, view, drawing->function, selection->query.max_bytes / 3);
	return selection_check(selection, *result ? 0 : SIZE_MAX, error);
}

/* Narrows and turns the profile as asked, and starts the answer. */
static bool compose(Drawing *drawing, GError **error)
{
	if (drawing->function &&
	    !make_view(drawing, drawing->profile, VIEW_CALLS, &drawing->narrowed, error))
		return false;
	drawing->render.listed = drawing->narrowed ?: drawing->profile;
	if (drawing->view != VIEW_CALLS &&
	    !make_view(drawing, drawing->render.listed, drawing->view, &drawing->turned, error))
		return false;
	drawing->render.fields = drawing->answer =
		describe_side(drawing, drawing->render.listed, SIDE_MAIN, &drawing->render, error);
	drawing->note = g_string_new(NULL);
	answer_describe(drawing->note, drawing->answer);
	return drawing->answer;
}

static bool reply_drawing(TallyRequest *request, Drawing *drawing, GError **error)
{
	const Selection *selection = drawing->sides[SIDE_MAIN].selection;
	GBytes *body;

	if (!selection_check(selection, 0, error))
		return false;
	drawing->render.note = drawing->note->str;
	drawing->render.max_bytes = selection->query.max_bytes / 2;
	body = tally_profile_render(drawing->turned ?: drawing->render.listed, drawing->format,
				    &drawing->render);
	if (!body)
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "the answer would be larger than %s bytes\n"
				  "  lower max_nodes, narrow the query, or raise --query-memory",
				  tally_digits_grouped(drawing->render.max_bytes).text);
	reply_rendered(request, drawing->answer, drawing->format->content_type, body);
	return true;
}

bool get_profile(TallyRequest *request, void *api, GError **error)
{
	g_auto(Drawing) drawing = { 0 };

	return read_options(&drawing, request, error) &&
	       asked_survey(&drawing.sides[SIDE_MAIN], request, api, ASK_ONE_EVENT, error) &&
	       merge_sides(&drawing, drawing.lines, error) && compose(&drawing, error) &&
	       reply_drawing(request, &drawing, error);
}

bool get_function(TallyRequest *request, void *api, GError **error)
{
	g_auto(Drawing) drawing = { 0 };
	json_t *answer;

	if (!read_options(&drawing, request, error))
		return false;
	if (!drawing.function)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"no function is named\n  add function=, with a name from a profile");
	if (!asked_survey(&drawing.sides[SIDE_MAIN], request, api, ASK_ONE_EVENT, error) ||
	    !merge_sides(&drawing, drawing.lines, error))
		return false;
	answer = describe_side(&drawing, drawing.profile, SIDE_MAIN, &drawing.render, error);
	if (answer)
		json_object_update_new(answer,
				       tally_costs_function_json(drawing.profile, drawing.function,
								 &drawing.render));
	return reply_answer(request, answer);
}

/* Marks each line as the base's. go tool pprof would also drop one that the selection repeats. */
static void describe_base(GString *note, const json_t *base)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_auto(GStrv) lines = NULL;

	answer_describe(text, base);
	tally_audit_describe(text, json_object_get(base, "audit"));
	lines = g_strsplit(g_strchomp(text->str), "\n", -1);
	for (char **line = lines; *line; line++)
		g_string_append_printf(note, "base: %s\n", *line);
}

static bool add_base(Drawing *drawing, json_t *changes, GError **error)
{
	struct tally_render render = { .value = drawing->render.value };
	json_t *base = describe_side(drawing, drawing->render.listed, SIDE_BASE, &render, error);

	if (!base)
		return false;
	json_object_set_new(drawing->answer, "base", base);
	json_object_update(drawing->answer, changes);
	g_string_append_printf(
		drawing->note, "%s\nbase: %s samples, from %s to %s\n",
		json_string_value(json_object_get(json_object_get(changes, "test"), "message")),
		tally_digits_grouped(tally_json_sum_value(json_object_get(base, "samples"))).text,
		tally_time_text(render.from_ns).text, tally_time_text(render.to_ns).text);
	describe_base(drawing->note, base);
	return true;
}

static bool reply_changes(TallyRequest *request, Drawing *drawing)
{
	GString *out = g_string_new(NULL);

	drawing->render.note = drawing->note->str;
	tally_profile_comment(out, drawing->render.listed, &drawing->render);
	changes_describe(out, json_object_get(drawing->answer, "changes"));
	reply_rendered(request, drawing->answer, drawing->format->content_type,
		       g_string_free_to_bytes(out));
	return true;
}

bool get_diff(TallyRequest *request, void *api, GError **error)
{
	g_auto(Drawing) drawing = { 0 };
	g_autoptr(json_t) changes = NULL;
	Asked *sides = drawing.sides;

	if (!read_options(&drawing, request, error) ||
	    !asked_select(&sides[SIDE_MAIN], request, api, ASK_ONE_EVENT, error) ||
	    !asked_survey(&sides[SIDE_BASE], request, api, ASK_BASE, error))
		return false;
	sides[SIDE_MAIN].survey = survey_take(sides[SIDE_MAIN].selection, error);
	if (!sides[SIDE_MAIN].survey || !merge_sides(&drawing, false, error))
		return false;
	/* Lines move from one build to the next, so changes are always those of functions. */
	changes =
		changes_json(drawing.namer,
			     (const Survey *[]){ sides[SIDE_MAIN].survey, sides[SIDE_BASE].survey },
			     drawing.render.value, drawing.render.max_rows, error);
	if (!changes || (drawing.lines && !merge_sides(&drawing, true, error)) ||
	    !compose(&drawing, error) || !add_base(&drawing, changes, error))
		return false;
	if (g_str_equal(drawing.format->name, "top"))
		return reply_changes(request, &drawing);
	return reply_drawing(request, &drawing, error);
}
