/*
 * Finds code whose cost moved but did not grow. When a function is renamed or inlined, it is on one
 * side only. Its callers then have what it lost in their own self, or under callees that are new
 * there.
 */
#include <math.h>

#include "proto/stats/test.h"
#include "tally/profile/prune.h"

/* A function is on one side only if the other has less than this share of its cost. */
#define TRACE 0.1
/* What came and what went may differ by this share of it, or by noise if that is more. */
#define TOLERANCE 0.15
#define NOISE_LEVEL 0.001
#define MAX_EXAMINED 256

typedef struct {
	const struct test *test;
	const struct tally_tree_node *nodes;
	size_t n_nodes;
	float (*totals)[2];		  /* of each node */
	bool *is_caller;		  /* for each node, of the function in hand */
	double (*beside)[TALLY_MEASURES]; /* for each slot, its excess beside that function */
} Search;

static void search_clear(Search *search)
{
	g_free(search->totals);
	g_free(search->is_caller);
	g_free(search->beside);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

static void search_begin(Search *search)
{
	search->nodes = tally_profile_nodes(search->test->profile, &search->n_nodes);
	search->totals = g_malloc0_n(search->n_nodes, sizeof(*search->totals));
	search->is_caller = g_new(bool, search->n_nodes);
	search->beside = g_malloc_n(search->test->diff->n_slots, sizeof(*search->beside));
	for (size_t node = search->n_nodes - 1; node > 0; node--) {
		double costs[2];

		costs_of_stack(search->test, node, costs);
		for (int side = 0; side < 2; side++) {
			search->totals[node][side] += (float)costs[side];
			search->totals[search->nodes[node].parent][side] +=
				search->totals[node][side];
		}
	}
}

static bool is_one_sided(double value, double base)
{
	return fmin(value, base) <= TRACE * fmax(value, base);
}

static double add_beside(const Search *search, uint32_t node, enum tally_measure measure,
			 double excess)
{
	uint32_t slot = slot_of(search->test->diff, search->nodes[node].function);

	if (slot != TALLY_NO_SLOT)
		search->beside[slot][measure] += excess;
	return excess;
}

/* The excess in the places to which the function's cost could have moved. */
static double sum_beside(const Search *search, uint32_t name)
{
	const struct tally_tree_node *nodes = search->nodes;
	double sum = 0, costs[2];

	memset(search->is_caller, 0, search->n_nodes * sizeof(*search->is_caller));
	memset(search->beside, 0, search->test->diff->n_slots * sizeof(*search->beside));
	for (size_t node = 1; node < search->n_nodes; node++)
		if (nodes[node].function == name && nodes[nodes[node].parent].function != name)
			search->is_caller[nodes[node].parent] = true;
	for (size_t node = 1; node < search->n_nodes; node++) {
		const float *totals = search->totals[node];

		if (search->is_caller[nodes[node].parent] && nodes[node].function != name &&
		    is_one_sided(totals[0], totals[1])) {
			sum += add_beside(search, node, MEASURE_TOTAL, totals[0] - totals[1]);
		} else if (search->is_caller[node]) {
			costs_of_stack(search->test, node, costs);
			sum += add_beside(search, node, MEASURE_SELF, costs[0] - costs[1]);
		}
	}
	return sum;
}

/* Also marks the functions whose own change is the other end of the move. */
static void mark_moved(const Search *search, struct tally_change *moved)
{
	const TallyDiff *diff = search->test->diff;
	double sign = moved->cost[MEASURE_TOTAL].excess > 0 ? -1 : 1, most = 0;

	moved->role = ROLE_MOVED;
	moved->measure = MEASURE_TOTAL;
	for (size_t slot = 0; slot < diff->n_slots; slot++) {
		struct tally_change *other = tally_diff_change(diff, slot);

		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			const struct tally_cost_change *cost = &other->cost[measure];
			double taken = sign * search->beside[slot][measure];

			if (taken > most) {
				most = taken;
				moved->related = other->name;
			}
			if (other->role != ROLE_UNCHANGED || !tally_is_significant(cost->p) ||
			    fabs(sign * cost->excess - taken) > TOLERANCE * taken)
				continue;
			other->role = ROLE_MOVED;
			other->measure = measure;
			other->related = moved->name;
		}
	}
}

void moves_find(const struct test *test)
{
	g_auto(Search) search = { test };
	size_t n_examined = 0;

	for (size_t slot = 0; slot < test->diff->n_slots && n_examined < MAX_EXAMINED; slot++) {
		struct tally_change *change = tally_diff_change(test->diff, slot);
		const struct tally_cost_change *cost = &change->cost[MEASURE_TOTAL];
		double size = fabs(cost->excess);

		if (isnan(cost->p) || change->role != ROLE_UNCHANGED ||
		    !is_one_sided(cost->costs[0], cost->costs[0] - cost->excess))
			continue;
		if (!n_examined++)
			search_begin(&search);

		double left = fabs(cost->excess + sum_beside(&search, change->id));
		double noise = M_SQRT2 * tally_t_margin(cost->variance, NOISE_LEVEL);

		if (left <= fmin(fmax(TOLERANCE * size, noise), size / 2))
			mark_moved(&search, change);
	}
}
