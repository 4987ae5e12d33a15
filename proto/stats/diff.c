/* Lists the functions of a diff, and runs the steps of its test in order. */
#include <math.h>

#include "proto/stats/test.h"
#include "tally/profile/costs.h"

#define MAX_TESTED 5000

bool tally_basis_parse(const char *text, enum tally_basis *basis, GError **error)
{
	if (!text)
		*basis = BASIS_AUTO;
	else if (g_ascii_strcasecmp(text, "cost") == 0)
		*basis = BASIS_COST;
	else if (g_ascii_strcasecmp(text, "share") == 0)
		*basis = BASIS_SHARE;
	else
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "basis cannot be '%s'\n  use cost or share", text);
	return true;
}

static void fill_side(TallyDiff *diff, const TallyProfile *profile, enum tally_side side)
{
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, side, diff->value);
	g_autofree struct tally_cost *samples = tally_profile_costs(profile, side, VALUE_SAMPLES);

	for (size_t name = 0; name < diff->n_names; name++) {
		struct tally_share_change *of = tally_diff_change(diff, name)->of;

		of[MEASURE_SELF].values[side] = costs[name].self;
		of[MEASURE_TOTAL].values[side] = costs[name].total;
		of[MEASURE_SELF].samples[side] = samples[name].self;
		of[MEASURE_TOTAL].samples[side] = samples[name].total;
	}
}

static u128 samples_of(const struct tally_change *change)
{
	return change->of[MEASURE_TOTAL].samples[0] + change->of[MEASURE_TOTAL].samples[1];
}

static int compare_samples(const void *left, const void *right, void *context)
{
	const struct tally_change *a = left, *b = right;
	const struct tally_name *names = context;

	if (samples_of(a) != samples_of(b))
		return samples_of(a) > samples_of(b) ? -1 : 1;
	return tally_name_compare(&names[a->id], &names[b->id]);
}

void tally_diff_begin(TallyDiff *diff, const TallyProfile *profile, enum tally_value value)
{
	*diff = (TallyDiff){ value, g_array_new(false, true, sizeof(struct tally_change)),
			     .text = g_string_chunk_new(4 * KIB) };

	const struct tally_name *names = tally_profile_names(profile, &diff->n_names);
	size_t kept = 0;

	g_array_set_size(diff->changes, diff->n_names);
	diff->slot_of_name = g_new(uint32_t, diff->n_names);
	for (int side = 0; side < TALLY_SIDES; side++)
		fill_side(diff, profile, side);
	for (size_t name = 0; name < diff->n_names; name++) {
		struct tally_change change = *tally_diff_change(diff, name);
		const u128 *totals = change.of[MEASURE_TOTAL].values;

		diff->slot_of_name[name] = TALLY_NO_SLOT;
		if (names[name].kind == KIND_PROCESS || (!totals[SIDE_MAIN] && !totals[SIDE_BASE]))
			continue;
		change.id = name;
		change.name = g_string_chunk_insert(diff->text, names[name].text);
		change.kind = names[name].kind;
		change.role = ROLE_UNCHANGED;
		*tally_diff_change(diff, kept++) = change;
	}
	g_array_sort_with_data(g_array_set_size(diff->changes, kept), compare_samples,
			       (void *)names);
	for (; diff->n_slots < MIN(kept, MAX_TESTED); diff->n_slots++) {
		const struct tally_change *change = tally_diff_change(diff, diff->n_slots);

		if (samples_of(change) < MIN_SAMPLES)
			break;
		diff->slot_of_name[change->id] = diff->n_slots;
	}
}

void tally_diff_clear(TallyDiff *diff)
{
	g_clear_pointer(&diff->changes, g_array_unref);
	g_clear_pointer(&diff->slot_of_name, g_free);
	g_clear_pointer(&diff->text, g_string_chunk_free);
}

void tally_diff_input_add_facts(struct tally_diff_input *input, enum tally_side side,
				const struct tally_facts *facts, enum tally_value value)
{
	struct tally_doubt doubt = tally_facts_doubt(facts);
	double per_weight = value == VALUE_WEIGHT ? 1
						  : (double)facts->sum[SUM_KEPT] /
							    MAX(facts->sum[SUM_KEPT_WEIGHT], 1);

	input->missing[side] += doubt.unsampled * per_weight;
	input->misplaced[side] += doubt.misplaced * per_weight;
	for (int loss = 0; loss < TALLY_LOSSES; loss++)
		input->missing[side] += tally_loss_value(facts, loss, value);
}

