#include "tally/stats/diff.h"

#include <math.h>
#include <string.h>

/* With fewer on both sides together no change could pass, and each test weakens the others. */
#define MIN_SAMPLES 10
#define MAX_TESTED 5000
/* Fewer clusters than this say too little about how much clusters vary. */
#define MIN_CLUSTERS 4

void tally_clusters_clear(TallyClusters *clusters)
{
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++)
			g_clear_pointer(&clusters->costs[side][i], g_free);
}

size_t tally_diff_count_testable(const GArray *changes)
{
	const struct tally_change *all = (const struct tally_change *)changes->data;
	size_t n = 0;

	while (n < MIN(changes->len, MAX_TESTED) && all[n].of[MEASURE_TOTAL].samples >= MIN_SAMPLES)
		n++;
	return n;
}

static bool has_enough_clusters(const TallyClusters *clusters, int side)
{
	/* Rounded, so that clusters of not quite equal weight still count whole. */
	return tally_effective_clusters(clusters->totals[side], TALLY_MAX_CLUSTERS) + 0.5 >=
	       MIN_CLUSTERS;
}

static struct tally_variance cluster_variance(const TallyClusters *clusters, size_t index,
					      enum tally_measure measure)
{
	double parts[2][TALLY_MAX_CLUSTERS] = { 0 };
	struct tally_cluster_weights weights = { { parts[0], parts[1] },
						 { clusters->totals[0], clusters->totals[1] },
						 TALLY_MAX_CLUSTERS };
	bool base_has_enough = has_enough_clusters(clusters, 1);

	for (int side = 0; side < 2; side++) {
		for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++) {
			const double *costs = clusters->costs[side][i];

			parts[side][i] = costs ? costs[index * TALLY_MEASURES + measure] : 0;
		}
	}
	if (base_has_enough && has_enough_clusters(clusters, 0))
		return tally_variance_paired(&weights);
	return tally_variance_borrowed(&weights, base_has_enough);
}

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
static void set_bias(struct tally_share_change *change, const struct tally_diff_input *input)
{
	double below[2], above[2];

	for (int side = 0; side < 2; side++) {
		double value = change->values[side], share = change->shares[side];
		double most = fmax((double)input->totals[side] + input->undrawn[side], 1);
		double more = fmax(input->missing[side], input->misplaced[side]);

		below[side] = share - fmax(value - input->misplaced[side], 0) / most;
		above[side] = fmin((value + more) / most, 1) - share;
	}
	change->bias[0] = below[0] + above[1];
	change->bias[1] = above[0] + below[1];
}

