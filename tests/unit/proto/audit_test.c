/* Each rule on both sides of its threshold, and what the audit does with the unknown. */
#include <math.h>

#include "tally/audit/counter.h"
#include "tests/unit/proto/figures.h"

#define MISSING (SUM_ENDING + TALLY_ENDING(MISSING))
#define COPY_END (SUM_ENDING + TALLY_ENDING(COPY_END))

/* 10,000 samples at period 100, with `more` added to its facts. */
static const struct threshold {
	const char *event, *code, *verdict; /* sound, for a note */
	struct tally_facts more;
} thresholds[] = {
	{ "page-faults", NULL, "sound", { .sum = { [SUM_COUNT] = 99 } } },
	{ "page-faults", "samples_unexplained", "sound", { .sum = { [SUM_COUNT] = 4000 } } },
	{ "page-faults", "samples_unexplained", "suspect", { .sum = { [SUM_COUNT] = 6000 } } },
	{ "cpu-clock", NULL, "sound", { .sum = { [SUM_COUNT] = 49 * NS_PER_MS } } },
	/* Idle time must not widen the slack. */
	{ "cpu-clock",
	  "samples_unexplained",
	  "suspect",
	  { .sum = { [SUM_COUNT] = 11 * NS_PER_S,
		     [SUM_EXCLUDED_WEIGHT] = 10 * NS_PER_S,
		     [SUM_EXCLUDED] = 1000 } } },
	{ "cpu-clock",
	  "samples_unexplained",
	  "suspect",
	  { .sum = { [SUM_COUNT] = 51 * NS_PER_MS } } },
	{ "cycles",
	  NULL,
	  "sound",
	  { .sum = { [SUM_COUNT] = 90000 }, .flags = TALLY_FLAG(FREQUENCY) } },
	{ "cpu-clock:u",
	  "samples_unexplained",
	  "sound",
	  { .sum = { [SUM_COUNT] = NS_PER_S }, .flags = TALLY_FLAG(EXCLUDED_UNKNOWN) } },
	{ "cpu-clock:u",
	  "samples_unexplained",
	  "suspect",
	  { .sum = { [SUM_EXCLUDED_WEIGHT] = NS_PER_S, [SUM_EXCLUDED] = 1000 },
	    .flags = TALLY_FLAG(EXCLUDED_UNKNOWN) } },
	{ "page-faults",
	  "samples_lost",
	  "sound",
	  { .sum = { [SUM_COUNT] = 9000, [SUM_LOST] = 90, [SUM_LOST_WEIGHT] = 9000 } } },
	{ "page-faults",
	  "samples_lost",
	  "degraded",
	  { .sum = { [SUM_COUNT] = 11000, [SUM_LOST] = 110, [SUM_LOST_WEIGHT] = 11000 } } },
	{ "cpu-clock", "samples_lost", "sound", { .sum = { [SUM_LOST] = 5000 } } },
	/* Idle time must not water a loss down. */
	{ "cpu-clock",
	  "samples_lost",
	  "degraded",
	  { .sum = { [SUM_COUNT] = 99011000,
		     [SUM_EXCLUDED_WEIGHT] = 99000000,
		     [SUM_EXCLUDED] = 990000,
		     [SUM_LOST] = 110,
		     [SUM_LOST_WEIGHT] = 11000 } } },
	{ "page-faults",
	  "samples_lost",
	  "degraded",
	  { .sum = { [SUM_COUNT] = 50000,
		     [SUM_DROPPED] = 500,
		     [SUM_DROPPED_WEIGHT] = 50000,
		     [SUM_SHED] = 500 } } },
	{ "page-faults",
	  NULL,
	  "sound",
	  { .sum = { [SUM_COUNT] = 50000,
		     [SUM_DROPPED] = 500,
		     [SUM_DROPPED_WEIGHT] = 50000,
		     [SUM_FILTERED] = 500 } } },
	{ "cycles",
	  "throttled",
	  "sound",
	  { .sum = { [SUM_THROTTLES] = 1, [SUM_THROTTLED_NS] = NS_PER_MS } } },
	{ "cycles",
	  "throttled",
	  "degraded",
	  { .sum = { [SUM_THROTTLES] = 9, [SUM_THROTTLED_NS] = 20 * NS_PER_MS } } },
	{ "sched:sched_stat_runtime",
	  "throttled",
	  "degraded",
	  { .sum = { [SUM_THROTTLES] = 1, [SUM_COUNT] = 4000000 } } },
	{ "cpu-clock",
	  "short_lived_tasks",
	  "sound",
	  { .sum = { [SUM_COUNT] = 200000,
		     [SUM_EXITED_TASKS] = 9000,
		     [SUM_EXITED_BOUND] = 900000 } } },
	{ "cpu-clock",
	  "short_lived_tasks",
	  "sound",
	  { .sum = { [SUM_COUNT] = 800000,
		     [SUM_EXITED_TASKS] = 9000,
		     [SUM_EXITED_BOUND] = 900000 } } },
	{ "cpu-clock",
	  "short_lived_tasks",
	  "degraded",
	  { .sum = { [SUM_COUNT] = 300000,
		     [SUM_EXITED_TASKS] = 30000,
		     [SUM_EXITED_BOUND] = 3000000 } } },
	{ "page-faults",
	  "short_lived_tasks",
	  "degraded",
	  { .sum = { [SUM_COUNT] = 1100000,
		     [SUM_EXITED_TASKS] = 19000,
		     [SUM_EXITED_BOUND] = 1900000 } } },
	{ "cpu-clock", NULL, "sound", { .sum = { [COPY_END] = 40 } } },
	{ "cpu-clock", "stacks_missing", "sound", { .sum = { [COPY_END] = 1900 } } },
	{ "cpu-clock",
	  "stacks_missing",
	  "degraded",
	  { .sum = { [COPY_END] = 1900, [MISSING] = 200 } } },
	{ "cpu-clock", "symbols_missing", "sound", { .sum = { [SUM_UNNAMED_WEIGHT] = 1000000 } } },
	{ "cpu-clock",
	  "symbols_missing",
	  "degraded",
	  { .sum = { [SUM_UNNAMED_WEIGHT] = 300000, [SUM_SIDEBAND_LOST] = 7 } } },
	{ "cycles", "multiplexed", "sound", { .sum = { [SUM_ENABLED_NS] = 5 * NS_PER_MS } } },
	{ "cycles", "multiplexed", "degraded", { .sum = { [SUM_ENABLED_NS] = 20 * NS_PER_MS } } },
	{ "cycles",
	  "not_scheduled",
	  "degraded",
	  { .sum = { [SUM_ENABLED_NS] = NS_PER_S, [SUM_UNSCHEDULED_NS] = NS_PER_S } } },
	{ "cycles", "implausible_ratio", "suspect", { .sum = { [SUM_RUNNING_NS] = NS_PER_S } } },
	{ "cycles",
	  "batches_missing",
	  "degraded",
	  { .sum = { [SUM_WINDOWS] = 1 }, .high = { [HIGH_WINDOW] = 3 } } },
	{ "cycles",
	  "batches_missing",
	  "sound",
	  { .sum = { [SUM_WINDOWS] = 199, [SUM_STUBS] = 1 }, .high = { [HIGH_WINDOW] = 200 } } },
	{ "cycles", NULL, "sound", { .high = { [HIGH_CLOCK_AHEAD_NS] = 4 * NS_PER_S } } },
	{ "cycles",
	  "clock_skew",
	  "degraded",
	  { .high = { [HIGH_CLOCK_BEHIND_NS] = 6 * NS_PER_S } } },
};

