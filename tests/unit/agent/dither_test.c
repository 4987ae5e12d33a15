/* A simulated timer, re-tuned as the drain thread does it, samples five jobs that take turns. */
#include "agent/capture/dither.h"

#include <math.h>

#include "tally/base/units.h"
#include "tests/support/unit.h"

#define JOBS 5
#define WINDOW_NS (10 * NS_PER_S)
#define WINDOWS 12
#define RUNS 200

struct work {
	int64_t cycle_ns, job_ns; /* the jobs start with each cycle, and the rest of it is idle */
};

struct outcome {
	double weight[JOBS], samples[JOBS];
	double all_weight, all_samples, elapsed_ns;
	unsigned changes, mixed_windows;
};

static void take_sample(struct outcome *outcome, struct work work, int64_t at_ns, uint64_t weight)
{
	int64_t job = at_ns % work.cycle_ns / work.job_ns;

	outcome->all_weight += weight;
	outcome->all_samples++;
	/* The first window is not whole, and so has unequal parts of the jobs. */
	if (job < JOBS && at_ns >= WINDOW_NS) {
		outcome->weight[job] += weight;
		outcome->samples[job]++;
	}
}

static struct outcome simulate(uint64_t rate_hz, struct work work, bool changes)
{
	const struct perf_row row = { .nominal_ns = NS_PER_S / rate_hz, .least_period_ns = 10000 };
	int64_t start_ns = (int64_t)(g_random_double() * WINDOW_NS);
	struct dither dither = { dither_first_period(&row), start_ns, start_ns };
	int64_t next_ns = start_ns + dither.period_ns;
	struct outcome outcome = { .elapsed_ns = (WINDOWS + 1) * WINDOW_NS - start_ns };

	for (int64_t end_ns = WINDOW_NS; end_ns <= (WINDOWS + 1) * WINDOW_NS; end_ns += WINDOW_NS) {
		int64_t woke_ns = dither_due_ns(&dither, end_ns) + g_random_int_range(0, NS_PER_MS);
		uint64_t period_ns =
			changes ? dither_next_period(&dither, &row, woke_ns, end_ns) : 0;

		for (; next_ns <= (period_ns ? woke_ns : end_ns); next_ns += dither.period_ns)
			take_sample(&outcome, work, next_ns, dither.period_ns);
		if (!period_ns)
			continue;
		assert_true(dither_progress_ns(&dither, woke_ns) >=
			    woke_ns - (next_ns - dither.period_ns));
		dither = (struct dither){ period_ns, woke_ns, woke_ns };
		next_ns = woke_ns + period_ns;
		outcome.changes++;
		outcome.mixed_windows += next_ns <= end_ns;
	}
	return outcome;
}

/* The share of the jobs' shares that a binomial 95% interval holds. */
static double coverage(uint64_t rate_hz, struct work work, bool changes)
{
	unsigned held = 0;

	for (int run = 0; run < RUNS; run++) {
		struct outcome outcome = simulate(rate_hz, work, changes);
		double weight = 0, samples = 0;

		for (int job = 0; job < JOBS; job++) {
			weight += outcome.weight[job];
			samples += outcome.samples[job];
		}
		for (int job = 0; job < JOBS; job++)
			held += fabs(outcome.weight[job] / weight - 0.2) <=
				1.96 * sqrt(0.2 * 0.8 / samples);
	}
	return (double)held / (RUNS * JOBS);
}

static void shares_of_periodic_work_are_no_worse_than_by_independent_samples(void **state)
{
	static const struct work works[] = {
		{ NS_PER_S, 10 * NS_PER_MS },	     { 10 * NS_PER_S, 2 * NS_PER_S },
		{ 100 * NS_PER_MS, 20 * NS_PER_MS }, { 10 * NS_PER_MS, 2 * NS_PER_MS },
		{ NS_PER_MS, 200 * NS_PER_US },	     { NS_PER_S / 19, NS_PER_S / 95 },
		{ NS_PER_S / 99, NS_PER_S / 495 },   { 37300000, 7460000 },
	};
	static const uint64_t rates_hz[] = { 19, 99, 100 };

	g_random_set_seed(1);
	for (size_t i = 0; i < G_N_ELEMENTS(works); i++) {
		for (size_t j = 0; j < 2 * G_N_ELEMENTS(rates_hz); j++) {
			double held = coverage(rates_hz[j / 2], works[i], j % 2);

			if (held < 0.93)
				fail_msg("work %zu, case %zu: %.3f", i, j, held);
		}
	}
}

static void work_at_the_start_of_each_window_is_seen_in_full(void **state)
{
	const struct work work = { WINDOW_NS, 10 * NS_PER_MS };
	double weight = 0;

	g_random_set_seed(2);
	for (int run = 0; run < 5 * RUNS; run++)
		weight += simulate(19, work, true).weight[0];
	assert_true(fabs(weight / (5.0 * RUNS * WINDOWS * work.job_ns) - 1) < 0.1);
}

static void totals_and_numbers_of_samples_hold_and_a_window_has_one_period(void **state)
{
	static const uint64_t rates_hz[] = { 1, 19, 99, 999 };

	g_random_set_seed(3);
	for (size_t i = 0; i < G_N_ELEMENTS(rates_hz); i++) {
		for (int run = 0; run < 20; run++) {
			struct outcome outcome =
				simulate(rates_hz[i], (struct work){ NS_PER_S, NS_PER_S }, true);
			double seconds = outcome.elapsed_ns / NS_PER_S;
			double missing_s = seconds - outcome.all_weight / NS_PER_S;

			assert_true(missing_s > -0.002 &&
				    missing_s < seconds / 2000 + 1.05 / rates_hz[i]);
			assert_true(fabs(outcome.all_samples / seconds / rates_hz[i] - 1) < 0.05);
			assert_true(outcome.changes && !outcome.mixed_windows);
		}
	}
}

static void no_period_is_shorter_than_the_kernel_allows(void **state)
{
	const struct perf_row row = { .nominal_ns = 10000, .least_period_ns = 10000 };

	for (int i = 0; i < 100; i++)
		assert_in_range(dither_first_period(&row), 10001, 10200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shares_of_periodic_work_are_no_worse_than_by_independent_samples),
		cmocka_unit_test(work_at_the_start_of_each_window_is_seen_in_full),
		cmocka_unit_test(totals_and_numbers_of_samples_hold_and_a_window_has_one_period),
		cmocka_unit_test(no_period_is_shorter_than_the_kernel_allows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
