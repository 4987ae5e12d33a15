/* What each function of a profile costs, and how sure that is. */
#pragma once

#include "tally/profile/profile.h"
#include "tally/profile/walk.h"

/* One for each of tally_profile_names(). The caller frees it. */
struct tally_cost *tally_profile_costs(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value);

/* The names that have a cost, the greatest first. A process is listed only for its self. */
GArray *tally_costs_rank(const TallyProfile *profile, const struct tally_cost *costs,
			 enum tally_sort sort);

/* How many independent samples of equal weight the side is worth. 0 where that is unknown. */
double tally_profile_effective_samples(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value);

/* A cost, and its share of the profile with a 95% interval. What is unknown is NaN. */
struct tally_share {
	u128 value;
	double share, low, high;
	double share_of_whole; /* of the total before any filter */
};

struct tally_function_row {
	const struct tally_name *name;
	struct tally_share self, total;
	bool has_total; /* "[other]" has none, since the totals of the rows that it hides overlap */
};

/*
 * The top functions, as struct tally_function_row. Those past `max_rows` are summed in "[other]".
 */
GArray *tally_costs_top(const TallyProfile *profile, const struct tally_render *render);

struct tally_neighbour {
	const struct tally_name *name;
	u128 total; /* of the function's cost, what it had with this caller or callee */
};

/* One function with its callers and callees, as arrays of struct tally_neighbour. */
typedef struct {
	struct tally_function_row function; /* its name is NULL if no stack holds it */
	GArray *callers, *callees;
} TallyNeighbours;

TallyNeighbours tally_costs_neighbours(const TallyProfile *profile, const char *function,
				       const struct tally_render *render);
void tally_neighbours_clear(TallyNeighbours *neighbours);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TallyNeighbours, tally_neighbours_clear)

/* The same as JSON, for the writers. */

json_t *tally_costs_json(const TallyProfile *profile, const struct tally_render *render);
/* {"function", "callers", "callees"} */
json_t *tally_costs_function_json(const TallyProfile *profile, const char *function,
				  const struct tally_render *render);
/* The event, its unit, the total, and how much of the whole that is. */
json_t *tally_costs_summary_json(const TallyProfile *profile, enum tally_side side,
				 const struct tally_render *render);
/* part / whole as a JSON number; null if `whole` is 0. */
json_t *tally_json_share(u128 part, u128 whole);
