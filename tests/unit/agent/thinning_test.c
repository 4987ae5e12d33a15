#include "agent/capture/thinning.h"

#include <math.h>

#include "tests/support/unit.h"

#define PLACES 40
#define STREAMS 20000

/* It changes in mid-stream, to shares that do and do not divide 1. */
static double share_at(int place)
{
	static const double shares[] = { 0.1, 0.7, 0.03, 0.25, 1 };

	return shares[place * G_N_ELEMENTS(shares) / PLACES];
}

static void each_place_has_exactly_its_chance_and_the_number_kept_never_strays(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);
	double kept[PLACES] = { 0 };

	for (int stream = 0; stream < STREAMS; stream++) {
		struct thinning thinning = { 0 };
		double surplus = 0;

		for (int place = 0; place < PLACES; place++) {
			bool keeps = thinning_keeps(&thinning, share_at(place), dice);

			kept[place] += keeps;
			surplus += keeps - share_at(place);
			assert_true(fabs(surplus) < 1 + 1e-9);
		}
	}
	for (int place = 0; place < PLACES; place++) {
		double share = share_at(place);

		assert_true(fabs(kept[place] / STREAMS - share) <=
			    4 * sqrt(share * (1 - share) / STREAMS));
	}
}

static void it_keeps_no_step_with_work_that_repeats_at_its_own_rate(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(2);
	struct thinning thinning = { 0 };
	unsigned kept[10] = { 0 };

	for (int i = 0; i < 100000; i++)
		kept[i % 10] += thinning_keeps(&thinning, 0.1, dice);
	for (int i = 0; i < 10; i++)
		assert_in_range(kept[i], 880, 1120);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_place_has_exactly_its_chance_and_the_number_kept_never_strays),
		cmocka_unit_test(it_keeps_no_step_with_work_that_repeats_at_its_own_rate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
