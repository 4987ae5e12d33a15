#include "tests/support/unit.h"

#include "collector/query/coverage.h"

#define WINDOWS 40
#define WINDOW_NS (10 * NS_PER_S)
#define START_NS (1000000 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)

/* Window i runs from edges[i] to edges[i + 1]. Returns how many of those in the range are lost. */
static uint64_t simulate(struct run *run, const int64_t *edges, const bool *lost,
			 const struct run_clock *clock)
{
	uint64_t n_lost = 0;

	*run = (struct run){ .ended = true };
	for (int i = 0; i < WINDOWS; i++) {
		struct tally_facts facts = {
			.sum = { [SUM_WINDOWS] = 1, [SUM_COVERED_NS] = edges[i + 1] - edges[i] },
			.low = { [LOW_START_NS] = edges[i], [LOW_WINDOW] = i + 1 },
			.high = { [HIGH_END_NS] = edges[i + 1], [HIGH_WINDOW] = i + 1 },
		};
		bool in_range = edges[i] >= clock->from_ns && edges[i] < clock->to_ns;

		n_lost += in_range && lost[i];
		if (lost[i])
			continue;
		run->first_start_ns = run->first_start_ns ?: edges[i];
		run->last_end_ns = edges[i + 1];
		run->window_ns = MAX(run->window_ns, edges[i + 1] - edges[i]);
		if (in_range)
			run_add_facts(run, &facts);
	}
	return n_lost;
}

static struct run_clock random_range(GRand *random, int64_t grain_ns)
{
	int grains = WINDOWS * WINDOW_NS / grain_ns;
	int64_t from_ns = START_NS + g_rand_int_range(random, -3, grains) * grain_ns;

	return (struct run_clock){ from_ns,
				   from_ns + g_rand_int_range(random, 1, grains) * grain_ns,
				   START_NS + HOUR_NS, 24 * HOUR_NS };
}

static void holes_are_counted_exactly_on_a_regular_clock(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 5000; round++) {
		struct run_clock clock = random_range(random, WINDOW_NS);
		struct coverage coverage = { 0 };
		int64_t edges[WINDOWS + 1];
		bool lost[WINDOWS + 1];
		struct run run;
		uint64_t n_lost;

		for (int i = 0; i <= WINDOWS; i++) {
			edges[i] = START_NS + i * WINDOW_NS;
			lost[i] = i < WINDOWS - 1 && g_rand_int_range(random, 0, 4) == 0;
		}
		/* Nothing tells of windows before the first, unless that is in the range. */
		lost[0] &= !lost[1] && clock.to_ns > edges[1];
		n_lost = simulate(&run, edges, lost, &clock);
		run_cover(&run, &clock, &coverage);
		assert_int_equal(coverage.batches_missing, n_lost);
		assert_int_equal(coverage.missing_ns, n_lost * WINDOW_NS);
	}
}

static void a_healthy_run_has_no_holes_whatever_its_jitter(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int round = 0; round < 5000; round++) {
		struct run_clock clock = random_range(random, NS_PER_S);
		struct coverage coverage = { 0 };
		int64_t edges[WINDOWS + 1];
		struct run run;

		for (int i = 0; i <= WINDOWS; i++)
			edges[i] = START_NS + i * WINDOW_NS +
				   g_rand_int_range(random, -2000, 2000) * NS_PER_MS;
		simulate(&run, edges, (bool[WINDOWS]){ 0 }, &clock);
		run_cover(&run, &clock, &coverage);
		assert_int_equal(coverage.batches_missing, 0);
	}
}

static void assert_tail(struct run run, int64_t later_s, bool retired, enum host_state state,
			uint64_t missing)
{
	int64_t end_ns = START_NS + WINDOW_NS, now_ns = end_ns + later_s * NS_PER_S;
	struct run_clock clock = { START_NS, now_ns, now_ns, HOUR_NS, retired };
	struct coverage coverage = { 0 };

	run.first_start_ns = run.low_start_ns = START_NS;
	run.last_end_ns = run.high_end_ns = end_ns;
	run.window_ns = run.covered_ns = WINDOW_NS;
	run.windows = run.low_window = run.high_window = 1;
	run.restart_ns += run.restart_ns ? end_ns : 0;
	run_cover(&run, &clock, &coverage);
	assert_int_equal(run_state(&run, &clock), state);
	assert_int_equal(coverage.batches_missing, missing);
	assert_int_equal(coverage.silent, state == HOST_SILENT);
}

static void what_follows_the_last_window_depends_on_how_it_ended(void **state)
{
	assert_tail((struct run){ 0 }, 25, false, HOST_LIVE, 0);
	assert_tail((struct run){ 0 }, 26, false, HOST_SILENT, 1);
	assert_tail((struct run){ 0 }, 125, false, HOST_SILENT, 10);
	assert_tail((struct run){ 0 }, 125, true, HOST_RETIRED, 0);
	assert_tail((struct run){ 0 }, 3601, false, HOST_EXPIRED, 0);
	assert_tail((struct run){ .ended = true }, 125, false, HOST_STOPPED, 0);
	assert_tail((struct run){ .restart_ns = 1 }, 125, false, HOST_STOPPED, 1);
	assert_tail((struct run){ .restart_ns = 45 * NS_PER_S }, 125, false, HOST_STOPPED, 5);
	assert_tail((struct run){ .restart_ns = 45 * NS_PER_S, .abandoned = true }, 125, false,
		    HOST_STOPPED, 1);
}

static void a_short_first_window_does_not_make_a_host_overdue(void **state)
{
	struct run run = { START_NS, START_NS + NS_PER_S / 4, NS_PER_S / 4 };
	struct run_clock clock = { .now_ns = START_NS + 2 * WINDOW_NS, .expiry_ns = HOUR_NS };

	assert_int_equal(run_state(&run, &clock), HOST_LIVE);
	run.first_start_ns -= run.window_ns;
	assert_int_equal(run_state(&run, &clock), HOST_SILENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(holes_are_counted_exactly_on_a_regular_clock),
		cmocka_unit_test(a_healthy_run_has_no_holes_whatever_its_jitter),
		cmocka_unit_test(a_short_first_window_does_not_make_a_host_overdue),
		cmocka_unit_test(what_follows_the_last_window_depends_on_how_it_ended),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
