#include "collector/store/tiers.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define NOON (20000 * DAY + 12 * HOUR)

static void assert_covers(const struct horizons *horizons, const struct store_query *query)
{
	struct cover cover;
	int64_t reached_ns = query->from_ns;

	assert_true(tiers_cover(horizons, query, &cover, NULL));
	assert_in_range(cover.n_segments, 0, TIERS_MAX_SEGMENTS);
	for (const struct segment *at = cover.segments; at < cover.segments + cover.n_segments;
	     at++) {
		int64_t width_ns = tiers[at->tier].width_ns;

		assert_int_equal(at->from_ns, reached_ns);
		assert_true(at->to_ns > at->from_ns && at->from_ns >= horizons->tier_ns[at->tier]);
		assert_true(at->from_ns % width_ns == 0 && at->to_ns % width_ns == 0);
		assert_int_equal(query->step_ns % width_ns, 0);
		reached_ns = at->to_ns;
	}
	assert_int_equal(reached_ns, query->to_ns);
}

/* Up to about two months, with each order of magnitude as likely. */
static int64_t some_span(GRand *random)
{
	return 1 + (int64_t)(g_rand_double(random) *
			     (double)(INT64_C(1) << g_rand_int_range(random, 28, 53)));
}

static void every_plan_can_be_covered_however_the_horizons_moved(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned life = 0; life < 300; life++) {
		struct horizons horizons = { 0 };
		int64_t now_ns = NOON;

		for (unsigned step = 0; step < 100; step++) {
			struct store_options options = { .retention_ns = some_span(random) * 30 };
			struct horizons before = horizons;
			struct store_query query = { now_ns - some_span(random), 0,
						     step % 2 ? some_span(random) : 0 };

			now_ns += some_span(random) / 100;
			if (step % 10 == 9)
				horizons_raise(&horizons, g_rand_int(random) % 3 * 2,
					       now_ns - some_span(random));
			else if (step % 10 == 0)
				horizons_advance(&horizons, &options, now_ns);
			for (unsigned tier = 0; tier < TIERS; tier++)
				assert_true(horizons.tier_ns[tier] >= before.tier_ns[tier]);
			query.to_ns = query.from_ns + some_span(random);
			tiers_plan(&horizons, &query);
			assert_covers(&horizons, &query);
		}
	}
}

static void a_week_is_read_as_days_and_a_few_finer_buckets(void **state)
{
	struct store_options options = { .retention_ns = 30 * DAY };
	struct store_query query = { NOON - 7 * DAY + 75 * NS_PER_S, NOON + 75 * NS_PER_S };
	static const unsigned expected[] = { 3, 4, 3, 1, 0 };
	struct horizons horizons = { 0 };
	struct cover cover;

	horizons_advance(&horizons, &options, query.to_ns);
	tiers_plan(&horizons, &query);
	assert_int_equal(query.from_ns, NOON - 7 * DAY);
	assert_int_equal(query.resolution_ns, HOUR);
	assert_true(tiers_cover(&horizons, &query, &cover, NULL));
	assert_int_equal(cover.n_segments, G_N_ELEMENTS(expected));
	for (size_t i = 0; i < cover.n_segments; i++)
		assert_int_equal(cover.segments[i].tier, expected[i]);
}

static void the_widest_range_and_step_do_not_overflow(void **state)
{
	struct store_query query = { INT64_MIN, INT64_MAX, INT64_MAX };
	struct horizons horizons = { 0 };

	tiers_plan(&horizons, &query);
	assert_true(query.from_ns == 0 && query.to_ns > NOON && query.step_ns > NOON);
	assert_covers(&horizons, &query);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_plan_can_be_covered_however_the_horizons_moved),
		cmocka_unit_test(a_week_is_read_as_days_and_a_few_finer_buckets),
		cmocka_unit_test(the_widest_range_and_step_do_not_overflow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
