/* Tests the rises of a series whose daily cycle and spikes have been taken out. */
#include <math.h>

#include "proto/stats/step_finder.h"
#include "tally/stats/variance.h"

/* A scan of a fleet in which nothing changed should report something once in 100 times. */
#define LEVEL 0.01
/* Smaller steps are not worth anyone's time, however sure they are. */
#define LEAST_SHARE 0.002
#define LEAST_GROWTH 0.01
#define ABRUPT_BUCKETS 3
#define WILD_BLOCK 9 /* times the variance beside the step */
#define JUMP_DEVIATIONS 5
#define WANDERING_CORRELATION 0.6 /* from which a jump must reach all those deviations */
#define MAX_CORRELATION 0.95
#define MIN_DEGREES_OF_FREEDOM 3

/* Its positions count only the buckets that have enough samples, until it is reported. */
static struct tally_step step_at(const TallyStepFinder *finder, size_t at)
{
	struct tally_step step = { at, at - MIN(at, finder->window),
				   MIN(at + finder->window, finder->n) };

	step.before = finder_mean_between(finder, step.from, at);
	step.after = finder_mean_between(finder, at, step.to);
	return step;
}

/* A function's share rises by less than its cost did, since the whole has grown too. */
static bool is_large(const struct tally_step *step, double leeway)
{
	double rise = step->after - step->before;

	return rise > 0 &&
	       rise >= leeway * (1 - step->before) * MAX(LEAST_SHARE, LEAST_GROWTH * step->before);
}

/* The clearest rise that has not been tried. False if there is none. */
static bool find_rise(const TallyStepFinder *finder, double leeway, struct tally_step *best)
{
	double best_score = 0;

	for (size_t at = finder->frame.hold; at + finder->frame.hold <= finder->n; at++) {
		struct tally_step step = step_at(finder, at);
		double rise = step.after - step.before;

		if (finder->tried[at] || !is_large(&step, leeway))
			continue;

		double score = rise * rise * (double)((at - step.from) * (step.to - at)) /
			       (double)(step.to - step.from);

		if (score > best_score) {
			best_score = score;
			*best = step;
		}
	}
	return best_score > 0;
}

/* How the shares scatter around the means of some blocks of buckets. */
struct scatter {
	double squares, products; /* of each residual with itself, and with the one before */
	double n, n_blocks;
};

static struct scatter scatter_between(const TallyStepFinder *finder, size_t from, size_t to)
{
	struct scatter scatter = { .n = (double)(to - from), .n_blocks = 1 };
	double mean = finder_mean_between(finder, from, to), previous = 0;

	for (size_t i = from; i < to; i++) {
		double residual = finder->shares[i] - mean;

		scatter.squares += residual * residual;
		scatter.products += residual * previous;
		previous = residual;
	}
	return scatter;
}

static void scatter_add(struct scatter *sum, struct scatter more)
{
	*sum = (struct scatter){ sum->squares + more.squares, sum->products + more.products,
				 sum->n + more.n, sum->n_blocks + more.n_blocks };
}

static double scatter_variance(const struct scatter *scatter)
{
	return scatter->squares / (scatter->n - scatter->n_blocks);
}

/* The rest of the series shows the noise better, but for blocks that hold other steps or long
 * spikes. */
static void add_blocks(const TallyStepFinder *finder, size_t from, size_t to, double most,
		       struct scatter *sum)
{
	size_t n_blocks = (to - from + finder->window / 2) / finder->window;

	for (size_t i = 0; i < n_blocks; i++) {
		struct scatter block = scatter_between(finder, from + (to - from) * i / n_blocks,
						       from + (to - from) * (i + 1) / n_blocks);

		if (scatter_variance(&block) <= most)
			scatter_add(sum, block);
	}
}

/* The two buckets at the step may hold some of each level, and are left out. */
static struct scatter scatter_around(const TallyStepFinder *finder, const struct tally_step *step)
{
	struct scatter sum = scatter_between(finder, step->from, step->at - 1);

	scatter_add(&sum, scatter_between(finder, step->at + 1, step->to));

	double most = WILD_BLOCK * scatter_variance(&sum);

	add_blocks(finder, 0, step->from, most, &sum);
	add_blocks(finder, step->to, finder->n, most, &sum);
	return sum;
}

/*
 * The correlation of neighbouring buckets. Taking out each block's mean hides some of it, which is
 * added back. So is its standard error, since too low a guess makes false reports.
 */
static double correlation_of(const struct scatter *scatter)
{
	double seen = scatter->squares > 0 ? scatter->products / scatter->squares : 0;
	double hidden = scatter->n_blocks * (1 + 4 * fmax(seen, 0)) / scatter->n;

	return CLAMP(seen + hidden + sqrt((1 - seen * seen) / scatter->n), 0, MAX_CORRELATION);
}

