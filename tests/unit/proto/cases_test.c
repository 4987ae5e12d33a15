/* Five reports from Linux mailing lists, whose figures had to be judged by hand. */
#include "tests/unit/proto/figures.h"

static void a_period_that_jumps_to_2e13_is_unstable(void **state)
{
	struct tally_facts facts = figures_counted(0, 5 * NS_PER_S);

	facts.flags |= TALLY_FLAG(FREQUENCY) | TALLY_FLAG(COUNT_UNKNOWN);
	figures_add_samples(&facts, 127, 750000);
	figures_add_samples(&facts, 4, 20000000000000);

	g_autoptr(json_t) audit = figures_audit("cycles", facts);

	figures_expect(audit, "suspect", "period_unstable");
	assert_text(audit, "findings.0.message", "20,000,000,000,000");
	assert_number(audit, "events.0.samples.kept", 131);
}

static json_t *audit_pinned_pair(struct tally_facts leader, struct tally_facts sibling)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	leader.flags |= TALLY_FLAG(PINNED);
	sibling.flags |= TALLY_FLAG(PINNED);
	figures_enter(audit, "host", "instructions", 0, 0, leader);
	figures_enter(audit, "host", "instructions", 1, 0, sibling);
	return figures_json(audit);
}

static void a_pinned_group_on_a_good_kernel_is_sound(void **state)
{
	g_autoptr(json_t) audit = audit_pinned_pair(figures_sampled(946379875, 946, 1000000),
						    figures_sampled(946365218, 473, 2000000));

	figures_expect(audit, "sound", "");
	assert_int_equal(json_array_size(figures_at(audit, "findings")), 0);
	assert_number(audit, "events.0.ledger.pending", 379875);
	assert_number(audit, "events.1.ledger.pending", 365218);
}

static void a_sibling_that_stops_is_skew_with_eight_overflows_missing(void **state)
{
	g_autoptr(json_t) audit = audit_pinned_pair(figures_sampled(946373080, 938, 1000000),
						    figures_sampled(653373058, 318, 2000000));

	figures_expect(audit, "suspect", "group_skew samples_unexplained");
	assert_number(audit, "events.0.ledger.unexplained", 8 * 1000000);
	assert_number(audit, "events.1.ledger.unexplained", 8 * 2000000);
	assert_text(audit, "findings.1.message", " 8 samples");
	assert_text(audit, "findings.2.message", " 8 samples");
	assert_text(audit, "findings.2.severity", "warning");
}

static void eight_equal_copies_are_sound(void **state)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();

	figures_enter(audit, "host", "cycles", 0, 0, figures_counted(1846674979, NS_PER_S));
	for (unsigned i = 1; i <= 8; i++)
		figures_enter(audit, "host", "instructions", i, i,
			      figures_counted(5643478284, NS_PER_S));

	g_autoptr(json_t) json = figures_json(audit);

	figures_expect(json, "sound", "");
	assert_float_equal(json_real_value(figures_at(json, "metrics.0.value")), 3.056, 0.001);
}

static void eight_different_answers_are_suspect(void **state)
{
	static const struct {
		uint64_t scaled;
		double running;
	} rows[] = {
		{ 1784251390, .3380 },	{ 388784218053, .3425 }, { 29210705287, .3469 },
		{ 29130543782, .3444 }, { 386106445334, .3393 }, { 24142195608, .3326 },
		{ 24634254460, .3259 }, { 313401323744, .3358 }, { 5326841700, .3334 },
	};
	g_autoptr(TallyAudit) audit = tally_audit_new();

	for (unsigned i = 0; i < G_N_ELEMENTS(rows); i++)
		figures_enter(audit, "host", i ? "instructions" : "cycles", i, i,
			      figures_scaled(rows[i].scaled, rows[i].running));

	g_autoptr(json_t) json = figures_json(audit);

	figures_expect(json, "suspect", "duplicates_disagree implausible_ratio multiplexed");
	assert_text(figures_finding(json, "implausible_ratio"), "message", "218 instructions per");
	assert_text(figures_finding(json, "duplicates_disagree"), "message",
		    "8 copies of one event give from 5,326,841,700 to 388,784,218,053");
	assert_text(json, "events.8.state", "scaled");
	assert_number(json, "events.8.scaled", 5326841700);
}

static void samples_with_no_callers_are_degraded(void **state)
{
	struct tally_facts facts = figures_sampled(252 + 223 + 175, 252 + 223 + 175, 1);

	facts.sum[SUM_ENDING + TALLY_ENDING(ROOT)] = 51 + 37 + 44;
	facts.sum[SUM_ENDING + TALLY_ENDING(MISSING)] = 201 + 186 + 131;

	g_autoptr(json_t) audit = figures_audit("page-faults", facts);

	figures_expect(audit, "degraded", "stacks_missing");
	assert_number(audit, "events.0.stacks.complete", 132);
	assert_number(audit, "events.0.stacks.missing", 518);
}

static void too_many_samples_are_as_bad_as_too_few(void **state)
{
	static const int64_t kept[] = { 28784, 24063, 22788, 30449, 15335,
					30557, 24010, 23866, 24877, 24330 };
	g_autoptr(GPtrArray) runs =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_audit_free);

	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
		g_ptr_array_add(runs, tally_audit_new());
		figures_enter(runs->pdata[i], "host", "branches:u", 0, 0,
			      figures_sampled(23851, kept[i], 1));
	}

	g_autoptr(json_t) json = figures_runs_json((const TallyAudit **)runs->pdata, runs->len);

	figures_expect(json, "suspect", "run_variance samples_unexplained");
	assert_number(json, "runs.0.events.0.ledger.unexplained", 23851 - 28784);
	assert_text(json, "runs.0.findings.0.message", "more than");
	assert_number(json, "runs.4.events.0.ledger.unexplained", 23851 - 15335);
	assert_text(json, "runs.4.findings.0.message", "less than");
}

static void samples_that_vary_with_brief_tasks_are_no_contradiction(void **state)
{
	static const int64_t kept[] = { 24, 41, 30, 26, 39 };
	g_autoptr(GPtrArray) runs =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_audit_free);

	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
		struct tally_facts facts = figures_sampled(9600, kept[i], 100);

		facts.sum[SUM_EXITED_TASKS] = 63;
		facts.sum[SUM_EXITED_BOUND] = 2 * facts.sum[SUM_EXITED_TASKS] * 99;
		g_ptr_array_add(runs, tally_audit_new());
		figures_enter(runs->pdata[i], "host", "page-faults", 0, 0, facts);
	}

	g_autoptr(json_t) json = figures_runs_json((const TallyAudit **)runs->pdata, runs->len);

	figures_expect(json, "degraded", "short_lived_tasks");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_period_that_jumps_to_2e13_is_unstable),
		cmocka_unit_test(a_pinned_group_on_a_good_kernel_is_sound),
		cmocka_unit_test(a_sibling_that_stops_is_skew_with_eight_overflows_missing),
		cmocka_unit_test(eight_equal_copies_are_sound),
		cmocka_unit_test(eight_different_answers_are_suspect),
		cmocka_unit_test(samples_with_no_callers_are_degraded),
		cmocka_unit_test(too_many_samples_are_as_bad_as_too_few),
		cmocka_unit_test(samples_that_vary_with_brief_tasks_are_no_contradiction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
