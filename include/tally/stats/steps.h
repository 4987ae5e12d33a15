/*
 * Finds where a function's share of its service stepped up and stayed up. It is pure arithmetic on
 * one series at a time. docs/regressions.md describes the method.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define TALLY_MAX_STEPS 4 /* in one series */
/* Fewer buckets say so little about their noise that even a large step would seldom pass. */
#define TALLY_MIN_STEP_BUCKETS 16

/* What all the functions of one service share. The arrays have one value for each bucket. */
struct tally_step_frame {
	size_t n_buckets;
	const double *weights, *samples; /* of the whole service */
	size_t period;			 /* buckets in a day; 0 where a bucket is a day or more */
	size_t hold;			 /* for how many buckets a level must last; at least 4 */
	double n_series;		 /* how many the whole scan tests */
};

struct tally_step {
	size_t at;	      /* the first bucket that is mostly at the new level */
	size_t from, to;      /* the buckets around it that were compared */
	double before, after; /* shares of the service, without their daily cycle */
	double noise;	      /* the standard deviation of one bucket's share */
	double p;	      /* corrected for all the series and times that were tried */
};

typedef struct TallyStepFinder TallyStepFinder;

/* Borrows the frame's arrays. */
TallyStepFinder *tally_step_finder_new(const struct tally_step_frame *frame);
void tally_step_finder_free(TallyStepFinder *finder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyStepFinder, tally_step_finder_free)

/* Whether the service has data in enough buckets to show a step, and to show its daily cycle. */
bool tally_step_finder_has_enough(const TallyStepFinder *finder);
bool tally_step_finder_knows_cycle(const TallyStepFinder *finder);

/* `weights` has the function's for each bucket. Returns how many steps it put in `steps`. */
size_t tally_steps_find(TallyStepFinder *finder, const float *weights,
			struct tally_step steps[TALLY_MAX_STEPS]);
/* What the daily cycle adds to the share in one bucket, for the series that was last searched. */
double tally_steps_cycle(const TallyStepFinder *finder, size_t bucket);

/*
 * Where a series goes from 0 to 1, in buckets from its start. A bucket that is at 0.25 puts it
 * three quarters of the way through. NaN values are skipped.
 */
double tally_step_locate(const double *progress, size_t n);