static void each_rule_has_its_threshold(void **state)
{
	for (size_t i = 0; i < G_N_ELEMENTS(thresholds); i++) {
		const struct threshold *row = &thresholds[i];
		struct tally_facts facts = figures_sampled(1000000, 10000, 100);

		tally_facts_add(&facts, &row->more);

		g_autoptr(json_t) audit = figures_audit(row->event, facts);
		const json_t *first = json_array_get(figures_at(audit, "findings"), 0);

		if (g_strcmp0(json_string_value(json_object_get(first, "code")), row->code) != 0 ||
		    strcmp(json_string_value(figures_at(audit, "verdict")), row->verdict) != 0)
			fail_msg("row %zu gave %s", i, json_dumps(audit, 0));
		figures_expect(audit, row->verdict,
			       g_str_equal(row->verdict, "sound") ? "" : row->code);
	}
}

static void few_samples_and_their_flaws_are_only_notes(void **state)
{
	struct tally_facts facts = figures_sampled(400, 4, 100);

	facts.sum[MISSING] = 3;

	g_autoptr(json_t) audit = figures_audit("cpu-clock", facts);

	figures_expect(audit, "sound", "");
	assert_non_null(figures_finding(audit, "stacks_missing"));
	assert_text(figures_finding(audit, "few_samples"), "message", "4 samples");
}

