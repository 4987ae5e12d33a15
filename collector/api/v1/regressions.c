/* The route that scans a range for step changes. */
#include "collector/regressions/regressions.h"

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"
#include "tally/stats/steps.h"

#define MAX_REGRESSIONS 1000

/* The selection's own terms, and one for each label of the regression's group. */
static char *selector_of(const Regressions *result, const struct regression *regression)
{
	g_autofree char *given = g_strstrip(g_strdup(result->answer.selection->match_text ?: ""));
	GString *out = *given == '{' ? g_string_new_len(given + 1, strlen(given) - 2)
				     : g_string_new(given);

	g_string_truncate(out, strlen(g_strchomp(out->str)));
	for (size_t i = 0; result->by[i]; i++) {
		if (out->len && !g_str_has_suffix(out->str, ","))
			g_string_append_c(out, ',');
		g_string_append_printf(out, "%s=\"", result->by[i]);
		for (const char *at = regression->labels[i]; *at; at++) {
			if (*at == '"' || *at == '\\')
				g_string_append_c(out, '\\');
			g_string_append_c(out, *at);
		}
		g_string_append_c(out, '"');
	}
	return g_string_free(out, false);
}

static void append_parameter(GString *link, const char *name, const char *value)
{
	g_string_append_printf(link, "%s%s=", strchr(link->str, '?') ? "&" : "?", name);
	g_string_append_uri_escaped(link, value, ":,", false);
}

static json_t *diff_link_json(const Regressions *result, const struct regression *regression)
{
	const Selection *selection = result->answer.selection;
	g_autofree char *match = selector_of(result, regression),
			*captures = g_strjoinv(",", selection->captures);
	g_autoptr(GString) link = g_string_new("/v1/diff");

	append_parameter(link, "event", result->answer.event);
	append_parameter(link, "capture", captures);
	if (*match)
		append_parameter(link, "match", match);
	if (selection->imports == IMPORTS_ONLY)
		append_parameter(link, "imports", "only");
	append_parameter(link, "from", tally_time_text(regression->range.from_ns).text);
	append_parameter(link, "to", tally_time_text(regression->range.to_ns).text);
	append_parameter(link, "base_from", tally_time_text(regression->base_range.from_ns).text);
	append_parameter(link, "base_to", tally_time_text(regression->base_range.to_ns).text);
	return json_string(link->str);
}

static json_t *regression_json(const Regressions *result, const struct regression *regression)
{
	json_t *labels = json_object(), *changed = json_object(), *related = json_array();
	double scale = regressions_scale(result);

	for (size_t i = 0; result->by[i]; i++)
		json_object_set_new(labels, result->by[i], tally_json_text(regression->labels[i]));
	for (size_t i = 0; i < regression->related->len; i++)
		json_array_append_new(related, json_string(regression->related->pdata[i]));
	for (int label = 0; label < VERSION_LABELS; label++) {
		const struct version_change *change = &regression->versions[label];

		if (change->after)
			json_object_set_new(changed, version_labels[label],
					    json_pack("{so so}", "before",
						      tally_json_text(change->before), "after",
						      tally_json_text(change->after)));
	}
	return json_pack("{ss ss ss so so so so so so so so so so so}", "function",
			 regression->function, "kind", tally_kind_text(regression->kind), "measure",
			 regression->measure == MEASURE_SELF ? "self" : "total", "labels", labels,
			 "time", tally_json_time(regression->time_ns), "time_error_ns",
			 tally_json_sum(regression->time_error_ns), "before",
			 tally_json_real(regression->before * scale), "after",
			 tally_json_real(regression->after * scale), "change",
			 tally_json_real((regression->after - regression->before) * scale), "share",
			 tally_json_real(regression->share_of_group), "p",
			 tally_json_real(regression->p), "changed", changed, "related", related,
			 "diff", diff_link_json(result, regression));
}

static char *describe_scan(const Regressions *result)
{
	int64_t needed_ns =
		MAX(2 * result->hold_ns, TALLY_MIN_STEP_BUCKETS * result->range.step_ns);

	if (result->answer.available)
		return g_strdup("the selection has no samples in this range; check its match, "
				"capture and event against GET /v1/labels");
	if (!result->n_scanned)
		return g_strdup_printf(
			"too little data to find a step: it takes %s; widen the range",
			tally_duration_text(needed_ns).text);
	return g_strdup_printf("%zu of %zu groups had enough data to scan; a step shows once it "
			       "has lasted %s",
			       result->n_scanned, result->n_groups,
			       tally_duration_text(result->hold_ns).text);
}

static json_t *scan_json(const Regressions *result)
{
	const struct grid_range *range = &result->range;
	g_autofree char *message = describe_scan(result);

	return json_pack("{sb ss so so so so so so so}", "enough", result->n_scanned > 0, "message",
			 message, "from", tally_json_time(range->from_ns), "to",
			 tally_json_time(grid_time_ns(range, range->n_buckets)), "step_ns",
			 tally_json_sum(range->step_ns), "hold_ns", tally_json_sum(result->hold_ns),
			 "groups", tally_json_sum(result->n_groups), "scanned_groups",
			 tally_json_sum(result->n_scanned), "functions",
			 tally_json_sum(result->n_series));
}

static json_t *regressions_json(const Regressions *result)
{
	const char *unit = result->answer.measure.unit;
	g_autofree char *rate = unit ? g_strconcat(unit, " per second", NULL) : NULL;
	json_t *object = answer_json(&result->answer), *rows = json_array();

	for (size_t i = 0; i < result->found->len; i++)
		json_array_append_new(
			rows, regression_json(result,
					      &g_array_index(result->found, struct regression, i)));
	json_object_set_new(object, "by", texts_json((char *const *)result->by));
	json_object_set_new(object, "cost_unit",
			    tally_json_text(g_strcmp0(unit, TALLY_UNIT_NS) == 0 ? "cores" : rate));
	json_object_set_new(object, "scan", scan_json(result));
	json_object_set_new(object, "truncated", json_boolean(result->truncated));
	json_object_set_new(object, "regressions", rows);
	return object;
}

bool get_regressions(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection = NULL;
	g_auto(GStrv) by = NULL;
	g_auto(Regressions) result = { 0 };
	size_t limit = REGRESSIONS_DEFAULT_LIMIT;

	if (!parameter_by(request, REGRESSIONS_DEFAULT_BY, &by, error) ||
	    !parameter_count(request, "limit", MAX_REGRESSIONS, &limit, error))
		return false;
	selection = parameter_selection(request, api, SELECT_ONE_EVENT, error);
	return selection &&
	       regressions_query(&result, selection, (const char *const *)by, limit, error) &&
	       reply_begin(&result.answer) &&
	       reply_json(request, &result.answer, regressions_json(&result));
}
