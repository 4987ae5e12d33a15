/* The test of shares, which also serves profiles that have no duration. */
#include <math.h>

#include "proto/stats/test.h"

/* The variance that independent samples would give. The real one is never less. */
static double sampling_variance(const struct tally_share_change *change, const double *samples)
{
	double pooled = (change->shares[0] * samples[0] + change->shares[1] * samples[1]) /
			(samples[0] + samples[1]);

	return pooled * (1 - pooled) * (1 / samples[0] + 1 / samples[1]);
}

/*
 * A full ring loses the samples of whatever filled it. So a share may be as it would be if none of
 * its side's missing samples were the function's, or all of them, or anything between.
 */
static void set_bias(struct tally_share_change *change, const struct test *test)
{
	const struct tally_diff_input *input = test->input;
	double below[2], above[2];

	for (int side = 0; side < 2; side++) {
		double value = change->values[side], share = change->shares[side];
		double most = fmax(test->totals[side] + test->undrawn[side], 1);
		double more = fmax(input->missing[side], input->misplaced[side]);

		below[side] = share - fmax(value - input->misplaced[side], 0) / most;
		above[side] = fmin((value + more) / most, 1) - share;
	}
	change->bias[0] = below[0] + above[1];
	change->bias[1] = above[0] + below[1];
}

static void test_share(const struct test *test, size_t slot, enum tally_measure measure,
		       const struct split *totals)
{
	struct tally_share_change *change = &tally_diff_change(test->diff, slot)->of[measure];
	struct split parts = split_of_function(test, slot, measure);

	change->variance =
		noise_variance(test, &parts, totals, (change->shares[0] + change->shares[1]) / 2);
	change->variance.value =
		fmax(change->variance.value, sampling_variance(change, test->effective_samples));
	set_bias(change, test);
	change->p = noise_test(change->variance, tally_share_change_size(change), change->bias);
}

bool tally_share_change_interval(const struct tally_share_change *change, double interval[2])
{
	double size = tally_share_change_size(change), margin;

	if (isnan(change->p))
		return false;
	margin = tally_t_margin(change->variance, TALLY_DIFF_LEVEL);
	interval[0] = fmax(size - change->bias[0] - margin, -1);
	interval[1] = fmin(size + change->bias[1] + margin, 1);
	return true;
}

void shares_test(const struct test *test)
{
	g_autoptr(GPtrArray) p_values = g_ptr_array_new();
	struct split totals = split_of_totals(test);
	TallyDiff *diff = test->diff;

	for (size_t slot = 0; slot < diff->n_slots; slot++) {
		struct tally_change *change = tally_diff_change(diff, slot);

		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			if (!change_is_testable(change, measure))
				continue;
			test_share(test, slot, measure, &totals);
			g_ptr_array_add(p_values, &change->of[measure].p);
		}
	}
	tally_holm_correct((double **)p_values->pdata, p_values->len);
	diff->summary.n_comparisons = p_values->len;
	for (size_t slot = 0; slot < diff->n_slots; slot++) {
		struct tally_change *change = tally_diff_change(diff, slot);

		if (change_is_leaf(change))
			change->of[MEASURE_TOTAL] = change->of[MEASURE_SELF];
	}
}

/*
 * Significant changes of self come first, since those of totals follow from them. Within each,
 * growth comes before decline.
 */
static int rank_of(const struct tally_change *change, double *size)
{
	for (int measure = 0; measure < TALLY_MEASURES; measure++) {
		double signed_size = tally_share_change_size(&change->of[measure]);

		*size = fabs(signed_size);
		if (tally_is_significant(change->of[measure].p))
			return 2 * measure + (signed_size < 0);
	}
	*size = fabs(tally_share_change_size(&change->of[MEASURE_SELF]));
	return 2 * TALLY_MEASURES;
}

static int compare_changes(const void *left, const void *right)
{
	const struct tally_change *a = left, *b = right;
	double a_self = tally_share_change_size(&a->of[MEASURE_SELF]), a_size;
	double b_self = tally_share_change_size(&b->of[MEASURE_SELF]), b_size;
	int order = rank_of(a, &a_size) - rank_of(b, &b_size);

	if (order)
		return order;
	/* Compared as floats, so that a rise and a fall that mirror each other tie. */
	if ((float)a_size != (float)b_size)
		return a_size > b_size ? -1 : 1;
	return (a_self < b_self) - (a_self > b_self);
}

void shares_sort(GArray *changes)
{
	/* GLib's sort is stable. */
	g_array_sort(changes, compare_changes);
}
