/* The calls that answer with merged stacks. */
#include "collector/api/pyroscope/handlers.h"
#include "collector/api/pyroscope/stacks.h"

#define FORMAT(name) QUERIER__PROFILE_FORMAT__PROFILE_FORMAT_##name

typedef Querier__SelectMergeStacktracesRequest StacksRequest;
typedef Querier__SelectMergeStacktracesResponse StacksResponse;

static bool check_no_ids(size_t n_ids, GError **error)
{
	return !n_ids || tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				    "Tally cannot select by span, trace or profile id\n"
				    "  select by time and labels");
}

static size_t count_ids(const StacksRequest *asked)
{
	return asked->n_span_selector + asked->n_trace_id_selector + asked->n_profile_id_selector;
}

/* It borrows from `graph`. */
static Querier__FlameGraph *graph_message(const Call *call, const TallyFlamebearer *graph)
{
	Querier__FlameGraph *message = CALL_NEW(call, flame_graph);

	message->names = (char **)graph->names->pdata;
	message->n_names = graph->names->len;
	message->total = graph->totals[SIDE_MAIN] + graph->totals[SIDE_BASE];
	message->max_self = graph->max_self;
	CALL_LIST(call, message, levels, graph->levels->len);
	for (size_t depth = 0; depth < graph->levels->len; depth++) {
		const GArray *values = graph->levels->pdata[depth];
		Querier__Level *level = message->levels[message->n_levels++] =
			CALL_NEW(call, level);

		level->values = (int64_t *)values->data;
		level->n_values = values->len;
	}
	return message;
}

static bool reply_graph(const Call *call, const Stacks *stacks, int64_t max_nodes, GError **error)
{
	StacksResponse reply = QUERIER__SELECT_MERGE_STACKTRACES_RESPONSE__INIT;
	g_auto(TallyFlamebearer) graph = { 0 };

	if (!stacks_flamebearer(&graph, stacks, max_nodes, error))
		return false;
	if (stacks->sides[SIDE_BASE].n) {
		reply.flamegraph = graph_message(call, &graph);
		reply.flamegraph->leftticks = graph.totals[SIDE_BASE];
		reply.flamegraph->rightticks = graph.totals[SIDE_MAIN];
	} else if (graph.totals[SIDE_MAIN]) {
		reply.flamegraph = graph_message(call, &graph);
	}
	return call_reply(call, &reply, stacks_answer(stacks), error);
}

static bool reply_dot(const Call *call, const Stacks *stacks, int64_t max_nodes, GError **error)
{
	StacksResponse reply = QUERIER__SELECT_MERGE_STACKTRACES_RESPONSE__INIT;
	g_autofree char *dot = stacks_dot(stacks, max_nodes);

	reply.dot = dot;
	return call_reply(call, &reply, stacks_answer(stacks), error);
}

static bool reply_pprof(const Call *call, const Stacks *stacks, int64_t max_nodes, GError **error)
{
	StacksResponse reply = QUERIER__SELECT_MERGE_STACKTRACES_RESPONSE__INIT;

	reply.pprof = CALL_NEW(call, pprof_profile);
	reply.pprof->profile = stacks_pprof(stacks, call, max_nodes, error);
	return reply.pprof->profile && call_reply(call, &reply, stacks_answer(stacks), error);
}

static const struct profile_options graph_options = { .may_prune = true }, dot_options = { 0 };

static const struct {
	const struct profile_options *options;
	bool (*reply)(const Call *call, const Stacks *stacks, int64_t max_nodes, GError **error);
} formats[] = {
	[FORMAT(UNSPECIFIED)] = { &graph_options, reply_graph },
	[FORMAT(FLAMEGRAPH)] = { &graph_options, reply_graph },
	[FORMAT(DOT)] = { &dot_options, reply_dot },
	[FORMAT(PPROF)] = { &pprof_options, reply_pprof },
};

bool call_select_stacktraces(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const StacksRequest *asked =
		call_read(&call, &querier__select_merge_stacktraces_request__descriptor, error);
	g_auto(Stacks) stacks = { 0 };

	if (!asked || !check_no_ids(count_ids(asked), error))
		return false;
	if ((size_t)asked->format >= G_N_ELEMENTS(formats) || !formats[asked->format].reply)
		return tally_fail(
			error, TALLY_ERROR_UNSUPPORTED,
			"Tally does not write format %d\n  ask for "
			"PROFILE_FORMAT_FLAMEGRAPH, PROFILE_FORMAT_DOT or PROFILE_FORMAT_PPROF",
			asked->format);
	return stacks_query(&stacks, &call, TARGET_OF(asked), asked->stack_trace_selector,
			    *formats[asked->format].options, error) &&
	       formats[asked->format].reply(&call, &stacks, asked->max_nodes, error);
}

bool call_select_profile(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const Querier__SelectMergeProfileRequest *asked =
		call_read(&call, &querier__select_merge_profile_request__descriptor, error);
	g_auto(Stacks) stacks = { 0 };
	const Querier__Profile *profile;

	return asked &&
	       check_no_ids(asked->n_profile_id_selector + asked->n_trace_id_selector, error) &&
	       stacks_query(&stacks, &call, TARGET_OF(asked), asked->stack_trace_selector,
			    pprof_options, error) &&
	       (profile = stacks_pprof(&stacks, &call, asked->max_nodes, error)) &&
	       call_reply(&call, profile, stacks_answer(&stacks), error);
}

static bool check_side(const StacksRequest *side, GError **error)
{
	if (!side)
		return tally_fail(error, TALLY_ERROR_INVALID, "a diff needs both left and right");
	return check_no_ids(count_ids(side), error) &&
	       call_refuse_stack_filter(side->stack_trace_selector, "a diff", error);
}

bool call_diff(TallyRequest *request, void *context, GError **error)
{
	g_auto(Call) call = call_begin(request, context);
	const Querier__DiffRequest *asked =
		call_read(&call, &querier__diff_request__descriptor, error);
	g_auto(Stacks) stacks = { 0 };

	return asked && check_side(asked->left, error) && check_side(asked->right, error) &&
	       stacks_query_diff(&stacks, &call, TARGET_OF(asked->left), TARGET_OF(asked->right),
				 error) &&
	       reply_graph(&call, &stacks, asked->right->max_nodes ?: asked->left->max_nodes,
			   error);
}
