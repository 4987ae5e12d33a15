/* Adds up the costs of chosen functions over the stacks that the store streams into a tree. */
#pragma once

#include "collector/query/symbolizer.h"
#include "tally/profile/frames.h"
#include "tally/profile/walk.h"

typedef struct FunctionCosts {
	TallyTree *tree; /* for the store to fill */

	Symbolizer *symbolizer;
	const uint32_t *slot_of_name;
	size_t n_names;
	enum tally_frames frames;
	GArray *names, *slots; /* of the tree's functions */
	GArray *shown; /* struct tally_shown_node; this and the next are unused for all frames */
	GArray *shown_tree; /* struct tally_tree_node, each with the parent that is shown */
	TallyCostWalk *walk;
} FunctionCosts;

/*
 * `slot_of_name` gives each of the first `n_names` names of the symbolizer's profile a slot below
 * `n_slots`, or TALLY_NO_SLOT. It and the symbolizer must outlive the result.
 */
FunctionCosts function_costs_new(Symbolizer *symbolizer, const uint32_t *slot_of_name,
				 size_t n_names, size_t n_slots, enum tally_frames frames);
void function_costs_clear(FunctionCosts *functions);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FunctionCosts, function_costs_clear)

/* Adds the group's rows to `costs`, which has one for each slot. */
bool function_costs_add(FunctionCosts *functions, const Selection *selection,
			const struct store_group *group, enum tally_value value,
			struct tally_cost *costs, GError **error);

/* The samples or the weight of all the group's rows. */
u128 group_total(const struct store_group *group, enum tally_value value);
