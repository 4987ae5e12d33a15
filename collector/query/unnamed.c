#include "collector/query/unnamed.h"

#include "tally/audit/unnamed.h"

static uint32_t function_at(const StackSet *stacks, const struct tally_tree_node *node)
{
	const struct stack_set_location *location;

	if (!stacks->locations.n_rows)
		return node->function;
	location = tally_intern_row(&stacks->locations, node->function);
	return location->function;
}

/* The weight of the samples that were taken in each function. The caller frees it. */
static u128 *self_weights(const StackSet *stacks, size_t n_functions)
{
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_tree_nodes(stacks->tree, &n_nodes);
	u128 *weights = g_new0(u128, n_functions);

	for (size_t i = 0; i < stacks->processes->len; i++) {
		const struct stack_set_process *process = stacks->processes->pdata[i];
		const struct store_weight *rows = (const struct store_weight *)process->rows->data;

		for (size_t r = 0; r < process->rows->len; r++)
			if (rows[r].node)
				weights[function_at(stacks, &nodes[rows[r].node])] +=
					rows[r].weight;
	}
	return weights;
}

void unnamed_tell_audit(TallyAudit *audit, const StackSet *stacks, Symbolizer *symbolizer)
{
	g_autoptr(GArray) unnamed = g_array_new(false, false, sizeof(struct tally_unnamed));
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(stacks->tree, &n_functions);
	g_autofree u128 *weights = self_weights(stacks, n_functions);

	for (size_t i = 0; i < n_functions; i++) {
		struct tally_unnamed function = { functions[i].kind, functions[i].file,
						  weights[i] };

		if (!function.weight)
			continue;
		function.named_since =
			symbolizer_named_since(symbolizer, stacks->selection, &functions[i]);
		if (function.named_since || !*functions[i].name)
			g_array_append_val(unnamed, function);
	}
	tally_audit_set_unnamed(audit, stacks->selection->query.event,
				(const struct tally_unnamed *)unnamed->data, unnamed->len);
}
