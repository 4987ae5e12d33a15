/*
 * The test of costs. The whole is compared as it is. Each function is compared with the stacks that
 * moved together, its peers, so that whatever made a host or a run slower throughout cancels out.
 */
#include <math.h>

#include "proto/stats/test.h"
#include "tally/profile/prune.h"
#include "tally/stats/common.h"

/* A stack with fewer samples is pooled with the others that end in the same function. */
#define MIN_STACK_SAMPLES 20
/* The peers must hold this share of each side, or else the whole stands in for them. */
#define MIN_PEER_SHARE 0.02

struct peers {
	struct split split;
	double values[2];
	double cut_excess; /* the excess cost of the stacks that lack their callers */
};

/* What a value of one side is multiplied by to give a cost. */
static double costs_scale(const struct test *test, enum tally_side side)
{
	const TallyDiff *diff = test->diff;
	bool is_time =
		diff->value == VALUE_WEIGHT && g_strcmp0(test->input->unit, TALLY_UNIT_NS) == 0;

	return 1 / (diff->exposures[side] * (is_time ? NS_PER_S : 1));
}

/* Where there is no common ratio, functions are compared as they are. */
static double expected_ratio(const TallyDiff *diff)
{
	return isnan(diff->common_ratio) ? 1 : diff->common_ratio;
}

void costs_of_stack(const struct test *test, uint32_t node, double costs[2])
{
	for (int side = 0; side < 2; side++)
		costs[side] =
			tally_profile_stack_value(test->profile, side, node, test->diff->value);
	if (!costs[SIDE_MAIN] && !costs[SIDE_BASE])
		return;
	costs[SIDE_MAIN] *= costs_scale(test, SIDE_MAIN);
	costs[SIDE_BASE] *= costs_scale(test, SIDE_BASE) * expected_ratio(test->diff);
}

/*
 * The parts are stacks and not functions, because a caller that does twice the work raises all its
 * callees a little, which would look like a common change. Part i pools the thin stacks of name i.
 */
static GArray *list_parts(const struct test *test, const bool *aside, GArray *leaves)
{
	size_t n_nodes, n_names;
	const struct tally_tree_node *nodes = tally_profile_nodes(test->profile, &n_nodes);
	const struct tally_name *names = tally_profile_names(test->profile, &n_names);
	GArray *parts =
		g_array_set_size(g_array_new(false, true, sizeof(struct tally_part)), n_names);

	for (uint32_t name = 0; name < n_names; name++)
		g_array_append_val(leaves, name);
	for (uint32_t node = 1; node < n_nodes; node++) {
		uint32_t name = nodes[node].function;
		struct tally_part part = { 0 },
				  *pool = &g_array_index(parts, struct tally_part, name);

		for (int side = 0; side < 2; side++) {
			part.values[side] = tally_profile_stack_value(test->profile, side, node,
								      test->diff->value);
			part.samples[side] =
				tally_profile_stack_value(test->profile, side, node, VALUE_SAMPLES);
		}
		if ((aside && aside[node]) || tally_name_is_loss(&names[name]))
			continue;
		if (part.samples[0] && part.samples[1] &&
		    part.samples[0] + part.samples[1] >= MIN_STACK_SAMPLES) {
			g_array_append_val(parts, part);
			g_array_append_val(leaves, name);
			continue;
		}
		for (int side = 0; side < 2; side++) {
			pool->values[side] += part.values[side];
			pool->samples[side] += part.samples[side];
		}
	}
	return parts;
}

/* Sets the common ratio. Returns for each slot how much of its self, on both sides, moved with it.
 */
static double *find_common_ratio(const struct test *test, const bool *aside)
{
	TallyDiff *diff = test->diff;
	g_autoptr(GArray) leaves = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) list = list_parts(test, aside, leaves);
	struct tally_part *parts = (void *)list->data;
	double usual = tally_diff_base_scale(diff), *together = g_new0(double, diff->n_slots + 1);
	double ratio = tally_common_ratio(parts, list->len, usual) / usual;

	if (!aside || !isnan(ratio))
		diff->common_ratio = ratio;
	for (size_t i = 0; i < list->len; i++) {
		uint32_t slot = slot_of(diff, g_array_index(leaves, uint32_t, i));

		if (!parts[i].is_apart && slot != TALLY_NO_SLOT)
			together[slot] += parts[i].values[0] + parts[i].values[1];
	}
	return together;
}

