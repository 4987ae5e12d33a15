/* The series that is being searched for steps. */
#pragma once

#include "tally/stats/steps.h"

#define MAD_TO_DEVIATION 1.4826

struct TallyStepFinder {
	struct tally_step_frame frame;
	size_t n; /* of the buckets that have enough samples. The next arrays hold only those */
	size_t *buckets;    /* the index of each in the frame */
	double *per_sample; /* the share that one sample is */
	double *shares, *sums, *scratch;
	bool *tried;
	size_t window;		 /* how many are compared on each side of a step */
	size_t n_days;		 /* whole ones; 0 if too few to learn the cycle from */
	double *cycle, *by_time; /* for each bucket of a day; for each bucket of those days */
};

/* Reorders the values. 0 if there are none. */
double finder_median(double *values, size_t n);
double finder_median_between(const TallyStepFinder *finder, size_t from, size_t to);

/* Does nothing if there are too few days to learn the cycle from. */
void finder_remove_cycle(const TallyStepFinder *finder);
/* Pulls each share to near its neighbours' median, which flattens a spike and keeps a step. */
void finder_clip_spikes(const TallyStepFinder *finder);
/* Call it after any change to the shares, and before the next function. */
void finder_sum_shares(const TallyStepFinder *finder);

static inline double finder_mean_between(const TallyStepFinder *finder, size_t from, size_t to)
{
	return (finder->sums[to] - finder->sums[from]) / (double)(to - from);
}
