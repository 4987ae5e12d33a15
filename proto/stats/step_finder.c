/* Makes a series fit to be searched for steps. */
#include "proto/stats/step_finder.h"

#include <math.h>
#include <string.h>

/* A bucket with less than this share of the usual samples says too little. */
#define LEAST_BUCKET 0.02
/* A daily cycle is the median over the days, which a step or a spike in one of three cannot move.
 */
#define MIN_DAYS 3
#define SPIKE_WIDTH 5
#define SPIKE_DEVIATIONS 3

/* Selecting, by Hoare's method, is several times quicker than sorting. */
double finder_median(double *values, size_t n)
{
	ptrdiff_t low = 0, high = (ptrdiff_t)n - 1, middle = high / 2;
	double next = INFINITY;

	while (low < high) {
		double pivot = values[middle];
		ptrdiff_t i = low, j = high;

		while (i <= j) {
			while (values[i] < pivot)
				i++;
			while (values[j] > pivot)
				j--;
			if (i <= j) {
				double swapped = values[i];

				values[i++] = values[j];
				values[j--] = swapped;
			}
		}
		low = j < middle ? i : low;
		high = middle < i ? j : high;
	}
	for (size_t i = middle + 1; n % 2 == 0 && i < n; i++)
		next = MIN(next, values[i]);
	return !n ? 0 : n % 2 ? values[middle] : (values[middle] + next) / 2;
}

double finder_median_between(const TallyStepFinder *finder, size_t from, size_t to)
{
	memcpy(finder->scratch, finder->shares + from, (to - from) * sizeof(double));
	return finder_median(finder->scratch, to - from);
}

TallyStepFinder *tally_step_finder_new(const struct tally_step_frame *frame)
{
	TallyStepFinder *finder = g_new0(TallyStepFinder, 1);
	size_t room = frame->n_buckets + 1, n_sampled = 0;
	double usual;

	*finder = (TallyStepFinder){ *frame,
				     .buckets = g_new0(size_t, room),
				     .per_sample = g_new(double, room),
				     .shares = g_new(double, room),
				     .sums = g_new0(double, room),
				     .scratch = g_new(double, room),
				     .tried = g_new(bool, room),
				     .cycle = g_new0(double, frame->period + 1),
				     .by_time = g_new(double, room) };
	for (size_t i = 0; i < frame->n_buckets; i++)
		if (frame->samples[i] > 0)
			finder->scratch[n_sampled++] = frame->samples[i];
	usual = finder_median(finder->scratch, n_sampled);
	for (size_t i = 0; i < frame->n_buckets; i++) {
		if (frame->samples[i] <= LEAST_BUCKET * usual || frame->weights[i] <= 0)
			continue;
		finder->per_sample[finder->n] = 1 / frame->samples[i];
		finder->buckets[finder->n++] = i;
	}
	if (frame->period && finder->n + frame->period / 4 >= MIN_DAYS * frame->period)
		finder->n_days = (frame->n_buckets + frame->period / 4) / frame->period;
	finder->window = MAX(finder->n_days ? frame->period : finder->n / 3, frame->hold);
	return finder;
}

void tally_step_finder_free(TallyStepFinder *finder)
{
	g_free(finder->buckets);
	g_free(finder->per_sample);
	g_free(finder->shares);
	g_free(finder->sums);
	g_free(finder->scratch);
	g_free(finder->tried);
	g_free(finder->cycle);
	g_free(finder->by_time);
	g_free(finder);
}

bool tally_step_finder_has_enough(const TallyStepFinder *finder)
{
	return finder->n >= MAX(2 * finder->frame.hold, TALLY_MIN_STEP_BUCKETS);
}

bool tally_step_finder_knows_cycle(const TallyStepFinder *finder)
{
	return finder->n_days || !finder->frame.period;
}

double tally_steps_cycle(const TallyStepFinder *finder, size_t bucket)
{
	return finder->n_days ? finder->cycle[bucket % finder->frame.period] : 0;
}

/* Fills `by_time` with each share less its day's mean, and with NaN where there is none. */
static void centre_days(const TallyStepFinder *finder)
{
	size_t period = finder->frame.period;

	for (size_t i = 0; i < finder->frame.n_buckets; i++)
		finder->by_time[i] = NAN;
	for (size_t first = 0, end = 0; first < finder->n; first = end) {
		size_t next_day = (finder->buckets[first] / period + 1) * period;
		double sum = 0;

		for (; end < finder->n && finder->buckets[end] < next_day; end++)
			sum += finder->shares[end];
		/* The mean of a part of a day holds some of the cycle. */
		for (size_t i = first; 4 * (end - first) >= 3 * period && i < end; i++)
			finder->by_time[finder->buckets[i]] =
				finder->shares[i] - sum / (double)(end - first);
	}
}

void finder_remove_cycle(const TallyStepFinder *finder)
{
	size_t period = finder->frame.period;

	if (!finder->n_days || !period)
		return;
	centre_days(finder);
	for (size_t time = 0; time < period; time++) {
		size_t n = 0;

		for (size_t i = time; i < finder->frame.n_buckets; i += period)
			if (!isnan(finder->by_time[i]))
				finder->scratch[n++] = finder->by_time[i];
		finder->cycle[time] = finder_median(finder->scratch, n);
	}
	for (size_t i = 0; i < finder->n; i++)
		finder->shares[i] -= finder->cycle[finder->buckets[i] % period];
}

void finder_sum_shares(const TallyStepFinder *finder)
{
	for (size_t i = 0; i < finder->n; i++)
		finder->sums[i + 1] = finder->sums[i] + finder->shares[i];
}

void finder_clip_spikes(const TallyStepFinder *finder)
{
	double *medians = finder->by_time, noise;
	size_t n = finder->n, width = MIN(SPIKE_WIDTH, n);

	for (size_t i = 1; i < n; i++)
		finder->scratch[i - 1] = fabs(finder->shares[i] - finder->shares[i - 1]);
	noise = MAD_TO_DEVIATION * finder_median(finder->scratch, n - 1) / M_SQRT2;
	for (size_t i = 0; i < n; i++) {
		size_t from = MIN(i - MIN(i, width / 2), n - width);

		medians[i] = finder_median_between(finder, from, from + width);
	}
	for (size_t i = 0; i < n; i++) {
		double sampling =
			sqrt((fabs(medians[i]) + finder->per_sample[i]) * finder->per_sample[i]);
		double reach = SPIKE_DEVIATIONS * MAX(noise, sampling);

		finder->shares[i] =
			CLAMP(finder->shares[i], medians[i] - reach, medians[i] + reach);
	}
}