static void a_heavy_sample_is_a_warning_only_in_frequency_mode(void **state)
{
	struct tally_facts facts = figures_sampled(1060000, 6, 10000);

	figures_add_samples(&facts, 1, 1000000);

	g_autoptr(json_t) late_timer = figures_audit("cpu-clock", facts);

	facts.flags |= TALLY_FLAG(FREQUENCY);

	g_autoptr(json_t) overshoot = figures_audit("cycles", facts);

	figures_expect(late_timer, "sound", "");
	assert_non_null(figures_finding(late_timer, "period_unstable"));
	figures_expect(overshoot, "suspect", "period_unstable");
}

static void unknown_is_null(void **state)
{
	struct tally_facts imported = figures_sampled(0, 500, 1),
			   user = figures_sampled(900, 5, 100);

	imported.flags |= TALLY_FLAG(COUNT_UNKNOWN) | TALLY_FLAG(LOSS_UNKNOWN);
	user.flags |= TALLY_FLAG(EXCLUDED_UNKNOWN);

	g_autoptr(TallyAudit) audit = tally_audit_new();

	figures_enter(audit, "host", "cycles", 0, 0, (struct tally_facts){ 0 });
	figures_enter(audit, "host", "instructions", 1, 1, figures_scaled(0, 0));
	figures_enter(audit, "host", "imported", 2, 2, imported);
	figures_enter(audit, "host", "cpu-clock:u", 3, 3, user);
	figures_enter(audit, "host", "asleep", 4, 4, figures_counted(0, 0));

	g_autoptr(json_t) json = figures_json(audit);

	figures_expect(json, "degraded", "not_scheduled");
	assert_text(json, "events.0.state", "not_supported");
	assert_unknown(json, "events.0.count");
	assert_text(json, "events.1.state", "not_counted");
	assert_unknown(json, "events.1.count");
	assert_unknown(json, "events.1.scaled");
	assert_unknown(json, "events.1.ledger");
	assert_unknown(json, "events.2.count");
	assert_unknown(json, "events.2.samples.lost");
	assert_unknown(json, "events.2.ledger.pending");
	assert_number(json, "events.2.ledger.sampled", 500);
	assert_unknown(json, "events.3.ledger.excluded");
	assert_unknown(json, "events.3.ledger.unexplained");
	assert_text(json, "events.4.state", "counted");
	assert_int_equal(json_array_size(figures_at(json, "metrics")), 0);
}

static json_t *audit_fleet(unsigned n_hosts, unsigned n_lossy)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	for (unsigned i = 0; i < n_hosts; i++) {
		g_autofree char *host = g_strdup_printf("web-%u", i);
		uint64_t lost = i < n_lossy ? 500 + i : 0;
		struct tally_facts facts = figures_sampled(100000, 1000 - lost, 100);

		facts.sum[SUM_LOST] = lost;
		facts.sum[SUM_LOST_WEIGHT] = lost * 100;
		figures_enter(audit, host, "cpu-clock", 0, 0, facts);
	}
	return figures_json(audit);
}

static void a_fleet_finding_is_a_share_and_names_its_worst_hosts(void **state)
{
	g_autoptr(json_t) one = audit_fleet(200, 1), many = audit_fleet(200, 8);

	figures_expect(one, "sound", "");
	assert_text(one, "findings.0.hosts.0", "web-0");
	figures_expect(many, "degraded", "samples_lost");
	assert_text(many, "findings.0.hosts.0", "web-7");
	assert_int_equal(json_array_size(figures_at(many, "findings.0.hosts")), 5);
}

static void opposite_errors_on_two_hosts_do_not_cancel(void **state)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	figures_enter(audit, "a", "page-faults", 0, 0, figures_sampled(1000, 900, 1));
	figures_enter(audit, "b", "page-faults", 0, 0, figures_sampled(1000, 1100, 1));

	g_autoptr(json_t) json = figures_json(audit);

	assert_number(json, "events.0.ledger.unexplained", 0);
	figures_expect(json, "suspect", "samples_unexplained");
}

