/*
 * Label sets, their counts and facts, units and frames' lines, through the builder and the decoder.
 */
#include <math.h>

#include "tally/base/selector.h"
#include "tally/wire/builder.h"
#include "tally/wire/facts.h"
#include "tests/support/unit.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define N_CGROUPS 500
#define N_COUNTERS 6
#define N_POOLS 4

static Tally__Batch *finish(TallyBuilder *builder)
{
	Tally__Batch *message = tally_builder_finish(builder);

	message->agent_id = message->run_id = tally_bytes("0123456789abcdef");
	message->host = message->capture = tally_bytes("name");
	message->sequence = message->window = message->start_unix_ns = 1;
	return message;
}

static TallyBatch *decode(const Tally__Batch *message, GError **error)
{
	g_autoptr(GBytes) packed = tally_batch_pack(message);

	return tally_batch_decode(packed, error);
}

static void keep_facts(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	struct tally_facts *all = context;

	tally_facts_add(&all[label_set], facts);
}

static void assert_counts(const TallyBatch *batch)
{
	assert_int_equal(batch->n_label_sets, N_CGROUPS);
	for (unsigned event = 0; event < N_COUNTERS; event++) {
		g_autofree struct tally_facts *facts = g_new0(struct tally_facts, N_CGROUPS);

		tally_facts_of_label_sets(batch, event, keep_facts, facts);
		for (unsigned i = 0; i < N_CGROUPS; i++) {
			g_autofree char *path = g_strdup_printf("/service-%u", i);

			assert_string_equal(tally_label_set_value(&batch->label_sets[i], "cgroup"),
					    path);
			assert_int_equal(facts[i].sum[SUM_COUNT], i * event);
			assert_int_equal(facts[i].sum[SUM_ENABLED_NS], 10);
			assert_int_equal(facts[i].sum[SUM_RUNNING_NS], 5);
			assert_int_equal(facts[i].sum[SUM_ESTIMATE], 2 * i * event);
			assert_int_equal(facts[i].flags, TALLY_FLAG(OPENED));
		}
	}
}

static void a_batch_and_its_stub_hold_six_counters_for_500_cgroups(void **state)
{
	g_autoptr(TallyBuilder) builder = tally_builder_new();

	tally_builder_declare_labels(builder, LIST("unit", "cgroup"));
	for (unsigned event = 0; event < N_COUNTERS; event++)
		tally_builder_add_reading(builder, "counter");
	tally_builder_add_location(builder, 0, &(struct tally_function){ .name = "secret" }, 0);
	for (uint64_t i = 0; i < N_CGROUPS; i++) {
		g_autofree char *path = g_strdup_printf("/service-%u", (unsigned)i);
		uint32_t set = tally_builder_add_label_set(builder, LIST("", path));

		for (unsigned event = 0; event < N_COUNTERS; event++)
			tally_builder_add_count(
				builder, event,
				&(struct tally_count){ set, i * event, 10, 5, 2 * i * event });
	}

	g_autoptr(TallyBatch) batch = decode(finish(builder), NULL);
	g_autoptr(GBytes) packed = tally_batch_pack_stub(batch->message);
	g_autoptr(TallyBatch) stub = tally_batch_decode(packed, NULL);

	assert_counts(batch);
	assert_counts(stub);
	assert_int_equal(stub->message->n_strings, batch->message->n_strings - 1);
	assert_true(g_strv_equal(stub->sample_labels, LIST("cgroup", "cpu", "unit")));
	assert_int_equal(stub->label_sets[0].n_labels, 1);
}

static void each_label_set_keeps_its_endings_and_the_spread_of_its_weights(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	struct tally_facts sent[N_POOLS] = { 0 }, received[N_POOLS] = { 0 };

	tally_builder_declare_labels(builder, LIST("thread"));
	tally_builder_add_reading(builder, "cycles");
	for (unsigned i = 0; i < 4000; i++) {
		unsigned pool = i % N_POOLS;
		struct tally_sample sample = {
			.label_set = tally_builder_add_label_set(builder, LIST(&"abcd"[pool])),
			.ending = g_rand_int_range(random, 0, pool + 1),
			.count = 1,
			.weight = g_rand_int_range(random, 1, 2 + 1000 * pool),
		};

		tally_builder_add_sample(builder, 0, &sample);
		sent[pool].sum[SUM_KEPT]++;
		sent[pool].sum[SUM_KEPT_WEIGHT] += sample.weight;
		sent[pool].sum[SUM_UNNAMED_WEIGHT] += sample.weight;
		sent[pool].sum[SUM_ENDING + sample.ending]++;
		sent[pool].real[REAL_WEIGHT_SQUARES] += (double)sample.weight * sample.weight;
	}

	g_autoptr(TallyBatch) batch = decode(finish(builder), NULL);

	/* The first pool's weights are equal, and so cost nothing on the wire. */
	assert_int_equal(batch->message->readings[0]->n_spread_label_set, N_POOLS - 1);
	tally_facts_of_label_sets(batch, 0, keep_facts, received);
	for (unsigned pool = 0; pool < N_POOLS; pool++) {
		assert_memory_equal(received[pool].sum, sent[pool].sum, sizeof(sent[pool].sum));
		assert_true(fabs(received[pool].real[REAL_WEIGHT_SQUARES] /
					 sent[pool].real[REAL_WEIGHT_SQUARES] -
				 1) < 1e-6);
	}
}