static struct peers whole_as_peers(const struct test *test)
{
	struct peers peers = { split_of_totals(test) };

	for (int side = 0; side < 2; side++)
		peers.values[side] = tally_profile_kept(test->profile, side, test->diff->value);
	return peers;
}

static void remove_peer(struct peers *peers, const struct test *test, size_t slot)
{
	struct split own = split_of_function(test, slot, MEASURE_SELF);

	for (int side = 0; side < 2; side++) {
		peers->values[side] -=
			tally_diff_change(test->diff, slot)->of[MEASURE_SELF].values[side];
		for (int by = 0; by < 2; by++)
			for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++)
				peers->split.of[by][side][i] -= own.of[by][side][i];
	}
}

static struct peers find_peers(const struct test *test, const double *together)
{
	struct peers whole = whole_as_peers(test), peers = whole;

	for (size_t slot = 0; slot < test->diff->n_slots; slot++) {
		const u128 *values = tally_diff_change(test->diff, slot)->of[MEASURE_SELF].values;

		if (2 * together[slot] < (double)(values[0] + values[1]) &&
		    change_is_testable(tally_diff_change(test->diff, slot), MEASURE_SELF))
			remove_peer(&peers, test, slot);
	}
	for (int side = 0; side < 2; side++)
		if (peers.values[side] < MIN_PEER_SHARE * whole.values[side])
			return whole;
	return peers;
}

/* Clusters that cannot give a variance, as when one holds everything, leave all in doubt. */
static struct tally_variance usable(struct tally_variance variance, double level)
{
	if (!isfinite(variance.value) || !isfinite(variance.degrees_of_freedom))
		return (struct tally_variance){ level * level, 1 };
	return (struct tally_variance){ variance.value, fmax(variance.degrees_of_freedom, 1) };
}

/*
 * The variance that independent samples would give to a function's value over its peers'. A
 * function whose own samples are heavy, because they were thinned, is that much less sure.
 */
static double sampling_variance(const struct test *test, const struct tally_share_change *change,
				const struct peers *peers, double level)
{
	double variance = 0;

	for (int side = 0; side < 2; side++) {
		double usual = test->totals[side] / test->effective_samples[side];
		double own = (double)change->values[side] / fmax(change->samples[side], 1);

		variance += level * (fmax(usual, own) + level * usual) / peers->values[side];
	}
	return variance;
}

/*
 * Samples that a side lacks may all be the function's, or all its peers'. And where more stacks are
 * cut short on one side, the callers that they lost may be this function.
 */
static void set_bias(const struct test *test, struct tally_cost_change *cost,
		     enum tally_measure measure, const struct peers *peers, double level)
{
	const struct tally_diff_input *input = test->input;
	double below[2], above[2];

	for (int side = 0; side < 2; side++) {
		double scale = costs_scale(test, side) * (side ? expected_ratio(test->diff) : 1);

		below[side] = scale * (input->misplaced[side] + level * input->missing[side]);
		above[side] = scale * fmax(input->missing[side], input->misplaced[side]);
	}
	cost->bias[0] = below[0] + above[1];
	cost->bias[1] = above[0] + below[1];
	if (measure == MEASURE_TOTAL)
		cost->bias[peers->cut_excess > 0] += fabs(peers->cut_excess);
}

static void test_function(const struct test *test, size_t slot, enum tally_measure measure,
			  const struct peers *peers)
{
	struct tally_change *change = tally_diff_change(test->diff, slot);
	const struct tally_share_change *share = &change->of[measure];
	struct tally_cost_change *cost = &change->cost[measure];
	struct split parts = split_of_function(test, slot, measure);
	double level = (double)(share->values[0] + share->values[1]) /
		       (peers->values[0] + peers->values[1]);
	double peers_cost = peers->values[SIDE_MAIN] * costs_scale(test, SIDE_MAIN);

	cost->variance = tally_variance_at_least(
		usable(noise_variance(test, &parts, &peers->split, level), level),
		sampling_variance(test, share, peers, level));
	cost->variance.value *= peers_cost * peers_cost;
	set_bias(test, cost, measure, peers, level);
	cost->p = noise_test(cost->variance, cost->excess, cost->bias);
}