static void test_share(struct tally_share_change *change, size_t index, enum tally_measure measure,
		       const struct tally_diff_input *input,
		       const struct tally_diff_summary *summary)
{
	struct tally_variance hosts = { 0 }, times = { 0 };

	if (summary->by_hosts)
		hosts = cluster_variance(input->hosts, index, measure);
	if (summary->by_time)
		times = cluster_variance(input->times, index, measure);
	change->variance = tally_variance_add(hosts, times);
	change->variance.value =
		fmax(change->variance.value, sampling_variance(change, input->effective_samples));
	set_bias(change, input);

	double size = tally_share_change_size(change);

	change->p = tally_t_test(change->variance, fmax(fabs(size) - change->bias[size < 0], 0));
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

/* A leaf's total is its self, so one test serves both. */
static bool is_leaf(const struct tally_change *change)
{
	return memcmp(change->of[MEASURE_SELF].values, change->of[MEASURE_TOTAL].values,
		      sizeof(change->of[MEASURE_SELF].values)) == 0;
}

static bool is_undecided(const struct tally_change *change, size_t n_comparisons)
{
	for (int measure = 0; measure < TALLY_MEASURES; measure++) {
		const struct tally_share_change *share = &change->of[measure];
		double size = fabs(tally_share_change_size(share));

		if (!isnan(share->p) &&
		    tally_t_test(share->variance, size) * (double)n_comparisons < TALLY_DIFF_LEVEL)
			return !tally_change_is_significant(change);
	}
	return false;
}

static void test_changes(struct tally_change *changes, size_t n_tested,
			 const struct tally_diff_input *input, struct tally_diff_summary *summary)
{
	g_autoptr(GPtrArray) p_values = g_ptr_array_new();

	for (size_t i = 0; i < n_tested; i++) {
		int n_measures = is_leaf(&changes[i]) ? 1 : TALLY_MEASURES;

		for (int measure = 0; measure < n_measures && !changes[i].skip_test; measure++) {
			struct tally_share_change *change = &changes[i].of[measure];

			if (change->samples < MIN_SAMPLES)
				continue;
			test_share(change, i, measure, input, summary);
			g_ptr_array_add(p_values, &change->p);
		}
	}
	tally_holm_correct((double **)p_values->pdata, p_values->len);
	summary->n_comparisons = p_values->len;
	for (size_t i = 0; i < n_tested; i++) {
		if (is_leaf(&changes[i]))
			changes[i].of[MEASURE_TOTAL] = changes[i].of[MEASURE_SELF];
		summary->n_significant += tally_change_is_significant(&changes[i]);
		summary->n_undecided += is_undecided(&changes[i], summary->n_comparisons);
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
		if (tally_share_change_is_significant(&change->of[measure]))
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

static struct tally_diff_summary summarize(const struct tally_diff_input *input)
{
	struct tally_diff_summary summary = { 0 };

	for (int side = 0; side < 2; side++) {
		summary.has_samples[side] = input->effective_samples[side] > 0;
		summary.n_hosts[side] = input->hosts->counts[side];
		summary.n_buckets[side] = input->times->counts[side];
	}
	/* A canary can be judged by how the fleet's hosts vary, but one time not by another's. */
	summary.by_hosts =
		summary.n_hosts[0] && summary.n_hosts[1] &&
		(has_enough_clusters(input->hosts, 0) || has_enough_clusters(input->hosts, 1));
	summary.by_time =
		has_enough_clusters(input->times, 0) && has_enough_clusters(input->times, 1);
	return summary;
}

struct tally_diff_summary tally_diff_test(GArray *changes, const struct tally_diff_input *input)
{
	struct tally_change *all = (struct tally_change *)changes->data;
	struct tally_diff_summary summary = summarize(input);

	for (size_t i = 0; i < changes->len; i++) {
		for (int measure = 0; measure < TALLY_MEASURES; measure++) {
			struct tally_share_change *change = &all[i].of[measure];

			for (int side = 0; side < 2; side++)
				change->shares[side] =
					(double)change->values[side] / fmax(input->totals[side], 1);
			change->p = NAN;
		}
	}
	if (summary.by_hosts || summary.by_time)
		test_changes(all, tally_diff_count_testable(changes), input, &summary);
	/* GLib's sort is stable. */
	g_array_sort(changes, compare_changes);
	return summary;
}

char *tally_diff_summary_message(const struct tally_diff_summary *summary)
{
	const char *basis = "the variation between hosts and over time";
	g_autofree char *undecided = NULL;

	if (!summary->has_samples[0] || !summary->has_samples[1])
		return g_strdup_printf("the %s has no samples, so there is nothing to compare",
				       summary->has_samples[0] ? "base" : "selection");
	if (!summary->by_hosts && !summary->by_time)
		return g_strdup_printf(
			"too few hosts and time buckets to tell a change from noise: it takes %d "
			"hosts on one side, or %d buckets on both; widen the ranges or the match",
			MIN_CLUSTERS, MIN_CLUSTERS);
	if (!summary->by_hosts)
		basis = "the variation over time alone: too few hosts to speak for any but these";
	if (!summary->by_time)
		basis = "the variation between hosts alone: too few time buckets to speak for any "
			"other time";
	if (summary->n_undecided)
		undecided =
			g_strdup_printf("; %zu more moved by what missing samples could explain, "
					"so leave out the hosts that lost them",
					summary->n_undecided);
	return g_strdup_printf("%zu function%s changed by more than noise in %zu comparisons, "
			       "judged by %s%s",
			       summary->n_significant, summary->n_significant == 1 ? "" : "s",
			       summary->n_comparisons, basis, undecided ? undecided : "");
}
