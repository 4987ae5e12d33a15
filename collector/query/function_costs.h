/*
 * Adds up the costs of chosen functions over the stacks that the store streams into a tree, as the
 * lens of the symbolizer's profile sees them.
 */
#pragma once

#include "collector/query/symbolizer.h"
#include "tally/profile/frames.h"
#include "tally/profile/lens.h"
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
	GArray *marks;	    /* a byte for each node: those of its stack. Unused without patterns */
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

/* Whether the store must also split the stacks by process, whose name a pattern may match. */
bool function_costs_need_process(const FunctionCosts *functions);

/* Where a group's rows are added. */
struct cost_sums {
	u128 *total;		  /* of the stacks that the lens keeps */
	struct tally_cost *costs; /* one for each slot */
};

/* `process` is the group's, and may be NULL unless it is needed. */
bool function_costs_add(FunctionCosts *functions, const Selection *selection,
			const struct store_group *group, const char *process,
			enum tally_value value, struct cost_sums sums, GError **error);

/* The samples or the weight of all the group's rows. */
u128 group_total(const struct store_group *group, enum tally_value value);
