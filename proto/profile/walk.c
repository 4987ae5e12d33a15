#include "tally/profile/walk.h"

struct step {
	uint32_t caller; /* the nearest ancestor that has a slot, or 0 */
	uint32_t slot;
};

struct TallyCostWalk {
	GArray *steps;	      /* one for each node */
	uint64_t *last_stack; /* for each slot, the last stack that was added to its total */
	uint64_t n_stacks;
};

TallyCostWalk *tally_cost_walk_new(size_t n_slots)
{
	TallyCostWalk *walk = g_new0(TallyCostWalk, 1);

	walk->steps = g_array_new(false, false, sizeof(struct step));
	walk->last_stack = g_new0(uint64_t, n_slots);
	g_array_append_vals(walk->steps, &(struct step){ 0, TALLY_NO_SLOT }, 1);
	return walk;
}

void tally_cost_walk_free(TallyCostWalk *walk)
{
	if (!walk)
		return;
	g_array_unref(walk->steps);
	g_free(walk->last_stack);
	g_free(walk);
}

void tally_cost_walk_extend(TallyCostWalk *walk, const struct tally_tree_node *nodes,
			    size_t n_nodes, const uint32_t *slots)
{
	size_t known = walk->steps->len;
	struct step *steps = (struct step *)g_array_set_size(walk->steps, n_nodes)->data;

	for (size_t node = known; node < n_nodes; node++) {
		uint32_t parent = nodes[node].parent, function = nodes[node].function;

		steps[node].caller =
			steps[parent].slot == TALLY_NO_SLOT ? steps[parent].caller : parent;
		steps[node].slot = slots ? slots[function] : function;
	}
}

void tally_cost_walk_add(TallyCostWalk *walk, uint32_t node, u128 value, struct tally_cost *costs)
{
	const struct step *steps = (const struct step *)walk->steps->data;
	uint64_t stack = ++walk->n_stacks;

	if (steps[node].slot == TALLY_NO_SLOT)
		node = steps[node].caller;
	else
		costs[steps[node].slot].self += value;
	for (; node; node = steps[node].caller) {
		uint32_t slot = steps[node].slot;

		if (walk->last_stack[slot] != stack)
			costs[slot].total += value;
		walk->last_stack[slot] = stack;
	}
}
