/* Properties of the audit over random facts, whether they make sense or not. */
#include "tests/unit/proto/figures.h"

#define ROUNDS 1500
#define WINDOWS 24

static const char *const events[] = { "cpu-clock", "instructions", "cycles", "instructions" };
static const char *const hosts[] = { "a", "b", "c" };

/* Of any magnitude, and often 0. */
static uint64_t any_number(GRand *rand)
{
	uint64_t bits = (uint64_t)g_rand_int(rand) << 32 | g_rand_int(rand);

	return g_rand_int_range(rand, 0, 3) ? bits >> g_rand_int_range(rand, 0, 64) : 0;
}

static struct tally_facts any_facts(GRand *rand, uint64_t flags)
{
	struct tally_facts facts = { .flags = flags | TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED) };

	for (int i = 0; i < TALLY_SUMS; i++)
		facts.sum[i] = any_number(rand);
	for (int i = 0; i < TALLY_LOWS; i++)
		facts.low[i] = any_number(rand);
	for (int i = 0; i < TALLY_HIGHS; i++)
		facts.high[i] = any_number(rand);
	for (int i = 0; i < TALLY_REALS; i++)
		facts.real[i] = g_rand_int(rand);
	facts.sum[SUM_RUNNING_NS] += 1;
	if (g_rand_boolean(rand))
		facts.low[LOW_PERIOD] = facts.high[HIGH_PERIOD];
	return facts;
}

static i128 term(const json_t *event, const char *name)
{
	return tally_json_sum_value(json_object_get(figures_at(event, "ledger"), name));
}

static void the_ledger_always_adds_up(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(TallyAudit) audit = tally_audit_new();
		u128 count = 0, exited_bound = 0, throttling = 0;
		const char *name;
		json_t *value;
		i128 sum = 0;

		for (int n = g_rand_int_range(rand, 1, 5); n; n--) {
			struct tally_facts facts = any_facts(rand, 0);

			figures_enter(audit, hosts[g_rand_int_range(rand, 0, 3)], events[round % 2],
				      0, 0, facts);
			count += facts.sum[SUM_COUNT];
			exited_bound += facts.sum[SUM_EXITED_BOUND];
			throttling += facts.sum[SUM_THROTTLES] + facts.sum[SUM_THROTTLED_NS] +
				      facts.sum[SUM_THROTTLED_WEIGHT];
		}

		g_autoptr(json_t) json = figures_json(audit);
		const json_t *event = figures_at(json, "events.0");

		json_object_foreach ((json_t *)figures_at(event, "ledger"), name, value)
			sum += tally_json_sum_value(value);
		assert_number(event, "count", count);
		assert_true(sum == (i128)count);
		assert_true(term(event, "short_lived") >= 0);
		assert_true(term(event, "short_lived") <= (i128)exited_bound);
		assert_true(term(event, "throttled") >= 0);
		assert_true(throttling || term(event, "throttled") == 0);
	}
}

static char *dump(const TallyAudit *audit)
{
	g_autoptr(json_t) json = figures_json(audit);
	GString *text = g_string_new(NULL);

	figures_describe(text, audit);
	tally_json_dump(text, json, false);
	return g_string_free(text, false);
}

struct cell {
	unsigned host, position;
	struct tally_facts facts;
};

static void enter_cell(TallyAudit *audit, const struct cell *cell)
{
	figures_enter(audit, hosts[cell->host], events[cell->position], cell->position,
		      cell->position / 2, cell->facts);
}

/* As tiers do: some windows of one host and event are added beforehand, and the order changes. */
static void merge_and_shuffle(GRand *rand, struct cell *cells)
{
	for (int i = 0; i < 4 * WINDOWS; i++) {
		struct cell *a = &cells[g_rand_int_range(rand, 0, WINDOWS)];
		struct cell *b = &cells[g_rand_int_range(rand, 0, WINDOWS)];
		struct cell swapped = *a;

		if (a != b && a->host == b->host && a->position == b->position) {
			tally_facts_add(&swapped.facts, &b->facts);
			b->facts = (struct tally_facts){ 0 };
		}
		*a = *b;
		*b = swapped;
	}
}

static void facts_split_any_way_give_the_same_answer(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(2);

	for (int round = 0; round < ROUNDS / 10; round++) {
		g_autoptr(TallyAudit) plain = tally_audit_new(), mixed = tally_audit_new();
		struct cell cells[WINDOWS];

		for (int i = 0; i < WINDOWS; i++) {
			uint64_t flags = 1u << g_rand_int_range(rand, 0, 16);

			cells[i].host = g_rand_int_range(rand, 0, G_N_ELEMENTS(hosts));
			cells[i].position = g_rand_int_range(rand, 0, G_N_ELEMENTS(events));
			cells[i].facts = any_facts(rand, flags);
			enter_cell(plain, &cells[i]);
		}
		merge_and_shuffle(rand, cells);
		for (int i = 0; i < WINDOWS; i++)
			enter_cell(mixed, &cells[i]);

		g_autofree char *expected = dump(plain), *found = dump(mixed);

		assert_string_equal(found, expected);
	}
}

/* A perfect counter and sampler, cut into windows, of which a query sees any stretch. */
static void any_stretch_of_a_perfect_run_is_sound(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(TallyAudit) audit = tally_audit_new();
		uint64_t period = g_rand_int_range(rand, 1, 5000), total = 0;
		uint64_t first = g_rand_int_range(rand, 1, WINDOWS);

		for (uint64_t window = 1; window <= WINDOWS; window++) {
			uint64_t count = g_rand_int_range(rand, 0, 20000);
			struct tally_facts facts = figures_sampled(
				count, (total + count) / period - total / period, period);

			total += count;
			facts.low[LOW_WINDOW] = facts.high[HIGH_WINDOW] = window;
			if (window >= first)
				figures_enter(audit, "host", "page-faults", 0, 0, facts);
		}

		g_autoptr(json_t) json = figures_json(audit);

		figures_expect(json, "sound", "");
		assert_number(json, "events.0.ledger.unexplained", 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_ledger_always_adds_up),
		cmocka_unit_test(facts_split_any_way_give_the_same_answer),
		cmocka_unit_test(any_stretch_of_a_perfect_run_is_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
