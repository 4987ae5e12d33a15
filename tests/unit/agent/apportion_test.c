#include "agent/capture/apportion.h"

#include "tests/support/unit.h"

#define WINDOWS 100
#define PERIOD 1000
#define PER_WINDOW 380400

static void the_parts_add_up_to_the_read_and_each_is_possible(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	for (int round = 0; round < 200; round++) {
		uint64_t running_ns = g_rand_int(dice), waiting_ns = round % 2 * g_rand_int(dice);
		uint64_t count = round % 7 ? g_rand_int(dice) : 0;
		const struct interval read = { count,	  running_ns + waiting_ns, running_ns,
					       2 * count, waiting_ns / 2,	   round,
					       count / 3 };
		struct interval rest = read, sum = { 0 };

		for (int left = 1 + round % 9; left; left--) {
			struct sampled_part samples = { g_rand_int(dice) / 8, PERIOD, round % 3 };
			struct interval part = apportion_sampled(&rest, 1.0 / left, &samples);

			assert_true(part.running_ns <= part.enabled_ns);
			assert_true(waiting_ns || part.running_ns == part.enabled_ns);
			interval_add(&sum, &part);
		}
		assert_memory_equal(&sum, &read, sizeof(read));
	}
}

/* The ring holds two windows and a half. A window is no whole number of periods. */
static void losses_go_to_the_windows_that_lack_samples(void **state)
{
	static const uint64_t seen[WINDOWS] = { 380, 381, 190 };
	struct interval rest = { .count = WINDOWS * PER_WINDOW,
				 .lost = WINDOWS * PER_WINDOW / PERIOD - 951 };

	for (int window = 0; window < WINDOWS; window++) {
		struct sampled_part samples = { seen[window] * PERIOD, PERIOD };
		struct interval part = apportion_sampled(&rest, 1.0 / (WINDOWS - window), &samples);

		assert_in_range(part.lost + seen[window], 380, 381);
		assert_int_equal(part.count, (part.lost + seen[window]) * PERIOD);
	}
}

static void without_losses_an_unsteady_count_follows_its_samples(void **state)
{
	struct interval rest = { .count = 90 * PERIOD };
	struct sampled_part quiet = { 0, PERIOD, true }, burst = { 80 * PERIOD, PERIOD, true };

	assert_int_equal(apportion_sampled(&rest, 1.0 / 3, &quiet).count, 0);
	assert_int_equal(apportion_sampled(&rest, 1.0 / 2, &burst).count, 80 * PERIOD);
}

static void a_loss_that_the_kernel_has_not_told_stays_in_the_count(void **state)
{
	struct interval rest = { .count = 90 * PERIOD };

	assert_int_equal(apportion_sampled(&rest, 0.5, &(struct sampled_part){ 0, PERIOD }).count,
			 45 * PERIOD);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_parts_add_up_to_the_read_and_each_is_possible),
		cmocka_unit_test(losses_go_to_the_windows_that_lack_samples),
		cmocka_unit_test(without_losses_an_unsteady_count_follows_its_samples),
		cmocka_unit_test(a_loss_that_the_kernel_has_not_told_stays_in_the_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
