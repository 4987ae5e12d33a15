/* A rollup's table of costs gives back what random stacks put in, and refuses what is damaged. */
#include "collector/store/rollup/cost_table.h"

#include "tests/support/unit.h"

#define SERVICES 3
#define FUNCTIONS 40
#define MOST_DEPTH 6

struct truth {
	double self[SERVICES][FUNCTIONS], total[SERVICES][FUNCTIONS], weight[SERVICES];
	int service;
	size_t n_rows;
};

static void add_stack(Summary *summary, GRand *random, struct truth *truth, int service)
{
	uint32_t node = tally_profile_stem(summary->profile, "app", NULL);
	int weight = g_rand_int_range(random, 1000, 100000), function = 0;
	bool seen[FUNCTIONS] = { false };

	for (int depth = g_rand_int_range(random, 1, MOST_DEPTH); depth; depth--) {
		function = g_rand_int_range(random, 0, FUNCTIONS);
		node = tally_profile_child(summary->profile, node,
					   tally_profile_name(summary->profile,
							      tally_digits(function).text,
							      KIND_USER));
		truth->total[service][function] += seen[function] ? 0 : weight;
		seen[function] = true;
	}
	truth->self[service][function] += weight;
	truth->weight[service] += weight;
	tally_profile_add(summary->profile, SIDE_MAIN, node, 1, weight);
}

/* The set is pruned hard, which must not change any cost. */
static GBytes *random_table(uint32_t seed, struct truth *truth)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autoptr(SummarySet) set = summary_set_new(true, 8);

	for (int service = 0; service < SERVICES; service++) {
		Summary *summary = summary_set_sum(set, tally_digits(service).text);

		for (int i = 0; i < 500; i++)
			add_stack(summary, random, truth, service);
		summary_set_trim(set, summary);
	}
	return cost_table_pack(set, 1);
}

static bool check_service(void *context, const char *name, double samples, double weight)
{
	struct truth *truth = context;

	truth->service = (int)g_ascii_strtoll(name, NULL, 10);
	assert_true(samples == 500 && weight == truth->weight[truth->service]);
	return truth->service != 1;
}

static void check_row(void *context, const struct cost_row *row)
{
	struct truth *truth = context;
	int service = truth->service, function = (int)g_ascii_strtoll(row->name.text, NULL, 10);

	if (row->name.kind == KIND_MARKER)
		return;
	assert_float_equal(row->self / truth->weight[service],
			   truth->self[service][function] / truth->weight[service], 1e-6);
	assert_float_equal(row->total / truth->weight[service],
			   truth->total[service][function] / truth->weight[service], 1e-6);
	truth->n_rows++;
}

static void costs_come_back_and_a_service_can_be_skipped(void **state)
{
	for (uint32_t seed = 0; seed < 20; seed++) {
		struct truth truth = { 0 };
		g_autoptr(GBytes) table = random_table(seed, &truth);

		assert_true(cost_table_read(
			cursor_over(g_bytes_get_data(table, NULL), g_bytes_get_size(table)),
			&(struct cost_table_reader){ check_service, check_row, &truth }, NULL));
		assert_int_equal(truth.n_rows, (SERVICES - 1) * FUNCTIONS);
	}
}

static bool take_service(void *context, const char *name, double samples, double weight)
{
	return true;
}

static void take_row(void *context, const struct cost_row *row)
{
}

static void a_table_that_is_cut_within_a_service_is_damaged(void **state)
{
	g_autoptr(GBytes) table = random_table(1, &(struct truth){ 0 });
	size_t n_accepted = 0;

	for (size_t size = 1; size < g_bytes_get_size(table); size++)
		n_accepted += cost_table_read(cursor_over(g_bytes_get_data(table, NULL), size),
					      &(struct cost_table_reader){ take_service, take_row },
					      NULL);
	assert_int_equal(n_accepted, SERVICES - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(costs_come_back_and_a_service_can_be_skipped),
		cmocka_unit_test(a_table_that_is_cut_within_a_service_is_damaged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
