/* A clock's samples against the kernel's account of the host, and what throttling hides. */
#include "tests/unit/proto/figures.h"

#define CPUS 4
#define SECONDS 1000
#define PERIOD_NS (50 * NS_PER_MS)

/* A capture of a host that has 4,000 s of CPU time. All figures are in seconds. */
struct host {
	const char *event, *verdict, *warnings;
	unsigned count, sampled, excluded, filtered, lost;
	unsigned busy, idle, steal, irq;
	unsigned overstated; /* enabled time beyond the count */
};

static struct tally_facts facts_of(const struct host *host)
{
	const u128 samples_per_s = NS_PER_S / PERIOD_NS;
	struct tally_facts facts = figures_counted(host->count * NS_PER_S, SECONDS * NS_PER_S);
	u128 *sum = facts.sum;

	figures_add_samples(&facts, host->sampled * samples_per_s, PERIOD_NS);
	facts.flags |= TALLY_FLAG(CLOCK);
	sum[SUM_ENABLED_NS] = sum[SUM_RUNNING_NS] = sum[SUM_COUNT] + host->overstated * NS_PER_S;
	sum[SUM_EXCLUDED] = host->excluded * samples_per_s;
	sum[SUM_EXCLUDED_WEIGHT] = host->excluded * NS_PER_S;
	sum[SUM_DROPPED] = sum[SUM_FILTERED] = host->filtered * samples_per_s;
	sum[SUM_DROPPED_WEIGHT] = sum[SUM_FILTERED_WEIGHT] = host->filtered * NS_PER_S;
	sum[SUM_LOST] = host->lost * samples_per_s;
	sum[SUM_LOST_WEIGHT] = host->lost * NS_PER_S;
	sum[SUM_STATE_NS] = SECONDS * NS_PER_S;
	sum[SUM_CAPACITY_NS] = CPUS * sum[SUM_STATE_NS];
	sum[SUM_BUSY_NS] = host->busy * NS_PER_S;
	sum[SUM_IDLE_NS] = host->idle * NS_PER_S;
	sum[SUM_STEAL_NS] = host->steal * NS_PER_S;
	sum[SUM_IRQ_NS] = host->irq * NS_PER_S;
	return facts;
}

#define SOUND "cpu-clock", "sound", ""
#define DISAGREE "cpu-clock", "suspect", "accounts_disagree"