static void lines_belong_to_locations_and_do_not_split_a_function(void **state)
{
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	const struct tally_function function = {
		TALLY_FILE(PYTHON), "ab", "python3",	      64, "decode",
		"json/decoder.py",  332,  { 4096, 8192, 512 }
	};

	tally_builder_add_reading(builder, "cpu-clock");
	tally_builder_add_line(builder, 0, &function, 64, 337, false);
	tally_builder_add_line(builder, 0, &function, 64, 340, true);

	g_autoptr(TallyBatch) batch = decode(finish(builder), NULL);

	assert_int_equal(batch->n_functions, 1);
	assert_int_equal(batch->functions[0].kind, TALLY_FILE(PYTHON));
	assert_string_equal(batch->functions[0].source_file, "json/decoder.py");
	assert_int_equal(batch->functions[0].start_line, 332);
	assert_memory_equal(&batch->functions[0].mapping, &function.mapping,
			    sizeof(function.mapping));
	assert_int_equal(batch->n_locations, 2);
	assert_true(batch->locations[0].line == 337 && !batch->locations[0].inlined);
	assert_true(batch->locations[1].line == 340 && batch->locations[1].inlined);
}

static void a_unit_travels_with_its_event_and_is_inferred_only_if_absent(void **state)
{
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	Tally__Reading *heap = tally_builder_add_reading(builder, "task-clock");
	struct tally_facts facts;

	heap->weight_unit = tally_bytes(TALLY_UNIT_BYTES);
	heap->aggregation = TALLY_AGGREGATION(LEVEL);
	tally_builder_add_reading(builder, "cpu-clock:u");
	tally_builder_add_reading(builder, "page-faults");

	g_autoptr(TallyBatch) batch = decode(finish(builder), NULL);
	const char *const units[] = { "bytes", "nanoseconds", "count" };

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		assert_string_equal(tally_str(batch->message->readings[i]->weight_unit), units[i]);
		tally_facts_of(&facts, batch->message, i, 0);
		assert_int_equal(facts.sum[SUM_SNAPSHOTS], i == 0);
	}
}

static void labels_that_would_be_ambiguous_are_refused(void **state)
{
	static const char *const cases[][3] = {
		{ "a", "a", "twice" },
		{ "a", "cpu", "twice" },
		{ "a", "host", "cannot be a label" },
		{ "a", "1st", "cannot be a label" },
		{ "a", "zone", "both its own and its samples'" },
	};
	Tally__Label zone = TALLY__LABEL__INIT, *own = &zone;

	zone.name = zone.value = tally_bytes("zone");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(TallyBuilder) builder = tally_builder_new();
		GError *error = NULL;

		tally_builder_declare_labels(builder, LIST(cases[i][0], cases[i][1]));
		tally_builder_add_reading(builder, "cpu-clock");

		Tally__Batch *message = finish(builder);

		message->labels = &own;
		message->n_labels = 1;
		assert_null(decode(message, &error));
		assert_error(error, cases[i][2]);
	}
}

static void a_term_is_about_samples_only_where_the_source_declares_its_label(void **state)
{
	g_autoptr(TallySelector) selector = tally_selector_parse("service_name=api,cpu=1", NULL);
	g_autoptr(GHashTable) none = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) own = g_hash_table_new(g_str_hash, g_str_equal);
	const struct tally_label_set api = { &(struct tally_label){ "service_name", "api" }, 1 },
				     empty = { 0 };

	g_hash_table_insert(own, "service_name", "api");
	assert_true(tally_selector_matches_source(selector, none, LIST("cpu", "service_name")));
	assert_true(tally_selector_matches_label_set(selector, &api, LIST("cpu", "service_name")));
	assert_false(
		tally_selector_matches_label_set(selector, &empty, LIST("cpu", "service_name")));
	assert_true(tally_selector_matches_source(selector, own, LIST("cpu")));
	assert_true(tally_selector_matches_label_set(selector, &empty, LIST("cpu")));
	assert_false(tally_selector_matches_source(selector, none, LIST("cpu")));
	assert_true(tally_selector_narrows_samples(selector, LIST("cpu")));
	assert_false(tally_selector_narrows_samples(selector, LIST("comm")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_and_its_stub_hold_six_counters_for_500_cgroups),
		cmocka_unit_test(each_label_set_keeps_its_endings_and_the_spread_of_its_weights),
		cmocka_unit_test(lines_belong_to_locations_and_do_not_split_a_function),
		cmocka_unit_test(a_unit_travels_with_its_event_and_is_inferred_only_if_absent),
		cmocka_unit_test(labels_that_would_be_ambiguous_are_refused),
		cmocka_unit_test(a_term_is_about_samples_only_where_the_source_declares_its_label),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