static void sums_and_scaling_pass_64_bits(void **state)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();
	struct tally_facts facts = figures_counted(UINT64_MAX, UINT64_MAX - 1);

	facts.sum[SUM_RUNNING_NS] /= 2;
	facts.sum[SUM_ESTIMATE] *= 2;
	for (int i = 0; i < 1000; i++)
		figures_enter(audit, "host", "cycles", 0, 0, facts);

	g_autoptr(json_t) json = figures_json(audit);

	assert_number(json, "events.0.count", (u128)UINT64_MAX * 1000);
	assert_number(json, "events.0.scaled", (u128)UINT64_MAX * 2000);
}

static void a_silent_host_is_missing_and_a_late_one_is_not(void **state)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	tally_audit_add_coverage(audit, &(struct tally_audit_coverage){ "late", 600, 500 });
	figures_expect_sound(audit);
	tally_audit_add_coverage(audit,
				 &(struct tally_audit_coverage){ "gone\033", 600, 100, 0, true });

	g_autoptr(json_t) json = figures_json(audit);
	g_autoptr(GString) text = g_string_new(NULL);

	figures_expect(json, "degraded", "batches_missing");
	assert_number(json, "coverage.hosts", 2);
	assert_number(json, "coverage.silent_hosts", 1);
	assert_float_equal(json_real_value(figures_at(json, "coverage.share")), 0.5, 0);
	assert_text(json, "coverage.worst.0.host", "gone");
	figures_describe(text, audit);
	assert_contains(text->str, "worst on gone\\x1b\n");
}

static void a_scaled_value_has_its_spread_over_windows(void **state)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	for (uint64_t scaled = 1000; scaled <= 3000; scaled += 2000) {
		struct tally_facts facts = figures_scaled(scaled, 0.5);

		facts.real[REAL_RATE_SQUARES] = (double)scaled * scaled / NS_PER_S;
		figures_enter(audit, "host", "cycles", 0, 0, facts);
	}

	g_autoptr(json_t) json = figures_json(audit);

	assert_float_equal(json_real_value(figures_at(json, "events.0.spread")), 0.5, 1e-6);
}

static void a_ratio_comes_from_one_group_and_one_scope(void **state)
{
	static const struct tally_ratio_input inputs[] = {
		{ "cycles", 0, .value = 100 },
		{ "cpu-cycles", 1, .value = 200 },
		{ "instructions", 1, .value = 400 },
		{ "instructions", 2, .value = 400 },
		{ "instructions:u", 0, .value = 9 },
		{ "cpu_atom/cycles/", 3, .value = NAN },
		{ "cpu_atom/instructions/", 3, .value = 5 },
	};
	g_autoptr(GArray) ratios = tally_ratios_derive(inputs, G_N_ELEMENTS(inputs));
	const struct tally_ratio *ratio = (const struct tally_ratio *)ratios->data;

	assert_int_equal(ratios->len, 3);
	assert_true(ratio[0].value == 2 && ratio[0].one_group);
	assert_true(ratio[1].value == 4 && !ratio[1].one_group);
	assert_true(isnan(ratio[2].value));
}

static void samples_that_vary_with_their_count_are_no_finding(void **state)
{
	g_autoptr(TallyAudit) a = tally_audit_new(), b = tally_audit_new();

	figures_enter(a, "host", "cpu-clock", 0, 0, figures_sampled(100000, 1000, 100));
	figures_enter(b, "host", "cpu-clock", 0, 0, figures_sampled(300000, 3000, 100));

	g_autoptr(json_t) json = figures_runs_json((const TallyAudit *[]){ a, b }, 2);

	figures_expect(json, "sound", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_rule_has_its_threshold),
		cmocka_unit_test(few_samples_and_their_flaws_are_only_notes),
		cmocka_unit_test(a_heavy_sample_is_a_warning_only_in_frequency_mode),
		cmocka_unit_test(unknown_is_null),
		cmocka_unit_test(a_fleet_finding_is_a_share_and_names_its_worst_hosts),
		cmocka_unit_test(opposite_errors_on_two_hosts_do_not_cancel),
		cmocka_unit_test(sums_and_scaling_pass_64_bits),
		cmocka_unit_test(a_silent_host_is_missing_and_a_late_one_is_not),
		cmocka_unit_test(a_scaled_value_has_its_spread_over_windows),
		cmocka_unit_test(a_ratio_comes_from_one_group_and_one_scope),
		cmocka_unit_test(samples_that_vary_with_their_count_are_no_finding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
