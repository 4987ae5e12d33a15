/* Counts of replicas, against simulated ones whose turns start at random and are never on time. */
#include "collector/query/replicas.h"

#include <math.h>

#include "tally/base/units.h"
#include "tests/support/unit.h"

#define START_NS (1800000000 * NS_PER_S)

static void add_window(struct pushed_snapshots *snapshots, int64_t from_ns, int64_t to_ns)
{
	snapshots->first_ns = snapshots->count++ ? MIN(snapshots->first_ns, from_ns) : from_ns;
	snapshots->end_ns = MAX(snapshots->end_ns, to_ns);
	snapshots->covered_ns += (double)(to_ns - from_ns);
}

static void simulate(GRand *random, int n_replicas, int64_t interval_ns, int64_t length_ns,
		     struct tally_range bucket, struct pushed_snapshots *all,
		     struct pushed_snapshots *some)
{
	for (int i = 0; i < n_replicas; i++) {
		int64_t due_ns = START_NS + (int64_t)(g_rand_double(random) * (double)interval_ns);

		for (int64_t from_ns = due_ns, to_ns; from_ns < START_NS + length_ns;
		     from_ns = to_ns) {
			due_ns += interval_ns;
			to_ns = due_ns + g_rand_int_range(random, 0, 5) * NS_PER_MS;
			add_window(all, from_ns, to_ns);
			if (from_ns >= bucket.from_ns && from_ns < bucket.to_ns)
				add_window(some, from_ns, to_ns);
		}
	}
}

static void steady_replicas_are_counted_at_any_step(void **state)
{
	static const int intervals[] = { 10, 15, 60 }, steps[] = { 10, 20, 30, 60, 120, 300 };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned n_buckets = 0, n_wrong = 0;

	for (int round = 0; round < 2000; round++) {
		int n_replicas = g_rand_int_range(random, 1, round % 2 ? 4 : 40);
		int64_t interval_ns = intervals[round % 3] * NS_PER_S;
		int64_t step_ns =
			steps[g_rand_int_range(random, 0, G_N_ELEMENTS(steps))] * NS_PER_S;
		struct tally_range bucket = { START_NS + step_ns, START_NS + 2 * step_ns };
		struct pushed_snapshots all = { 0 }, some = { 0 };

		simulate(random, n_replicas, interval_ns, 3600 * NS_PER_S, bucket, &all, &some);
		assert_true(fabs(replicas_count(&all) / n_replicas - 1) < 0.02);
		if (!some.count)
			continue;
		n_buckets++;
		n_wrong += fabs(replicas_count_in(&some, bucket, &all) / n_replicas - 1) > 0.02;
	}
	assert_true(n_buckets > 1500 && n_wrong < n_buckets / 100);
}

static void replicas_that_come_for_a_while_count_for_that_while(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	struct tally_range early = { START_NS + 60 * NS_PER_S, START_NS + 120 * NS_PER_S };
	struct tally_range late = { START_NS + 1800 * NS_PER_S, START_NS + 1860 * NS_PER_S };
	struct pushed_snapshots all = { 0 }, in_early = { 0 }, in_late = { 0 }, unused = { 0 };

	simulate(random, 2, 10 * NS_PER_S, 3600 * NS_PER_S, late, &all, &in_late);
	simulate(random, 2, 10 * NS_PER_S, 3600 * NS_PER_S, early, &unused, &in_early);
	simulate(random, 6, 10 * NS_PER_S, 900 * NS_PER_S, early, &all, &in_early);
	assert_true(fabs(replicas_count(&all) - 3.5) < 0.05);
	assert_true(replicas_count_in(&in_early, early, &all) == 8);
	assert_true(replicas_count_in(&in_late, late, &all) == 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steady_replicas_are_counted_at_any_step),
		cmocka_unit_test(replicas_that_come_for_a_while_count_for_that_while),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
