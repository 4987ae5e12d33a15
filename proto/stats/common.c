#include "tally/stats/common.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

/* A part with fewer samples on both sides together has no vote. */
#define MIN_VOTING_SAMPLES 20
/* In the count of parts, one with more samples than this has no more say. */
#define FULL_VOTE_SAMPLES 100
/* Any ratio that is this near to the middle of the votes has a claim to be the median. */
#define NEAR_MIDDLE 0.05
/* A part is apart if it is this many standard deviations from the ratio. */
#define APART_DEVIATIONS 3
#define MAD_TO_DEVIATION 1.4826
#define REFINEMENTS 2

enum ballot { BY_COUNT, BY_COST, BALLOTS };

struct vote {
	double value;
	double weights[BALLOTS];
};

static int compare_votes(const void *left, const void *right)
{
	const struct vote *a = left, *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

/* The votes must be in order, and there must be one. */
static double quantile(const struct vote *votes, size_t n, enum ballot ballot, double fraction)
{
	double left = 0;

	for (size_t i = 0; i < n; i++)
		left += votes[i].weights[ballot] * fraction;
	for (size_t i = 0; i + 1 < n; i++) {
		left -= votes[i].weights[ballot];
		if (left <= 0)
			return votes[i].value;
	}
	return votes[n - 1].value;
}

/*
 * The median by count is misled by a change in many small parts, and the median by cost by a change
 * in one large part. A change is common to all only as far as both show it.
 */
static double median_near(const struct vote *votes, size_t n, double usual)
{
	double best = INFINITY;

	for (int ballot = 0; ballot < BALLOTS; ballot++) {
		for (int end = -1; end <= 1; end += 2) {
			double value = quantile(votes, n, ballot, 0.5 + end * NEAR_MIDDLE);

			if (fabs(value - usual) < fabs(best - usual))
				best = value;
		}
	}
	return best;
}

/* How far the parts lie from the median on its calmer side, which real changes reach least. */
static double spread_around(const struct vote *votes, size_t n, double median)
{
	double below = median - quantile(votes, n, BY_COUNT, 0.25);
	double above = quantile(votes, n, BY_COUNT, 0.75) - median;

	return MAD_TO_DEVIATION * fmax(fmin(below, above), 0);
}

static bool is_apart(const struct tally_part *part, double ratio, double spread)
{
	double expected = ratio * part->values[1], variance = 0;
	double mean = (part->values[0] + expected) / 2;

	for (int side = 0; side < 2; side++) {
		double value = side ? expected : part->values[0];

		variance += part->samples[side] > 0 ? value * value / part->samples[side] : 0;
	}
	return fabs(part->values[0] - expected) >
	       APART_DEVIATIONS * fmax(sqrt(variance), spread * mean);
}

static double pooled_ratio(const struct tally_part *parts, size_t n_parts)
{
	double sums[2] = { 0 };

	for (size_t i = 0; i < n_parts; i++)
		for (int side = 0; side < 2 && !parts[i].is_apart; side++)
			sums[side] += parts[i].values[side];
	return sums[0] > 0 && sums[1] > 0 ? sums[0] / sums[1] : NAN;
}

double tally_common_ratio(struct tally_part *parts, size_t n_parts, double usual)
{
	g_autofree struct vote *votes = g_new(struct vote, n_parts + 1);
	size_t n_votes = 0;

	for (size_t i = 0; i < n_parts; i++) {
		const double *values = parts[i].values;
		double samples = parts[i].samples[0] + parts[i].samples[1];

		parts[i].is_apart = false;
		if (samples >= MIN_VOTING_SAMPLES && values[0] > 0 && values[1] > 0)
			votes[n_votes++] = (struct vote){ log(values[0] / values[1]),
							  { fmin(samples, FULL_VOTE_SAMPLES),
							    sqrt(values[0] * values[1]) } };
	}
	if (!n_votes)
		return isnan(pooled_ratio(parts, n_parts)) ? NAN : usual;
	qsort(votes, n_votes, sizeof(*votes), compare_votes);

	double median = median_near(votes, n_votes, log(usual)), ratio = exp(median);
	double spread = spread_around(votes, n_votes, median);

	/* A sum is steadier than a median, so the median only chooses what is summed. */
	for (int round = 0; round < REFINEMENTS; round++) {
		for (size_t i = 0; i < n_parts; i++)
			parts[i].is_apart = is_apart(&parts[i], ratio, spread);

		double pooled = pooled_ratio(parts, n_parts);

		ratio = isnan(pooled) ? ratio : pooled;
	}
	return ratio;
}