static void test_whole(const struct test *test)
{
	struct tally_cost_change *whole = &test->diff->whole;
	struct split totals = split_of_totals(test), exposures = split_of_exposures(test);
	double to_cost = costs_scale(test, SIDE_MAIN) * test->diff->exposures[SIDE_MAIN];
	double level = (whole->costs[0] + whole->costs[1]) / 2 / to_cost, least = 0;

	whole->variance = usable(noise_variance(test, &totals, &exposures, level), level);
	whole->variance.value *= to_cost * to_cost;
	for (int side = 0; side < 2; side++) {
		/* A timer's samples add up far more exactly than independent ones: to within one.
		 */
		least += pow(whole->costs[side] / test->effective_samples[side], 2);
		whole->bias[!side] = test->undrawn[side] * costs_scale(test, side);
	}
	whole->variance.value = fmax(whole->variance.value, least);
	whole->p = noise_test(whole->variance, whole->excess, whole->bias);
}

static void set_costs(const struct test *test)
{
	TallyDiff *diff = test->diff;

	for (int side = 0; side < 2; side++)
		diff->whole.costs[side] = test->totals[side] * costs_scale(test, side);
	diff->whole.excess = diff->whole.costs[SIDE_MAIN] - diff->whole.costs[SIDE_BASE];
	diff->whole.p = NAN;
	for (size_t i = 0; i < diff->changes->len; i++) {
		struct tally_change *change = tally_diff_change(diff, i);

		change->role = ROLE_UNCHANGED;
		change->related = NULL;
		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			struct tally_cost_change *cost = &change->cost[measure];

			for (int side = 0; side < 2; side++)
				cost->costs[side] = (double)change->of[measure].values[side] *
						    costs_scale(test, side);
			cost->excess = cost->costs[SIDE_MAIN] -
				       expected_ratio(diff) * cost->costs[SIDE_BASE];
		}
	}
}

/* Such a frame stands for callers that are unknown, so it is no function. */
static bool marks_cut(const struct tally_change *change)
{
	return g_str_equal(change->name, tally_ending_marker(TALLY_ENDING(MISSING))) ||
	       g_str_equal(change->name, tally_ending_marker(TALLY_ENDING(DEPTH)));
}

static void test_functions(const struct test *test, struct peers *peers)
{
	g_autoptr(GPtrArray) p_values = g_ptr_array_new();
	TallyDiff *diff = test->diff;

	for (size_t slot = 0; slot < diff->n_slots; slot++)
		if (marks_cut(tally_diff_change(diff, slot)))
			peers->cut_excess +=
				tally_diff_change(diff, slot)->cost[MEASURE_TOTAL].excess;
	for (size_t slot = 0; slot < diff->n_slots; slot++) {
		struct tally_change *change = tally_diff_change(diff, slot);

		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			if (!change_is_testable(change, measure) || marks_cut(change))
				continue;
			test_function(test, slot, measure, peers);
			g_ptr_array_add(p_values, &change->cost[measure].p);
		}
	}
	tally_holm_correct((double **)p_values->pdata, p_values->len);
	diff->summary.n_comparisons = p_values->len;
	for (size_t slot = 0; slot < diff->n_slots; slot++) {
		struct tally_change *change = tally_diff_change(diff, slot);

		if (change_is_leaf(change))
			change->cost[MEASURE_TOTAL] = change->cost[MEASURE_SELF];
	}
}

void costs_test(const struct test *test, const bool *aside)
{
	g_autofree double *together = find_common_ratio(test, aside);

	set_costs(test);
	if (!noise_is_measured(&test->diff->summary) || isnan(test->diff->common_ratio))
		return;

	struct peers peers = find_peers(test, together);

	test_whole(test);
	test_functions(test, &peers);
}

bool tally_cost_change_interval(const struct tally_cost_change *change, double interval[2])
{
	double value = change->costs[SIDE_MAIN], base = change->costs[SIDE_BASE];

	if (isnan(change->p) || base <= 0)
		return false;

	double margin = tally_t_margin(change->variance, TALLY_DIFF_LEVEL);
	/* Both sides are uncertain, so the margin is a factor. Their geometric mean sets its size.
	 */
	double factor =
		value > 0 ? exp(fmin(margin / sqrt(value * (value - change->excess)), 20)) : 1;

	interval[0] = fmax(value - change->bias[0], 0) / factor / base;
	interval[1] = ((value > 0 ? value * factor : margin) + change->bias[1]) / base;
	return true;
}
