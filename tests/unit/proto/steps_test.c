/* The search for steps and the common ratio, on random series whose truth is known. */
#include "tally/stats/steps.h"

#include <math.h>

#include "tally/stats/common.h"
#include "tests/support/unit.h"

#define HOURS 168
#define SERIES 1000
#define SAMPLES 1e6 /* of the service, in an hour */

struct model {
	double share, noise, correlation,
		cycle; /* the noise and the cycle are relative to the share */
	double step;   /* a share of the service */
};

static double gauss(GRand *random)
{
	return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

/* How many of the series have a step within an hour of where one was planted, and how many
 * elsewhere. */
static void search(struct model model, int *found, int *elsewhere)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	double wholes[HOURS];

	for (int hour = 0; hour < HOURS; hour++)
		wholes[hour] = SAMPLES;

	struct tally_step_frame frame = { HOURS, wholes, wholes, 24, 4, SERIES };
	g_autoptr(TallyStepFinder) finder = tally_step_finder_new(&frame);

	*found = *elsewhere = 0;
	for (int i = 0; i < SERIES; i++) {
		int at = g_rand_int_range(random, 12, HOURS - 12);
		double phase = g_rand_double_range(random, 0, 24), drift = gauss(random);
		struct tally_step steps[TALLY_MAX_STEPS];
		float weights[HOURS];

		for (int hour = 0; hour < HOURS; hour++) {
			drift = model.correlation * drift +
				sqrt(1 - pow(model.correlation, 2)) * gauss(random);

			double swing =
				model.noise * drift + model.cycle * sin((hour + phase) * G_PI / 12);
			double mean =
				SAMPLES * (model.share * (1 + swing) + (hour >= at) * model.step);

			weights[hour] = (float)(mean + sqrt(mean) * gauss(random));
		}
		for (size_t n = tally_steps_find(finder, weights, steps); n--;)
			++*(model.step && abs((int)steps[n].at - at) <= 1 ? found : elsewhere);
	}
	print_message("%d found, %d elsewhere\n", *found, *elsewhere);
}

static void noise_and_cycles_are_seldom_steps(void **state)
{
	static const double correlations[] = { 0, 0.5, 0.9, 0.99 };
	int found, elsewhere;

	for (size_t i = 0; i < G_N_ELEMENTS(correlations); i++) {
		search((struct model){ 0.05, 0.05, correlations[i], 0.3 }, &found, &elsewhere);
		assert_in_range(elsewhere, 0, 1);
	}
}

static void a_step_is_found_under_a_cycle_that_is_larger(void **state)
{
	static const struct model models[] = {
		{ 0.05, 0.01, 0, 0.3, 0.005 },
		{ 0.05, 0.01, 0.5, 0.3, 0.005 },
		{ 0.05, 0.025, 0, 0.3, 0.005 },
		{ 0.2, 0.005, 0, 0.1, 0.005 },
	};
	int found, elsewhere;

	for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
		search(models[i], &found, &elsewhere);
		assert_in_range(found, 0.95 * SERIES, SERIES);
		assert_in_range(elsewhere, 0, 0.03 * SERIES);
	}
}

/* The table of docs/regressions.md for an hour of one-minute buckets, sampled at 19 Hz. */
static void a_short_range_finds_the_documented_steps(void **state)
{
	static const double sizes[][2] = {
		{ 1, 0.03 }, { 4, 0.01 }, { 25, 0.005 }, { 100, 0.0025 }
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		double wholes[60];
		int found = 0;

		for (int minute = 0; minute < 60; minute++)
			wholes[minute] = sizes[i][0] * 19 * 60;

		struct tally_step_frame frame = { 60, wholes, wholes, 1440, 15, 500 };
		g_autoptr(TallyStepFinder) finder = tally_step_finder_new(&frame);

		for (int round = 0; round < SERIES; round++) {
			struct tally_step steps[TALLY_MAX_STEPS];
			float weights[60];

			for (int minute = 0; minute < 60; minute++) {
				double mean = wholes[minute] *
					      (0.05 + (minute >= 30) * 0.95 * sizes[i][1]);

				weights[minute] = (float)(mean + sqrt(0.95 * mean) * gauss(random));
			}
			found += tally_steps_find(finder, weights, steps) > 0;
		}
		assert_in_range(found, 0.8 * SERIES, SERIES);
	}
}

static void a_mixed_bucket_places_a_step_inside_it(void **state)
{
	assert_float_equal(tally_step_locate((double[]){ 0, 0.25, 1, 1 }, 4), 1.75, 1e-6);
	assert_float_equal(tally_step_locate((double[]){ -0.1, NAN, 0, 1.1 }, 4), 3, 1e-6);
}

static void a_minority_of_changes_does_not_move_the_common_ratio(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int round = 0; round < 200; round++) {
		double truth = exp(g_rand_double_range(random, -1, 1));
		struct tally_part parts[20];
		int n_changed = round % 7;

		for (int i = 0; i < 20; i++) {
			double base = g_rand_double_range(random, 5000, 10000);
			double value = base * truth *
				       (i < n_changed ? g_rand_double_range(random, 1.3, 2) : 1);

			base += sqrt(base) * gauss(random);
			value += sqrt(value) * gauss(random);
			parts[i] = (struct tally_part){ { value, base }, { value, base } };
		}
		assert_float_equal(tally_common_ratio(parts, 20, 1) / truth, 1, 0.025);
		for (int i = 0; i < n_changed; i++)
			assert_true(parts[i].is_apart);
	}
	assert_true(isnan(tally_common_ratio(&(struct tally_part){ { 50, 0 }, { 50, 0 } }, 1, 1)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(noise_and_cycles_are_seldom_steps),
		cmocka_unit_test(a_step_is_found_under_a_cycle_that_is_larger),
		cmocka_unit_test(a_short_range_finds_the_documented_steps),
		cmocka_unit_test(a_mixed_bucket_places_a_step_inside_it),
		cmocka_unit_test(a_minority_of_changes_does_not_move_the_common_ratio),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
