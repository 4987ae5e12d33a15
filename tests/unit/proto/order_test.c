#include "tally/wire/order.h"

#include "tests/support/unit.h"

/* Single quotes stand for double ones. */
static TallyOrder *parse(const char *quoted, GError **error)
{
	g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
	g_autoptr(json_t) value = json_loads(text, 0, NULL);

	assert_non_null(value);
	return tally_order_from_json(value, error);
}

static void reads_a_request(void **state)
{
	g_autoptr(TallyOrder) order = parse("{'events': 'page-faults', 'mode': 'sample', 'period': "
					    "100, 'pid': 4242, 'duration': '30s', 'cgroup': null}",
					    NULL);

	assert_string_equal(tally_order_events(order)[0], "page-faults");
	assert_true(tally_order_samples(order));
	assert_int_equal(order->period, 100);
	assert_int_equal(order->pid, 4242);
	assert_int_equal(order->duration_ns, 30 * NS_PER_S);
	assert_null(order->cgroup);
}

static void names_each_mistake(void **state)
{
	static const char *const cases[][2] = {
		{ "[]", "JSON object" },
		{ "{'frequncy': 9}", "the nearest is frequency" },
		{ "{'command': 'ls'}", "no field 'command'" },
		{ "{'pid': 0}", "pid must be from 1" },
		{ "{'pid': -1}", "whole number" },
		{ "{'pid': 4294967297}", "pid must be from 1" },
		{ "{'period': 1.5}", "whole number" },
		{ "{'period': true}", "must be a number" },
		{ "{'events': ''}", "events must be 1 to" },
		{ "{'events': [1]}", "must be a string" },
		{ "{'mode': 'trace'}", "sample, count" },
		{ "{'duration': 0}", "duration must be from" },
		{ "{'duration': '2d'}", "duration must be from" },
		{ "{'period': 1, 'frequency': 1}", "not both" },
		{ "{'pid': 1, 'cgroup': '/'}", "one target" },
		{ "{'period': 1, 'mode': 'count'}", "only counts" },
		{ "{'name': '../x'}", "name" },
		{ "{'include': 'host=a'}", "no label 'host'" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		GError *error = NULL;

		assert_null(parse(cases[i][0], &error));
		assert_int_equal(error->code, strstr(error->message, "has no field")
						      ? TALLY_ERROR_UNKNOWN_FIELD
						      : TALLY_ERROR_INVALID);
		assert_error(error, cases[i][1]);
	}
}

/* What the collector accepts reaches an agent as JSON, and must mean the same there. */
static void an_accepted_order_survives_the_trip(void **state)
{
	static const char *const fields[] = { "name",	    "events",  "counters", "mode",
					      "period",	    "pid",     "cpus",	   "frequency",
					      "call_graph", "include", "duration", "cgroup" };
	static const char *const values[] = {
		"'a'",	"'COUNT'", "'fp'",   "'comm=~x.*'", "['unit=a', 'pod=b']", "[]",
		"null", "7",	   "'1h1s'", "1.234567891", "9223372036854775807", "1e3",
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned accepted = 0;

	for (int round = 0; round < 5000; round++) {
		g_autoptr(GString) text = g_string_new("{");
		g_autoptr(GError) error = NULL;

		for (int left = g_rand_int_range(random, 1, 4); left > 0; left--) {
			const char *field = fields[g_rand_int(random) % G_N_ELEMENTS(fields)];

			g_string_append_printf(text, "'%s': %s%c", field,
					       values[g_rand_int(random) % G_N_ELEMENTS(values)],
					       left > 1 ? ',' : '}');
		}

		g_autoptr(TallyOrder) order = parse(text->str, &error);
		assert_true(!order != !error);
		if (!order)
			continue;

		g_autoptr(TallyOrder) copy = tally_order_copy(order);
		g_autoptr(json_t) sent = tally_order_json(copy);
		g_autoptr(TallyOrder) received = tally_order_from_json(sent, NULL);
		assert_non_null(received);

		g_autoptr(json_t) again = tally_order_json(received);
		assert_true(json_equal(sent, again));
		assert_int_equal(received->duration_ns, order->duration_ns);
		assert_int_equal(received->period, order->period);
		accepted++;
	}
	assert_in_range(accepted, 500, 4500);
}

static void whole_seconds_are_written_without_a_fraction(void **state)
{
	g_autoptr(TallyOrder) order = parse("{'duration': '200s'}", NULL);
	g_autoptr(json_t) sent = tally_order_json(order);

	assert_string_equal(json_string_value(json_object_get(sent, "duration")), "200s");
}

static void links_name_the_first_event_without_its_period(void **state)
{
	g_autoptr(TallyOrder) order =
		parse("{'name': 'n', 'events': '{page-faults/period=9/,cs}'}", NULL);
	g_autoptr(json_t) capture = json_object();

	tally_order_add_links(order, "http://c", NULL, 100 * NS_PER_S, 200 * NS_PER_S,
			      TALLY_LINK_MARGIN_NS, capture);
	assert_string_equal(json_string_value(json_object_get(capture, "profile")),
			    "http://c/v1/profile?capture=n&event=page-faults&from=40&to=260");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_a_request),
		cmocka_unit_test(names_each_mistake),
		cmocka_unit_test(an_accepted_order_survives_the_trip),
		cmocka_unit_test(whole_seconds_are_written_without_a_fraction),
		cmocka_unit_test(links_name_the_first_event_without_its_period),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
