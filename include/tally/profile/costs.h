/* What each function of a profile costs, and how sure that is. */
#pragma once

#include "tally/profile/profile.h"

/* `total` counts a stack once, however often the function recurs in it. */
struct tally_cost {
	u128 self, total;
};

/*
 * Adds what a function costs in frames that were cut to "[other]" before they reached the profile,
 * so that its costs are whole although its stacks are not. Views do not inherit it.
 */
void tally_profile_add_cut(TallyProfile *profile, enum tally_side side, enum tally_value value,
			   uint32_t name, struct tally_cost cost);

/* One for each of tally_profile_names(). The caller frees it. */
struct tally_cost *tally_profile_costs(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value);

/* The names that have a cost, by self, then total. A process is listed only for its self. */
GArray *tally_costs_rank(const TallyProfile *profile, const struct tally_cost *costs);

/* The rows of top functions. Those past `max_rows` are summed into a last one, "[other]". */
json_t *tally_costs_json(const TallyProfile *profile, const struct tally_render *render);
/* {"function", "callers", "callees"}. `function` is null if no stack holds it. */
json_t *tally_costs_function_json(const TallyProfile *profile, const char *function,
				  const struct tally_render *render);
/* The event, its unit, the total, and how much of the whole that is. */
json_t *tally_costs_summary_json(const TallyProfile *profile, enum tally_side side,
				 const struct tally_render *render);

/* How many independent samples of equal weight the side is worth. 0 where that is unknown. */
double tally_profile_effective_samples(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value);

/* part / whole as a JSON number; null if `whole` is 0. */
json_t *tally_json_share(u128 part, u128 whole);
