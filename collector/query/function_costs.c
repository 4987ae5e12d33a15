#include "collector/query/function_costs.h"

FunctionCosts function_costs_new(Symbolizer *symbolizer, const uint32_t *slot_of_name,
				 size_t n_names, size_t n_slots, enum tally_frames frames)
{
	return (FunctionCosts){
		.tree = tally_tree_new(),
		.symbolizer = symbolizer,
		.slot_of_name = slot_of_name,
		.n_names = n_names,
		.frames = frames,
		.names = g_array_new(false, false, sizeof(uint32_t)),
		.shown = g_array_new(false, true, sizeof(struct tally_shown_node)),
		.shown_tree = g_array_new(false, true, sizeof(struct tally_tree_node)),
		.slots = g_array_new(false, false, sizeof(uint32_t)),
		.marks = g_array_new(false, true, sizeof(uint8_t)),
		.walk = tally_cost_walk_new(n_slots),
	};
}

void function_costs_clear(FunctionCosts *functions)
{
	g_clear_pointer(&functions->tree, tally_tree_free);
	g_clear_pointer(&functions->names, g_array_unref);
	g_clear_pointer(&functions->shown, g_array_unref);
	g_clear_pointer(&functions->shown_tree, g_array_unref);
	g_clear_pointer(&functions->slots, g_array_unref);
	g_clear_pointer(&functions->marks, g_array_unref);
	g_clear_pointer(&functions->walk, tally_cost_walk_free);
}

static u128 value_of(const struct store_weight *row, enum tally_value value)
{
	return value == VALUE_SAMPLES ? row->samples : row->weight;
}

static const struct tally_tree_node *show_nodes(FunctionCosts *functions,
						const struct tally_tree_node *nodes, size_t n_nodes)
{
	size_t n_names, n_known = MAX(functions->shown->len, 1);
	const struct tally_name *names =
		tally_profile_names(symbolizer_profile(functions->symbolizer), &n_names);
	struct tally_shown_node *shown = (void *)g_array_set_size(functions->shown, n_nodes)->data;
	struct tally_tree_node *tree =
		(void *)g_array_set_size(functions->shown_tree, n_nodes)->data;

	for (size_t node = n_known; node < n_nodes; node++) {
		uint32_t name = g_array_index(functions->names, uint32_t, nodes[node].function);

		shown[node] = tally_frames_show_node(functions->frames, node, &names[name],
						     shown[nodes[node].parent]);
		tree[node] = nodes[node];
		tree[node].parent = shown[node].parent;
	}
	return tree;
}

static uint32_t shown_node(const FunctionCosts *functions, uint32_t node)
{
	return functions->frames == FRAMES_ALL
		       ? node
		       : g_array_index(functions->shown, struct tally_shown_node, node).node;
}

static struct tally_seen_name see_function(const FunctionCosts *functions, uint32_t function)
{
	return tally_profile_see_name(symbolizer_profile(functions->symbolizer),
				      g_array_index(functions->names, uint32_t, function));
}

static const uint8_t *mark_nodes(FunctionCosts *functions, const struct tally_tree_node *nodes,
				 size_t n_nodes)
{
	size_t n_known = MAX(functions->marks->len, 1);
	uint8_t *marks = (uint8_t *)g_array_set_size(functions->marks, n_nodes)->data;

	for (size_t node = n_known; node < n_nodes; node++)
		marks[node] = marks[nodes[node].parent] |
			      see_function(functions, nodes[node].function).marks;
	return marks;
}

static const TallyLens *lens_of(const FunctionCosts *functions)
{
	return tally_profile_lens(symbolizer_profile(functions->symbolizer));
}

bool function_costs_need_process(const FunctionCosts *functions)
{
	return tally_lens_has_patterns(lens_of(functions));
}

bool function_costs_add(FunctionCosts *functions, const Selection *selection,
			const struct store_group *group, const char *process,
			enum tally_value value, struct cost_sums sums, GError **error)
{
	const TallyLens *lens = lens_of(functions);
	unsigned process_marks = tally_lens_mark(lens, process);
	const uint8_t *marks = NULL;
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_tree_nodes(functions->tree, &n_nodes);

	if (!symbolizer_name_functions(functions->symbolizer, selection, functions->tree,
				       functions->names, error))
		return false;
	while (functions->slots->len < functions->names->len) {
		uint32_t name = see_function(functions, functions->slots->len).name;
		uint32_t slot =
			name < functions->n_names ? functions->slot_of_name[name] : TALLY_NO_SLOT;

		g_array_append_val(functions->slots, slot);
	}
	if (functions->frames != FRAMES_ALL)
		nodes = show_nodes(functions, nodes, n_nodes);
	tally_cost_walk_extend(functions->walk, nodes, n_nodes, (uint32_t *)functions->slots->data);
	if (tally_lens_has_patterns(lens))
		marks = mark_nodes(functions, nodes, n_nodes);
	for (size_t i = 0; i < group->n_rows; i++) {
		uint32_t node = shown_node(functions, group->rows[i].node);

		if (marks && !tally_lens_keeps(lens, process_marks | marks[node]))
			continue;
		*sums.total += value_of(&group->rows[i], value);
		tally_cost_walk_add(functions->walk, node, value_of(&group->rows[i], value),
				    sums.costs);
	}
	return true;
}

u128 group_total(const struct store_group *group, enum tally_value value)
{
	u128 total = 0;

	for (size_t i = 0; i < group->n_rows; i++)
		total += value_of(&group->rows[i], value);
	return total;
}
