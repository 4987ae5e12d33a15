#include "collector/query/function_costs.h"

FunctionCosts function_costs_new(Symbolizer *symbolizer, const uint32_t *slot_of_name,
				 size_t n_names, size_t n_slots)
{
	return (FunctionCosts){
		.tree = tally_tree_new(),
		.symbolizer = symbolizer,
		.slot_of_name = slot_of_name,
		.n_names = n_names,
		.slots = g_array_new(false, false, sizeof(uint32_t)),
		.walk = tally_cost_walk_new(n_slots),
	};
}

void function_costs_clear(FunctionCosts *functions)
{
	g_clear_pointer(&functions->tree, tally_tree_free);
	g_clear_pointer(&functions->slots, g_array_unref);
	g_clear_pointer(&functions->walk, tally_cost_walk_free);
}

static u128 value_of(const struct store_weight *row, enum tally_value value)
{
	return value == VALUE_SAMPLES ? row->samples : row->weight;
}

bool function_costs_add(FunctionCosts *functions, const Selection *selection,
			const struct store_group *group, enum tally_value value,
			struct tally_cost *costs, GError **error)
{
	size_t n_nodes, n_known = functions->slots->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(functions->tree, &n_nodes);
	uint32_t *slots;

	/* This appends the new functions' names, which are then replaced by their slots. */
	if (!symbolizer_name_functions(functions->symbolizer, selection, functions->tree,
				       functions->slots, error))
		return false;
	slots = (uint32_t *)functions->slots->data;
	for (size_t i = n_known; i < functions->slots->len; i++)
		slots[i] = slots[i] < functions->n_names ? functions->slot_of_name[slots[i]]
							 : TALLY_NO_SLOT;
	tally_cost_walk_extend(functions->walk, nodes, n_nodes, slots);
	for (size_t i = 0; i < group->n_rows; i++)
		tally_cost_walk_add(functions->walk, group->rows[i].node,
				    value_of(&group->rows[i], value), costs);
	return true;
}

u128 group_total(const struct store_group *group, enum tally_value value)
{
	u128 total = 0;

	for (size_t i = 0; i < group->n_rows; i++)
		total += value_of(&group->rows[i], value);
	return total;
}
