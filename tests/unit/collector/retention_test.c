/* The hold on expiry over days of simulated time, and giving up data when space is short. */
#include "collector/store/clock.h"
#include "collector/store/tiers.h"
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define STORED TALLY_OUTCOME(STORED)
#define EPOCH (20000 * DAY)

struct machine {
	struct clock_guard guard;
	int64_t now_ns;
	int64_t expired_ns; /* the latest time that expiry has acted on */
};

static struct store_clock step(struct machine *machine, int64_t elapsed_ns)
{
	struct store_clock clock;

	machine->now_ns += elapsed_ns;
	clock = clock_guard_step(&machine->guard, machine->now_ns, elapsed_ns,
				 clock_tolerance_ns(30 * DAY));
	assert_true(clock.trusted_ns <= machine->now_ns);
	if (!clock.held)
		machine->expired_ns = MAX(machine->expired_ns, clock.trusted_ns);
	return clock;
}

static void run_for(struct machine *machine, int64_t ns)
{
	for (step(machine, 0); ns > 0; ns -= MINUTE)
		step(machine, MINUTE);
}

static void a_jump_is_believed_after_a_day_of_running(void **state)
{
	struct machine machine = { { EPOCH }, EPOCH + 35 * DAY };

	run_for(&machine, DAY - MINUTE);
	assert_int_equal(machine.expired_ns, 0);
	run_for(&machine, MINUTE);
	assert_int_equal(machine.expired_ns, EPOCH + 36 * DAY);
}

static void a_second_jump_gets_a_day_of_its_own(void **state)
{
	struct machine machine = { { EPOCH }, EPOCH + DAY };

	run_for(&machine, 23 * HOUR);
	machine.now_ns += 35 * DAY;
	run_for(&machine, DAY);
	assert_int_equal(machine.expired_ns, EPOCH + 2 * DAY);
}

static void a_short_stop_is_no_jump_but_a_long_pause_is(void **state)
{
	struct machine machine = { { EPOCH }, EPOCH + 2 * HOUR };

	assert_false(step(&machine, 0).held);
	assert_true(step(&machine, 35 * DAY).held);
}

static void a_machine_that_is_off_every_night_still_expires(void **state)
{
	struct machine machine = { { EPOCH }, EPOCH };

	for (unsigned day = 0; day < 20; day++) {
		run_for(&machine, 8 * HOUR);
		machine.now_ns += 16 * HOUR;
	}
	assert_true(machine.expired_ns > EPOCH + 13 * DAY);
}

static struct recipe bulky(unsigned host, unsigned sequence, int64_t start_ns)
{
	return (struct recipe){ host, sequence, start_ns, 1500, .vocabulary = 3000 };
}

static struct store_query query_host(struct rig *rig, const TallySelector *match, int64_t step_ns)
{
	struct store_query query = { rig->now_ns - 3 * HOUR, rig->now_ns + DAY, step_ns,
				     .event = "cpu-clock", .match = match };

	assert_true(store_plan(rig->store, &query, NULL));
	return query;
}

static void a_flood_loses_its_oldest_data_from_every_tier_alike(void **state)
{
	g_autoptr(TallySelector) flood = tally_selector_parse("host=host-9", NULL);
	g_autoptr(TallySelector) others = tally_selector_parse("host!=host-9", NULL);
	const char *const by[] = { "host", NULL };
	struct rig *rig = *state;
	struct store_query query;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 60; i++) {
		struct recipe recipe = bulky(9, i, rig->now_ns);

		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		assert_int_equal(rig_put(rig, &(struct recipe){ i % 3, i, rig->now_ns, 5 }, NULL),
				 STORED);
		rig->now_ns += 2 * MINUTE;
		rig_settle(rig);
	}
	query = query_host(rig, others, 0);
	assert_int_equal(query.expired_before_ns, 0);
	rig_check(rig, &query, by);

	query = query_host(rig, flood, 0);
	assert_in_range(query.expired_before_ns, rig->now_ns - 2 * HOUR, rig->now_ns);
	query.from_ns = align_up(query.expired_before_ns, NS_PER_S);
	rig_check(rig, &query, by);

	/* Whole hours and single windows come from different tiers. */
	g_autofree char *late = rig_stacks(rig, &query, by, false);
	query.from_ns = align_down(rig->now_ns - 3 * HOUR, HOUR);
	g_autofree char *whole = rig_stacks(rig, &query, by, false);
	assert_string_equal(strchr(late, ' ') ?: "", strchr(whole, ' ') ?: "");
}

static void a_full_store_never_expires_the_present(void **state)
{
	struct rig *rig = *state;

	rig->options.max_bytes = MIB;
	rig_reopen(rig);
	for (unsigned i = 1; i <= 60; i++) {
		struct recipe recipe = bulky(i % 4, i, rig->now_ns - MINUTE);

		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
		rig->now_ns += NS_PER_S;
		rig_settle(rig);
	}
	assert_true(query_host(rig, NULL, 0).expired_before_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_jump_is_believed_after_a_day_of_running),
		cmocka_unit_test(a_second_jump_gets_a_day_of_its_own),
		cmocka_unit_test(a_short_stop_is_no_jump_but_a_long_pause_is),
		cmocka_unit_test(a_machine_that_is_off_every_night_still_expires),
		rig_test(a_flood_loses_its_oldest_data_from_every_tier_alike),
		rig_test(a_full_store_never_expires_the_present),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