static void measure_side(struct test *test, enum tally_side side)
{
	const TallyProfile *profile = test->profile;
	TallyDiff *diff = test->diff;
	u128 total = tally_profile_total(profile, side, diff->value);
	double drawn = total - tally_profile_kept(profile, side, diff->value);

	test->totals[side] = total;
	test->undrawn[side] = fmax(test->input->missing[side] - drawn, 0);
	test->effective_samples[side] =
		tally_profile_effective_samples(profile, side, diff->value)
			?: (double)tally_profile_total(profile, side, VALUE_SAMPLES);
	for (size_t i = 0; i < diff->changes->len; i++) {
		struct tally_change *change = tally_diff_change(diff, i);

		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			struct tally_share_change *share = &change->of[measure];

			share->shares[side] = (double)share->values[side] / fmax(total, 1);
			share->p = change->cost[measure].p = NAN;
		}
	}
}

bool tally_diff_is_significant(const TallyDiff *diff, const struct tally_change *change)
{
	if (diff->basis == BASIS_COST)
		return change->role == ROLE_CAUSE;
	return tally_is_significant(change->of[MEASURE_SELF].p) ||
	       tally_is_significant(change->of[MEASURE_TOTAL].p);
}

static bool is_undecided(const TallyDiff *diff, const struct tally_change *change)
{
	bool would_pass = false, of_cost = diff->basis == BASIS_COST;

	for (int measure = 0; measure < TALLY_MEASURES; measure++) {
		const struct tally_share_change *share = &change->of[measure];
		const struct tally_cost_change *cost = &change->cost[measure];
		double p = of_cost ? cost->p : share->p;

		if (tally_is_significant(p))
			return false;
		if (isnan(p))
			continue;
		p = of_cost ? tally_t_test(cost->variance, cost->excess)
			    : tally_t_test(share->variance, tally_share_change_size(share));
		would_pass |= tally_is_significant(p * (double)diff->summary.n_comparisons);
	}
	return would_pass;
}

static void describe_costs(TallyDiff *diff, const struct tally_diff_input *input)
{
	const char *unit = diff->value == VALUE_SAMPLES ? "samples" : input->unit ?: "count";

	diff->per = g_string_chunk_insert(diff->text, input->per);
	diff->cost_unit = g_string_chunk_insert(
		diff->text, g_str_equal(unit, TALLY_UNIT_NS) ? "seconds" : unit);
	for (int side = 0; side < TALLY_SIDES; side++)
		diff->exposures[side] = tally_clusters_exposure(input->hosts, side);
}

static void test_costs(const struct test *test, const bool *aside)
{
	costs_test(test, aside);
	moves_find(test);
	causes_find(test);
}

/*
 * A change that is spread over many thin stacks stands out in none of them, and pulls the common
 * ratio along. So once its cause is known, the ratio is estimated again without it.
 */
static void compare_costs(const struct test *test)
{
	test_costs(test, NULL);

	g_autofree bool *aside = causes_mark_stacks(test);

	if (aside)
		test_costs(test, aside);
	causes_sort(test->diff->changes);
}

void tally_diff_test(TallyDiff *diff, const TallyProfile *profile,
		     const struct tally_diff_input *input)
{
	struct test test = { diff, profile, input };

	diff->basis = input->per ? BASIS_COST : BASIS_SHARE;
	for (int side = 0; side < TALLY_SIDES; side++)
		measure_side(&test, side);
	noise_summarize(&test);
	if (noise_is_measured(&diff->summary))
		shares_test(&test);
	if (diff->basis == BASIS_COST) {
		describe_costs(diff, input);
		compare_costs(&test);
	} else {
		shares_sort(diff->changes);
	}
	for (size_t i = 0; i < diff->changes->len; i++) {
		const struct tally_change *change = tally_diff_change(diff, i);

		diff->summary.n_significant += tally_diff_is_significant(diff, change);
		diff->summary.n_undecided += is_undecided(diff, change);
	}
}

double tally_diff_base_scale(const TallyDiff *diff)
{
	return diff->basis == BASIS_COST ? diff->exposures[SIDE_MAIN] / diff->exposures[SIDE_BASE]
					 : 0;
}
