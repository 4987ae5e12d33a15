/* /pyroscope/render and /pyroscope/render-diff, which are plain GETs with Tally's own errors. */
#include "collector/api/pyroscope/handlers.h"
#include "collector/api/pyroscope/profile_type.h"
#include "collector/api/pyroscope/stacks.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "tally/wire/event.h"

/* The names of one side's parameters. */
struct side_parameters {
	const char *query, *from, *until;
};

/* A number is in seconds, or in ms, µs or ns if it is too large for the unit before. */
static bool read_time(const TallyRequest *request, const char *name, const char *otherwise,
		      int64_t *unix_ms, GError **error)
{
	const char *text = tally_request_parameter(request, name) ?: otherwise;
	int64_t most_s = TALLY_MAX_UNIX_NS / NS_PER_S, unix_ns;
	gint64 number;

	if (g_ascii_string_to_signed(text, 10, most_s, INT64_MAX, &number, NULL)) {
		while (number > most_s * 1000)
			number /= 1000;
		*unix_ms = number;
		return true;
	}
	if (!tally_parse_time(text, tally_request_unix_ns(request), &unix_ns, error)) {
		g_prefix_error(error, "%s: ", name);
		return false;
	}
	*unix_ms = MAX(unix_ns / NS_PER_MS, 1);
	return true;
}

static bool read_target(struct target *target, const Call *call, struct side_parameters names,
			GError **error)
{
	const char *query = tally_request_parameter(call->request, names.query) ?: "";
	g_autofree char *id = g_strndup(query, strcspn(query, "{"));

	target->selector = query + strlen(id);
	target->type_id = call_text(call, g_strstrip(id));
	if (!profile_type_check(id, error)) {
		g_prefix_error(error, "%s: ", names.query);
		return false;
	}
	return read_time(call->request, names.until, "now", &target->range.end_ms, error) &&
	       read_time(call->request, names.from, "now-1h", &target->range.start_ms, error);
}

static bool read_max_nodes(const TallyRequest *request, int64_t *max_nodes, GError **error)
{
	const char *text = tally_request_parameter(request, "max-nodes")
				   ?: tally_request_parameter(request, "maxNodes") ?: "0";

	return g_ascii_string_to_signed(text, 10, -1, INT64_MAX, max_nodes, NULL) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "max-nodes must be a whole number, not '%.40s'", text);
}

/* Readers show "samples" as a time, at `sampleRate` a second. */
static json_t *metadata_json(const char *type_id, const char *unit, bool is_diff)
{
	g_auto(GStrv) parts = g_strsplit(type_id, ":", TYPE_PARTS);
	bool is_time = g_str_equal(unit ?: parts[TYPE_UNIT], TALLY_UNIT_NS);
	bool is_size = g_str_equal(unit ?: parts[TYPE_UNIT], TALLY_UNIT_BYTES);

	return json_pack("{s:s,s:s,s:s,s:I,s:s}", "format", is_diff ? "double" : "single", "name",
			 parts[TYPE_SAMPLE], "units",
			 is_time   ? "samples"
			 : is_size ? "bytes"
				   : "objects",
			 "sampleRate", (json_int_t)(is_time ? NS_PER_S : 100), "spyName", "tally");
}

static json_t *graph_json(const TallyFlamebearer *graph)
{
	json_t *names = json_array(), *levels = json_array();

	for (size_t i = 0; i < graph->names->len; i++)
		json_array_append_new(names, json_string(graph->names->pdata[i]));
	for (size_t depth = 0; depth < graph->levels->len; depth++) {
		const GArray *values = graph->levels->pdata[depth];
		json_t *level = json_array();

		for (size_t i = 0; i < values->len; i++)
			json_array_append_new(level,
					      json_integer(g_array_index(values, int64_t, i)));
		json_array_append_new(levels, level);
	}
	return json_pack("{s:o,s:o,s:I,s:I}", "names", names, "levels", levels, "numTicks",
			 (json_int_t)graph->totals[SIDE_MAIN] + graph->totals[SIDE_BASE], "maxSelf",
			 (json_int_t)graph->max_self);
}

static bool reply_graph(TallyRequest *request, const Stacks *stacks, int64_t max_nodes,
			GError **error)
{
	const Answer *answer = stacks_answer(stacks);
	bool is_diff = stacks->sides[SIDE_BASE].n;
	g_auto(TallyFlamebearer) graph = { 0 };
	json_t *body;

	if (!stacks_flamebearer(&graph, stacks, max_nodes, error))
		return false;
	reply_begin(answer);
	body = json_pack(
		"{s:i,s:o,s:o}", "version", 1, "flamebearer", graph_json(&graph), "metadata",
		metadata_json(stacks->type_id,
			      graph.totals[SIDE_MAIN] ? answer->measure.unit : NULL, is_diff));
	if (is_diff) {
		json_object_set_new(body, "leftTicks", json_integer(graph.totals[SIDE_BASE]));
		json_object_set_new(body, "rightTicks", json_integer(graph.totals[SIDE_MAIN]));
	}
	return reply_json(request, answer, body);
}

bool get_render(TallyRequest *request, void *context, GError **error)
{
	static const char *const formats[] = { "json", "dot", NULL };
	g_auto(Call) call = call_begin(request, context);
	g_auto(Stacks) stacks = { 0 };
	struct target target;
	int64_t max_nodes;
	int as_dot = false;

	if (!read_target(&target, &call, (struct side_parameters){ "query", "from", "until" },
			 error) ||
	    !read_max_nodes(request, &max_nodes, error) ||
	    !parameter_choice(request, "format", formats, &as_dot, error) ||
	    !stacks_query(&stacks, &call, target, NULL,
			  (struct profile_options){ .may_prune = !as_dot }, error))
		return false;
	if (!as_dot)
		return reply_graph(request, &stacks, max_nodes, error);

	char *dot = stacks_dot(&stacks, max_nodes);

	return reply_begin(stacks_answer(&stacks)) &&
	       reply_bytes(request, stacks_answer(&stacks), "text/plain; charset=utf-8",
			   g_bytes_new_take(dot, strlen(dot)));
}

bool get_render_diff(TallyRequest *request, void *context, GError **error)
{
	static const struct side_parameters of_left = { "leftQuery", "leftFrom", "leftUntil" },
					    of_right = { "rightQuery", "rightFrom", "rightUntil" };
	static const char *const formats[] = { "json", NULL };
	g_auto(Call) call = call_begin(request, context);
	g_auto(Stacks) stacks = { 0 };
	struct target left, right;
	int64_t max_nodes;
	int format;

	return read_target(&left, &call, of_left, error) &&
	       read_target(&right, &call, of_right, error) &&
	       read_max_nodes(request, &max_nodes, error) &&
	       parameter_choice(request, "format", formats, &format, error) &&
	       stacks_query_diff(&stacks, &call, left, right, error) &&
	       reply_graph(request, &stacks, max_nodes, error);
}
