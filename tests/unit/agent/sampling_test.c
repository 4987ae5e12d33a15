#include "agent/capture/sampling.h"

#include "agent/perf/probe.h"
#include "tests/support/unit.h"

bool __wrap_probe_sysctl(const char *name, int64_t *value);

bool __wrap_probe_sysctl(const char *name, int64_t *value)
{
	*value = 1000;
	return true;
}

static void the_period_is_the_events_own_or_the_captures_within_the_kernels_limits(void **state)
{
	static const struct {
		const char *event;
		struct capture_spec spec;
		uint64_t period; /* or frequency */
		bool frequency, asks_for_period, noted, dithered;
	} cases[] = {
		{ "cpu-clock", { 0 }, 10101010, false, true, false, true },
		{ "cpu-clock", { .frequency_hz = 100 }, 10000000, false, true, false, true },
		{ "task-clock/freq=100/", { 0 }, 10000000, false, true, false, true },
		{ "cpu-clock", { .period = 10000000 }, 10000000, false, true },
		{ "cpu-clock", { .rate_hz = 5000 }, 1000000, false, true, true, true },
		{ "task-clock", { .period = 1 }, 10000, false, true, true },
		{ "cycles", { .rate_hz = 100 }, 30000000 },
		{ "cycles", { .frequency_hz = 4000 }, 1000, true, true, true },
		{ "page-faults", { 0 }, 101 },
		{ "page-faults/period=7/", { .frequency_hz = 99 }, 7 },
		{ "page-faults/freq=7/", { .period = 99 }, 7, true, true },
		{ "context-switches", { 0 }, 1, false, true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GArray) events = event_list_new();
		struct perf_row row = { .name = cases[i].event };

		assert_true(event_list_parse(events, cases[i].event, EVENT_SYSFS, NULL));

		const struct event *event = &g_array_index(events, struct event, 0);

		event_encode(event, event->encodings, &row.attr);

		g_autofree char *note = sampling_set_period(&row, event, &cases[i].spec);

		sampling_set_fields(&row, &(struct event){ 0 },
				    &(struct capture_spec){ .call_graph = CALL_GRAPH_NONE }, false);
		assert_int_equal(row.nominal_ns ?: row.attr.sample_period, cases[i].period);
		assert_int_equal(row.attr.sample_period != cases[i].period, cases[i].dithered);
		assert_int_equal(row.attr.freq, cases[i].frequency);
		assert_int_equal(!!(row.attr.sample_type & PERF_SAMPLE_PERIOD),
				 cases[i].asks_for_period);
		assert_int_equal(!!note, cases[i].noted);
	}
}

static void rings_share_a_budget_but_always_hold_a_few_samples(void **state)
{
	struct perf_row row = { .attr = { .type = PERF_TYPE_SOFTWARE,
					  .sample_period = NS_PER_S / 19 } };

	sampling_set_fields(&row, &(struct event){ 0 },
			    &(struct capture_spec){ .call_graph = CALL_GRAPH_AUTO }, true);
	assert_int_equal(sampling_least_ring_bytes(&row), 64 * KIB);
	assert_int_equal(sampling_ring_bytes(&row, 2), 512 * KIB);
	assert_int_equal(sampling_ring_bytes(&row, 64), 256 * KIB);
	assert_int_equal(sampling_ring_bytes(&row, 1024), 128 * KIB);
	assert_int_equal(sampling_fill_ns(&row.attr, 128 * KIB), 3 * row.attr.sample_period);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_period_is_the_events_own_or_the_captures_within_the_kernels_limits),
		cmocka_unit_test(rings_share_a_budget_but_always_hold_a_few_samples),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