static void samples_are_held_against_the_kernels_account(void **state)
{
	static const struct host hosts[] = {
		{ SOUND, 4000, 400, 3600, .busy = 400, .idle = 3600 },
		{ SOUND, 4000, 0, 4000, .idle = 4000 },
		{ SOUND, 4000, 4000, .busy = 4000 },
		/* The ledger adds up, but work was taken for idleness, or the reverse. */
		{ DISAGREE, 4000, 350, 3650, .busy = 400, .idle = 3600 },
		{ DISAGREE, 4000, 460, 3540, .busy = 400, .idle = 3600 },
		{ DISAGREE, 4000, 3600, 400, .busy = 4000 },
		/* The samples of a host that is a tenth busy are gone, or half of them. */
		{ "cpu-clock", "suspect", "accounts_disagree samples_unexplained", 4000, 10, 3600,
		  .busy = 400, .idle = 3600 },
		{ "cpu-clock", "suspect", "accounts_disagree samples_unexplained", 4000, 200, 3600,
		  .busy = 400, .idle = 3600 },
		/* Only samples of idle time are gone. */
		{ SOUND, 4000, 400, 2000, .busy = 400, .idle = 3600 },
		/* Stolen time is sampled as work, or not at all. */
		{ SOUND, 4000, 600, 3400, .busy = 400, .idle = 3400, .steal = 200 },
		{ SOUND, 4000, 400, 3400, .busy = 400, .idle = 3400, .steal = 200 },
		/* Interrupts hit idle CPUs. */
		{ SOUND, 4000, 250, 3750, .busy = 400, .idle = 3600, .irq = 150 },
		/* Work that keeps step with the tick is charged too little, or too much. */
		{ SOUND, 4000, 400, 3600, .busy = 5, .idle = 3600 },
		{ SOUND, 4000, 400, 3600, .busy = 900, .idle = 3600 },
		/* A filter, a mode, one CPU or one cgroup leaves work out. */
		{ SOUND, 4000, 100, 3600, .filtered = 300, .busy = 400, .idle = 3600 },
		{ "cpu-clock:u", "sound", "", 4000, 100, 3900, .busy = 400, .idle = 3600 },
		{ SOUND, 1000, 10, 990, .busy = 400, .idle = 3600 },
		{ SOUND, 100, 100, .busy = 400, .idle = 3600 },
		/* Linux 7.3 gave a cgroup's clock more enabled time than it counted. */
		{ SOUND, 1300, 1300, .busy = 4000, .overstated = 800 },
		/* A loss is reported once. */
		{ "cpu-clock", "degraded", "samples_lost", 4000, 200, 1800, .lost = 2000,
		  .busy = 400, .idle = 3600 },
		/* Version 1 has only the ticks. */
		{ SOUND, 4000, 300, 3700, .busy = 400 },
		{ DISAGREE, 4000, 100, 3900, .busy = 400 },
		/* /proc/stat could not be read. */
		{ SOUND, 4000, 400, 3600 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
		g_autoptr(json_t) audit = figures_audit(hosts[i].event, facts_of(&hosts[i]));

		if (!g_str_equal(json_string_value(figures_at(audit, "verdict")), hosts[i].verdict))
			fail_msg("row %zu gave %s", i, json_dumps(audit, 0));
		figures_expect(audit, hosts[i].verdict, hosts[i].warnings);
	}
}

static void figures_that_were_not_measured_together_are_not_compared(void **state)
{
	struct host host = { DISAGREE, 4000, 1000, 3000, .busy = 400, .idle = 3600 };
	struct tally_facts stalled = facts_of(&host), member = stalled;

	stalled.sum[SUM_INTERPOLATED_NS] = 200 * NS_PER_S;
	member.flags |= TALLY_FLAG(GROUP_READ);

	g_autoptr(json_t) of_stalled = figures_audit(host.event, stalled);
	g_autoptr(json_t) of_member = figures_audit(host.event, member);

	assert_null(figures_finding(of_stalled, "accounts_disagree"));
	assert_null(figures_finding(of_member, "accounts_disagree"));
}

static void a_findings_share_follows_from_its_figures(void **state)
{
	struct host host = { SOUND, 4000, 300, 3600, .busy = 400, .idle = 3600 };
	struct tally_facts facts = facts_of(&host);

	facts.high[HIGH_PENDING_BOUND] = 0;

	g_autoptr(json_t) audit = figures_audit(host.event, facts);

	assert_text(figures_finding(audit, "accounts_disagree"), "message",
		    "300.000 s of CPU time, but /proc/stat has at least 400.000 s, a gap of 25.0%");
	assert_text(figures_finding(audit, "samples_unexplained"), "message",
		    "100.000 s, or 2,000 samples, less than the 400.000 s of busy time counted "
		    "(25.0%)");
}

static void a_throttle_of_an_idle_cpu_hides_nothing(void **state)
{
	/* One idle CPU is measured, on a host whose others are too busy to tell that. */
	struct host host = { SOUND, 1000, 10, 420, .busy = 3010, .idle = 990 };
	struct tally_facts facts = facts_of(&host);

	facts.sum[SUM_IDLE_THROTTLED_NS] = 570 * NS_PER_S;

	g_autoptr(json_t) audit = figures_audit(host.event, facts);

	assert_int_equal(json_array_size(figures_at(audit, "findings")), 0);
	assert_number(audit, "events.0.ledger.throttled", 0);
	assert_number(audit, "events.0.ledger.unexplained", 0);
}

static void what_a_stopped_tracepoint_missed_is_throttled(void **state)
{
	struct tally_facts facts = figures_sampled(500000000, 5000, 100);

	facts.high[HIGH_PENDING_BOUND] = 0;
	facts.sum[SUM_THROTTLED_WEIGHT] = 499500000;

	g_autoptr(json_t) audit = figures_audit("sched:sched_stat_runtime", facts);

	figures_expect(audit, "degraded", "throttled");
	assert_text(audit, "findings.0.message", "hides 499,500,000 of 500,000,000 (99.9%)");
}

static void a_stopped_counter_is_judged_on_busy_time(void **state)
{
	struct host host = { SOUND, 4000, 4000, .busy = 40, .idle = 3960 };
	struct tally_facts facts = facts_of(&host);

	facts.flags &= ~TALLY_FLAG(CLOCK);
	facts.sum[SUM_THROTTLES] = 5000;
	facts.sum[SUM_THROTTLED_NS] = 10 * NS_PER_S;

	g_autoptr(json_t) audit = figures_audit("cycles", facts);

	figures_expect(audit, "degraded", "throttled");
	assert_text(audit, "findings.0.message", "for 10000.0 ms in all, which hides 25.0%");
}

static json_t *audit_with_switches(uint64_t switches)
{
	struct host host = { SOUND, 4000, 400, 3600, .busy = 400, .idle = 3600 };
	struct tally_facts facts = facts_of(&host);

	facts.sum[SUM_CONTEXT_SWITCHES] = switches;
	return figures_audit(host.event, facts);
}

static void many_wakeups_are_a_note(void **state)
{
	g_autoptr(json_t) few = audit_with_switches(400 * 2000);
	g_autoptr(json_t) many = audit_with_switches(400 * 20000);

	assert_null(figures_finding(few, "accounts_disagree"));
	figures_expect(many, "sound", "");
	assert_text(figures_finding(many, "accounts_disagree"), "message", "switched 20,000 times");
}

static void a_timer_that_moves_with_its_tasks_may_fall_behind(void **state)
{
	static const struct {
		const char *verdict;
		unsigned count, sampled, period_ms, switches_per_s;
		bool per_task;
	} captures[] = {
		{ "sound", 400, 300, 1, 20000, true },	 { "sound", 400, 300, 1, 20000 },
		{ "suspect", 400, 300, 1, 5000, true },	 { "suspect", 400, 300, 50, 20000, true },
		{ "suspect", 400, 200, 1, 90000, true }, { "suspect", 400, 500, 1, 20000, true },
		{ "suspect", 4000, 3000, 1, 200000 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(captures); i++) {
		struct tally_facts facts = facts_of(&(struct host){ .count = captures[i].count });

		facts.flags |= captures[i].per_task ? TALLY_FLAG(PER_TASK) : 0;
		facts.sum[SUM_CONTEXT_SWITCHES] = (u128)captures[i].switches_per_s * SECONDS;
		figures_add_samples(&facts, captures[i].sampled * 1000 / captures[i].period_ms,
				    captures[i].period_ms * NS_PER_MS);

		g_autoptr(json_t) audit = figures_audit("cpu-clock", facts);

		assert_string_equal(json_string_value(figures_at(audit, "verdict")),
				    captures[i].verdict);
		assert_non_null(figures_finding(audit, "samples_unexplained"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_are_held_against_the_kernels_account),
		cmocka_unit_test(figures_that_were_not_measured_together_are_not_compared),
		cmocka_unit_test(a_findings_share_follows_from_its_figures),
		cmocka_unit_test(a_throttle_of_an_idle_cpu_hides_nothing),
		cmocka_unit_test(what_a_stopped_tracepoint_missed_is_throttled),
		cmocka_unit_test(a_stopped_counter_is_judged_on_busy_time),
		cmocka_unit_test(many_wakeups_are_a_note),
		cmocka_unit_test(a_timer_that_moves_with_its_tasks_may_fall_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
