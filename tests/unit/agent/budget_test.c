#include "agent/control/budget.h"

#include "agent/uplink/backoff.h"
#include "tests/support/unit.h"

#define TICK_NS (2 * NS_PER_S)
#define SAMPLE_NS (50 * NS_PER_US)

/* An agent on four CPUs with a budget of 1%, which is 0.04 of a core. */
struct host {
	struct budget budget;
	struct usage usage;
	double share;
	double fixed_cores; /* what it costs whatever the share */
};

static struct host new_host(void)
{
	return (struct host){ { 0.01, 100 * MIB }, { .rss_bytes = 20 * MIB, .cpus = 4 }, 1 };
}

/* Keeping every sample would cost `cores`. Returns what it did cost on average. */
static double pass(struct host *host, int seconds, double cores)
{
	int64_t before_ns = host->usage.cpu_ns;

	for (int64_t ns = 0; ns < seconds * NS_PER_S; ns += TICK_NS) {
		host->usage.at_ns += TICK_NS;
		host->usage.cpu_ns +=
			(int64_t)((host->fixed_cores + cores * host->share) * TICK_NS);
		host->usage.samples = (uint64_t)(cores * TICK_NS / SAMPLE_NS);
		host->share = budget_update(&host->budget, host->usage);
	}
	return (double)(host->usage.cpu_ns - before_ns) / NS_PER_S / seconds;
}

static void within_the_budget_nothing_is_shed_even_in_a_burst(void **state)
{
	struct host host = new_host();

	pass(&host, 600, 0.039);
	assert_true(host.share == 1);
	pass(&host, 2, 1);
	assert_true(host.share == 1);
}

static void past_the_budget_it_settles_just_under_and_recovers(void **state)
{
	static const double loads[] = { 0.06, 0.2, 1, 3 };

	for (size_t i = 0; i < G_N_ELEMENTS(loads); i++) {
		struct host host = new_host();

		pass(&host, 200, loads[i]);

		double cost = pass(&host, 600, loads[i]);
		assert_true(cost <= 0.04 && cost > 0.025);
		pass(&host, 600, 0.01);
		assert_true(host.share == 1);
	}
}

static void a_cost_that_thinning_cannot_cut_does_not_take_the_profile(void **state)
{
	struct host host = new_host();

	host.fixed_cores = 0.05;

	double cost = pass(&host, 600, 0.004);

	assert_true(host.share > 0.45 && host.share < 0.55);
	assert_true(cost < host.fixed_cores + 0.004);
}

static void past_the_memory_limit_it_sheds_until_clear_of_it(void **state)
{
	struct host host = new_host();

	host.usage.rss_bytes = 101 * MIB;
	pass(&host, 30, 0.001);
	assert_true(host.budget.over_memory && host.share == BUDGET_LEAST_SHARE);
	host.usage.rss_bytes = 99 * MIB;
	pass(&host, 30, 0.001);
	assert_true(host.budget.over_memory);
	host.usage.rss_bytes = 80 * MIB;
	pass(&host, 30, 0.001);
	assert_true(!host.budget.over_memory && host.share == 1);
}

static void backoff_doubles_with_jitter_and_honours_retry_after(void **state)
{
	struct backoff backoff = { 1000, 16000 };
	int64_t least = INT64_MAX, most = 0;

	for (int64_t ceiling = 1000; ceiling <= 16000; ceiling *= 2)
		assert_in_range(backoff_next(&backoff, 0), ceiling / 2, ceiling);
	for (int i = 0; i < 2000; i++) {
		int64_t wait = backoff_next(&backoff, 50000);

		least = MIN(least, wait);
		most = MAX(most, wait);
	}
	assert_in_range(least, 58000, 59000);
	assert_in_range(most, 65000, 66000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(within_the_budget_nothing_is_shed_even_in_a_burst),
		cmocka_unit_test(past_the_budget_it_settles_just_under_and_recovers),
		cmocka_unit_test(a_cost_that_thinning_cannot_cut_does_not_take_the_profile),
		cmocka_unit_test(past_the_memory_limit_it_sheds_until_clear_of_it),
		cmocka_unit_test(backoff_doubles_with_jitter_and_honours_retry_after),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
