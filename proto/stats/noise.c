/* How much a figure of a diff varies by chance: between hosts and over time, or between runs. */
#include <math.h>

#include "proto/stats/test.h"

/* An assumed spread is not an estimate from a few clusters, so it is held against a near-normal t.
 */
#define ASSUMED_DEGREES_OF_FREEDOM 30

enum { BY_HOSTS, BY_TIME };

void tally_clusters_add(TallyClusters *clusters, enum tally_side side, size_t cluster,
			const struct tally_cost *costs, size_t n_slots)
{
	double **sums = &clusters->costs[side][cluster];

	if (!*sums)
		*sums = g_new0(double, (n_slots + 1) * TALLY_MEASURES);
	for (size_t i = 0; i < n_slots; i++) {
		(*sums)[i * TALLY_MEASURES + MEASURE_SELF] += costs[i].self;
		(*sums)[i * TALLY_MEASURES + MEASURE_TOTAL] += costs[i].total;
	}
}

double tally_clusters_exposure(const TallyClusters *clusters, enum tally_side side)
{
	double sum = 0;

	for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++)
		sum += clusters->exposures[side][i];
	return sum;
}

void tally_clusters_clear(TallyClusters *clusters)
{
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++)
			g_clear_pointer(&clusters->costs[side][i], g_free);
}

static bool has_enough_clusters(const TallyClusters *clusters, int side)
{
	/* Rounded, so that clusters of not quite equal weight still count whole. */
	return tally_effective_clusters(clusters->totals[side], TALLY_MAX_CLUSTERS) + 0.5 >=
	       MIN_CLUSTERS;
}

void noise_summarize(const struct test *test)
{
	const struct tally_diff_input *input = test->input;
	struct tally_diff_summary *summary = &test->diff->summary;

	for (int side = 0; side < 2; side++) {
		summary->has_samples[side] = test->effective_samples[side] > 0;
		summary->n_hosts[side] =
			input->by_runs ? input->n_hosts[side] : input->hosts->counts[side];
		summary->n_runs[side] = input->by_runs ? input->hosts->counts[side] : 0;
		summary->n_buckets[side] = input->times->counts[side];
	}
	if (!input->hosts->counts[0] || !input->hosts->counts[1])
		return;
	summary->by_runs = input->by_runs;
	if (input->by_runs)
		return;
	/* A canary can be judged by how the fleet's hosts vary, but one time not by another's. */
	summary->by_hosts =
		has_enough_clusters(input->hosts, 0) || has_enough_clusters(input->hosts, 1);
	summary->by_time =
		has_enough_clusters(input->times, 0) && has_enough_clusters(input->times, 1);
}

bool noise_is_measured(const struct tally_diff_summary *summary)
{
	return summary->by_hosts || summary->by_time || summary->by_runs;
}

struct split split_of_function(const struct test *test, size_t slot, enum tally_measure measure)
{
	const TallyClusters *both[] = { test->input->hosts, test->input->times };
	struct split split;

	for (int by = 0; by < 2; by++) {
		for (int side = 0; side < 2; side++) {
			for (size_t i = 0; i < TALLY_MAX_CLUSTERS; i++) {
				const double *costs = both[by]->costs[side][i];

				split.of[by][side][i] =
					costs ? costs[slot * TALLY_MEASURES + measure] : 0;
			}
		}
	}
	return split;
}

struct split split_of_totals(const struct test *test)
{
	struct split split;

	memcpy(split.of[BY_HOSTS], test->input->hosts->totals, sizeof(split.of[0]));
	memcpy(split.of[BY_TIME], test->input->times->totals, sizeof(split.of[0]));
	return split;
}

struct split split_of_exposures(const struct test *test)
{
	struct split split;

	memcpy(split.of[BY_HOSTS], test->input->hosts->exposures, sizeof(split.of[0]));
	memcpy(split.of[BY_TIME], test->input->times->exposures, sizeof(split.of[0]));
	return split;
}

static struct tally_cluster_weights weights_of(const struct split *parts,
					       const struct split *wholes, int by)
{
	return (struct tally_cluster_weights){ { parts->of[by][0], parts->of[by][1] },
					       { wholes->of[by][0], wholes->of[by][1] },
					       TALLY_MAX_CLUSTERS };
}

static struct tally_variance between_clusters(const TallyClusters *clusters,
					      struct tally_cluster_weights weights)
{
	bool base_has_enough = has_enough_clusters(clusters, 1);

	if (base_has_enough && has_enough_clusters(clusters, 0))
		return tally_variance_paired(&weights);
	return tally_variance_borrowed(&weights, base_has_enough);
}

static struct tally_variance between_runs(const size_t n_runs[2],
					  struct tally_cluster_weights weights, double level)
{
	struct tally_variance sum = { 0 };

	for (int side = 0; side < 2; side++) {
		struct tally_variance own = tally_variance_of_side(&weights, side);
		double assumed = pow(ASSUMED_RUN_SPREAD * level, 2) / (double)n_runs[side];

		if (n_runs[side] < MIN_RUNS)
			own = (struct tally_variance){ fmax(own.value, assumed),
						       ASSUMED_DEGREES_OF_FREEDOM };
		sum = tally_variance_add(sum, own);
	}
	return sum;
}

struct tally_variance noise_variance(const struct test *test, const struct split *parts,
				     const struct split *wholes, double level)
{
	const struct tally_diff_summary *summary = &test->diff->summary;
	struct tally_variance hosts = { 0 }, times = { 0 };

	if (summary->by_runs)
		return between_runs(summary->n_runs, weights_of(parts, wholes, BY_HOSTS), level);
	if (summary->by_hosts)
		hosts = between_clusters(test->input->hosts, weights_of(parts, wholes, BY_HOSTS));
	if (summary->by_time)
		times = between_clusters(test->input->times, weights_of(parts, wholes, BY_TIME));
	return tally_variance_add(hosts, times);
}

double noise_test(struct tally_variance variance, double change, const double bias[2])
{
	return tally_t_test(variance, fmax(fabs(change) - bias[change < 0], 0));
}
