#include "agent/perf/throttles.h"
#include "tally/base/units.h"
#include "tests/support/unit.h"

static void add(Throttles *throttles, uint32_t type, int32_t cpu, uint64_t time_ms)
{
	throttles_add(throttles,
		      &(struct record){ type, .cpu = cpu, .time_ns = time_ms * NS_PER_MS });
}

static void expect(Throttles *throttles, uint64_t count, uint64_t duration_ms, uint64_t idle_ms)
{
	struct throttle_totals totals = throttles_take(throttles);

	assert_int_equal(totals.count, count);
	assert_int_equal(totals.duration_ns, duration_ms * NS_PER_MS);
	assert_int_equal(totals.idle_ns, idle_ms * NS_PER_MS);
}

static void a_throttle_that_hides_work_lasts_a_tick_at_most(void **state)
{
	Throttles *throttles = throttles_new();

	add(throttles, PERF_RECORD_THROTTLE, 3, 100);
	throttles_see_sample(throttles, 0, true);
	throttles_see_sample(throttles, 3, false);
	throttles_see_sample(throttles, 3, true);
	throttles_advance(throttles, 104 * NS_PER_MS);
	expect(throttles, 1, 4, 0);
	add(throttles, PERF_RECORD_UNTHROTTLE, 3, 900);
	expect(throttles, 0, 6, 0);
	throttles_free(throttles);
}

static void a_throttle_of_an_idle_cpu_is_timed_apart_in_each_window(void **state)
{
	Throttles *throttles = throttles_new();

	add(throttles, PERF_RECORD_THROTTLE, 1, 100);
	throttles_see_sample(throttles, 1, true);
	throttles_advance(throttles, 1000 * NS_PER_MS);
	expect(throttles, 0, 0, 900);
	add(throttles, PERF_RECORD_UNTHROTTLE, 1, 1500);
	throttles_advance(throttles, 2000 * NS_PER_MS);
	expect(throttles, 0, 0, 500);
	throttles_free(throttles);
}

static void a_reported_throttle_is_not_taken_back(void **state)
{
	Throttles *throttles = throttles_new();

	add(throttles, PERF_RECORD_THROTTLE, -1, 100);
	expect(throttles, 1, 0, 0);
	throttles_see_sample(throttles, -1, true);
	expect(throttles, 0, 0, 0);
	throttles_free(throttles);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_throttle_that_hides_work_lasts_a_tick_at_most),
		cmocka_unit_test(a_throttle_of_an_idle_cpu_is_timed_apart_in_each_window),
		cmocka_unit_test(a_reported_throttle_is_not_taken_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
