#include "collector/fleet/plan.h"

#include "collector/fleet/reports.h"
#include "tests/support/unit.h"

#define AGENT "00112233445566778899aabbccddeeff"

static Plan *plan_of_fraction(double fraction, unsigned number)
{
	g_autoptr(json_t) request = json_pack("{sf}", "fraction", fraction);
	Plan *plan = plan_new(request, NS_PER_S, NULL);

	g_free(plan->id);
	plan->id = g_strdup_printf("plan-%u", number);
	return plan;
}

/* Clones, which share an agent id. */
static GHashTable *fleet_of(unsigned size)
{
	GHashTable *hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned i = 0; i < size; i++)
		g_hash_table_add(hosts, g_strdup_printf(AGENT "web-%u", i));
	return hosts;
}

static bool selects(const Plan *plan, unsigned host)
{
	g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree char *name = g_strdup_printf("web-%u", host);

	g_hash_table_insert(labels, "agent", AGENT);
	g_hash_table_insert(labels, "host", name);
	return plan_selects(plan, &(struct plan_host){ labels, tally_version_1_labels });
}

static void a_fraction_is_exact_and_each_poll_agrees_with_the_draw(void **state)
{
	static const struct {
		double fraction;
		unsigned hosts, drawn;
	} cases[] = {
		{ 0.07, 100, 7 }, { 0.001, 3, 1 }, { 0.5, 5, 3 }, { 1, 9, 9 }, { 0.1, 2000, 200 }
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(Plan) plan = plan_of_fraction(cases[i].fraction, i);
		g_autoptr(GHashTable) hosts = fleet_of(cases[i].hosts);

		plan_draw(plan, hosts);
		assert_int_equal(g_hash_table_size(hosts), cases[i].drawn);
		for (unsigned host = 0; host < cases[i].hosts; host++) {
			g_autofree char *key = g_strdup_printf(AGENT "web-%u", host);

			assert_int_equal(selects(plan, host), g_hash_table_contains(hosts, key));
		}
	}
}

static void every_host_has_the_same_chance(void **state)
{
	unsigned times[10] = { 0 };

	for (unsigned round = 0; round < 1000; round++) {
		g_autoptr(Plan) plan = plan_of_fraction(0.2, round);
		g_autoptr(GHashTable) hosts = fleet_of(G_N_ELEMENTS(times));

		plan_draw(plan, hosts);
		for (unsigned host = 0; host < G_N_ELEMENTS(times); host++)
			times[host] += selects(plan, host);
	}
	for (unsigned host = 0; host < G_N_ELEMENTS(times); host++)
		assert_in_range(times[host], 150, 250);
}

/* A key is CAPTURE/AGENT-HOST/STEP, so no field may reach into another's place. */
static void a_report_is_stored_under_its_own_key_or_refused(void **state)
{
	static const char *const texts[] = {
		AGENT, "fleet-1", "done", "", "a/b", (AGENT "/"), NULL
	};
	const size_t n = G_N_ELEMENTS(texts);
	unsigned accepted = 0;

	for (size_t i = 0; i < n * n * n; i++) {
		const char *agent = texts[i % n], *id = texts[i / n % n], *step = texts[i / n / n];
		g_autoptr(json_t) body = json_pack("{ss? ss s[{ss? ss?}]}", "agent", agent, "host",
						   "h", "captures", "id", id, "state", step);
		g_autoptr(GArray) documents = reports_parse(body, NS_PER_S, NULL);

		if (!documents)
			continue;

		g_autofree char *key = g_strconcat(id, "/" AGENT "-aaa9402664f1a41f/done", NULL);
		assert_string_equal(g_array_index(documents, struct store_document, 0).key, key);
		assert_null(strchr(id, '/'));
		accepted++;
	}
	assert_int_equal(accepted, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_fraction_is_exact_and_each_poll_agrees_with_the_draw),
		cmocka_unit_test(every_host_has_the_same_chance),
		cmocka_unit_test(a_report_is_stored_under_its_own_key_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