static void test_step(const TallyStepFinder *finder, struct tally_step *step)
{
	struct scatter scatter = scatter_around(finder, step);
	double correlation = correlation_of(&scatter), squared = correlation * correlation;
	double pooled = fabs(step->before + step->after) / 2, rise = step->after - step->before,
	       sampling = 0;
	double n_tries = finder->frame.n_series *
			 fmax((double)finder->n / (double)finder->frame.hold - 1, 1);
	/* Buckets that resemble their neighbours are worth fewer independent ones. */
	struct tally_variance variance = {
		scatter_variance(&scatter) * (1 + correlation) / (1 - correlation),
		fmax((scatter.n - scatter.n_blocks) * (1 - squared) / (1 + squared),
		     MIN_DEGREES_OF_FREEDOM)
	};

	for (size_t i = step->from; i < step->to; i++)
		sampling += pooled * fmax(1 - pooled, 0) * finder->per_sample[i] /
			    (double)(step->to - step->from);
	variance = tally_variance_at_least(variance, sampling);
	variance.value *= 1 / (double)(step->at - step->from) + 1 / (double)(step->to - step->at);
	step->noise = sqrt(fmax(scatter_variance(&scatter), sampling));
	/* Most rises are plainly noise, and the exact test is slow. */
	step->p = rise * rise < 9 * variance.value
			  ? 1
			  : fmin(tally_t_test(variance, rise) * n_tries, 1);
}

/* The rise over the few buckets around `at`. */
static double jump_at(const TallyStepFinder *finder, size_t at)
{
	size_t early = at - 1, late = at + 1;

	return finder_mean_between(finder, late, MIN(late + ABRUPT_BUCKETS, finder->n)) -
	       finder_mean_between(finder, early - MIN(early, ABRUPT_BUCKETS), early);
}

/*
 * A slow climb is growth or a cycle, and no step. A series that wanders can drift further than its
 * correlation suggests, so there the jump must also stand out from the series' other jumps.
 */
static bool is_abrupt(const TallyStepFinder *finder, const struct tally_step *step)
{
	struct scatter scatter = scatter_around(finder, step);
	double wandering = fmin(correlation_of(&scatter) / WANDERING_CORRELATION, 1);
	double jump = jump_at(finder, step->at);
	size_t n = 0;

	if (jump < (step->after - step->before) / 2)
		return false;
	for (size_t at = 2; at + 2 <= finder->n; at++)
		finder->scratch[n++] = fabs(jump_at(finder, at));
	return jump >=
	       wandering * JUMP_DEVIATIONS * MAD_TO_DEVIATION * finder_median(finder->scratch, n);
}

/* It must still be up at the end, and not be the end of a dip. */
static bool lasts(const TallyStepFinder *finder, const struct tally_step *step)
{
	double halfway = (step->before + step->after) / 2;
	size_t n = finder->n, hold = finder->frame.hold;

	return finder_median_between(finder, 0, step->at) < halfway &&
	       finder_median_between(finder, step->at, n) > halfway &&
	       finder_median_between(finder, n - hold, n) + step->noise / sqrt((double)hold) >
		       halfway;
}

/* Quick, and so it spares most series the rest. */
static bool may_have_step(const TallyStepFinder *finder)
{
	struct tally_step step;

	finder_sum_shares(finder);
	return find_rise(finder, 0.5, &step);
}

size_t tally_steps_find(TallyStepFinder *finder, const float *weights,
			struct tally_step steps[TALLY_MAX_STEPS])
{
	size_t n_steps = 0;
	struct tally_step step = { 0 };

	if (!tally_step_finder_has_enough(finder))
		return 0;
	for (size_t i = 0; i < finder->n; i++) {
		finder->shares[i] =
			weights[finder->buckets[i]] / finder->frame.weights[finder->buckets[i]];
		finder->tried[i] = false;
	}
	if (!may_have_step(finder))
		return 0;
	finder_remove_cycle(finder);
	finder_clip_spikes(finder);
	finder_sum_shares(finder);
	for (int n_tried = 0; n_tried < TALLY_MAX_STEPS && find_rise(finder, 1, &step); n_tried++) {
		for (size_t i = step.from + 1; i < step.to; i++)
			finder->tried[i] = true;
		test_step(finder, &step);
		if (step.p >= LEVEL || !is_abrupt(finder, &step) || !lasts(finder, &step))
			continue;
		step.at = finder->buckets[step.at];
		step.from = finder->buckets[step.from];
		step.to = finder->buckets[step.to - 1] + 1;
		steps[n_steps++] = step;
	}
	return n_steps;
}

double tally_step_locate(const double *progress, size_t n)
{
	double best = INFINITY, position = (double)n / 2;

	for (size_t mixed = 0; mixed < n; mixed++) {
		double part = CLAMP(progress[mixed], 0, 1), squares = 0;

		for (size_t i = 0; i < n; i++)
			if (!isnan(progress[i]))
				squares += pow(progress[i] - (i == mixed ? part : i > mixed), 2);
		if (!isnan(part) && squares < best) {
			best = squares;
			position = (double)mixed + 1 - part;
		}
	}
	return position;
}
