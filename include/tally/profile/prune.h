/*
 * Profiles that have lost their lightest branches, and still know what each function costs.
 *
 * The samples of a branch that was pruned end in a frame named "[other]". For each name, a profile
 * keeps a correction: its true cost less the cost that the remaining stacks give it. Corrections
 * add, so totals and each function's self and total stay exact however profiles are pruned and
 * merged. Only the tree is approximate: any path in it, present or not, falls short of its true
 * total by at most the tree error. Views inherit neither.
 */
#pragma once

#include "tally/profile/profile.h"
#include "tally/profile/walk.h"

/* The main side with at most `max_nodes` nodes besides "[other]", heaviest by samples or weight. */
TallyProfile *tally_profile_prune(const TallyProfile *profile, size_t max_nodes);
/* Adds the main side of `from`: its stacks, its corrections and its tree error. */
void tally_profile_merge(TallyProfile *profile, enum tally_side side, const TallyProfile *from);

u128 tally_profile_tree_error(const TallyProfile *profile, enum tally_side side,
			      enum tally_value value);

/* For storing the main side, and reading it back. */

/* Node 0 is the root, a parent comes before its children, and `function` is a name. */
const struct tally_tree_node *tally_profile_nodes(const TallyProfile *profile, size_t *n_nodes);
u128 tally_profile_self(const TallyProfile *profile, uint32_t node, enum tally_value value);
/* It wraps around where it is negative, as that of "[other]" is. */
struct tally_cost tally_profile_correction(const TallyProfile *profile, enum tally_value value,
					   uint32_t name);
void tally_profile_add_correction(TallyProfile *profile, enum tally_value value, uint32_t name,
				  struct tally_cost correction);
void tally_profile_add_tree_error(TallyProfile *profile, enum tally_value value, u128 error);
