#include "collector/api/v1/write_lines.h"

#include "tally/profile/costs.h"

#define MAX_INLINED 5 /* of one line */

/* The first two take their words from the query's own failure. */
static const struct {
	const char *code, *message, *advice;
} reasons[] = {
	[GAP_EXPIRED] = { "expired" },
	[GAP_TOO_LARGE] = { "too_large" },
	[GAP_NO_SYMBOLS] = { "no_symbols", "the collector has no debug info for this build",
			     "upload the unstripped file or its debug file to /v1/symbols, or "
			     "start "
			     "the collector with --debuginfod" },
	[GAP_NO_DEBUG_INFO] = { "no_debug_info",
				"the symbols that the collector has for this build give no line "
				"here",
				"build with -g, and upload that file to /v1/symbols" },
	[GAP_KERNEL] = { "kernel", "kernel frames are named on their host, and have no lines" },
	[GAP_RUNTIME] = { "not_given",
			  "the agent found neither a line nor a build ID for these frames, as in "
			  "generated code" },
	[GAP_IMPORT] = { "not_imported", "the imported profile has no lines for these frames",
			 "import a pprof that has them" },
	[GAP_NOT_CODE] = { "not_code", "this frame is a marker, and not a function" },
};

static json_t *text_or_null(const char *text)
{
	return tally_json_text(text && *text ? text : NULL);
}

static json_t *cost_json(struct tally_cost cost, u128 whole)
{
	return json_pack("{so so so so}", "self", tally_json_sum(cost.self), "self_share",
			 tally_json_share(cost.self, whole), "total", tally_json_sum(cost.total),
			 "total_share", tally_json_share(cost.total, whole));
}

static json_t *inlined_json(const GArray *inlined)
{
	json_t *list = json_array();

	for (size_t i = 0; inlined && i < MIN(inlined->len, MAX_INLINED); i++) {
		const struct tally_inlined_cost *one =
			&g_array_index(inlined, struct tally_inlined_cost, i);

		json_array_append_new(
			list, json_pack("{so so so so}", "name", tally_json_text(one->name),
					"source_file", text_or_null(one->source_file), "line",
					one->line ? json_integer(one->line) : json_null(), "self",
					tally_json_sum(one->self)));
	}
	return list;
}

static json_t *line_json(const struct tally_line_cost *row, u128 whole)
{
	json_t *object = json_pack("{so sI}", "source_file", text_or_null(row->source_file), "line",
				   (json_int_t)row->line);

	json_object_update_new(object, cost_json(row->cost, whole));
	json_object_set_new(object, "inlined", inlined_json(row->inlined));
	return object;
}

static json_t *gap_json(const FunctionLines *result, const struct line_gap *gap)
{
	const char *message = reasons[gap->reason].message, *advice = reasons[gap->reason].advice;
	g_auto(GStrv) failure = message ? NULL : g_strsplit(result->profile.no_lines, "\n  ", 2);
	json_t *object = json_pack("{ss so so so so}", "reason", reasons[gap->reason].code,
				   "message", tally_json_text(failure ? failure[0] : message),
				   "advice", tally_json_text(failure ? failure[1] : advice), "file",
				   text_or_null(gap->row->file), "build_id",
				   text_or_null(gap->row->build_id));

	json_object_update_new(object, cost_json(gap->row->cost, result->costs.cost.total));
	return object;
}

static json_t *function_json(const TallyLineCosts *costs)
{
	if (!costs->name)
		return json_null();
	return json_pack("{ss ss so so}", "name", costs->name->text, "kind",
			 tally_kind_text(costs->name->kind), "self",
			 tally_json_sum(costs->cost.self), "total",
			 tally_json_sum(costs->cost.total));
}

json_t *function_lines_json(const FunctionLines *result, size_t max_rows)
{
	const TallyLineCosts *costs = &result->costs;
	json_t *lines = json_array(), *gaps = json_array(), *build_ids = json_array();
	size_t n_other = 0;

	for (size_t i = 0; i < costs->rows->len; i++) {
		const struct tally_line_cost *row =
			&g_array_index(costs->rows, struct tally_line_cost, i);

		if (row->line && json_array_size(lines) < max_rows)
			json_array_append_new(lines, line_json(row, costs->cost.total));
		else
			n_other += row->line != 0;
	}
	for (size_t i = 0; i < result->gaps->len; i++)
		json_array_append_new(
			gaps, gap_json(result, &g_array_index(result->gaps, struct line_gap, i)));
	for (size_t i = 0; i < costs->build_ids->len; i++)
		json_array_append_new(build_ids, tally_json_text(costs->build_ids->pdata[i]));
	return json_pack("{so so so so so}", "function", function_json(costs), "lines", lines,
			 "other_lines", tally_json_sum(n_other), "without_lines", gaps, "build_ids",
			 build_ids);
}
