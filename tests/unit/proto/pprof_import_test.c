/* What an import takes from a pprof file besides its stacks: units, levels, labels and lines. */
#include "pprof.pb-c.h"
#include "tally/profile/import.h"
#include "tests/support/unit.h"

enum { EMPTY, COLUMN, UNIT, OUTER, INNER, SOURCE, POOL, HOST, ZONE, FIRST_VALUE };

/*
 * Each of the `n` samples is 3 of the unit in INNER, inlined into OUTER, and has a pool of its own.
 */
static GBytes *make_file(const char *column, const char *unit, size_t n)
{
	const char *const fixed[] = { "",      column,	      unit,	     "outer",
				      "inner", "app/main.go", "thread.pool", "host",
				      "zone" };
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);
	g_autoptr(GByteArray) file = g_byte_array_new();
	Pprof__Column type = { PROTOBUF_C_MESSAGE_INIT(&pprof__column__descriptor), COLUMN, UNIT };
	Pprof__Function outer = PPROF__FUNCTION__INIT, inner = PPROF__FUNCTION__INIT;
	Pprof__Line callee = PPROF__LINE__INIT, caller = PPROF__LINE__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Profile profile = PPROF__PROFILE__INIT;
	g_autofree ProtobufCBinaryData *strings = g_new0(ProtobufCBinaryData, FIRST_VALUE + n);

	for (size_t i = 0; i < FIRST_VALUE + n; i++)
		strings[i] = tally_bytes(
			i < FIRST_VALUE
				? fixed[i]
				: g_string_chunk_insert(text, tally_digits(i - FIRST_VALUE).text));
	outer.id = outer.name = caller.function = OUTER;
	inner.id = inner.name = callee.function = INNER;
	outer.source_file = SOURCE;
	outer.start_line = 10;
	caller.line = 12;
	callee.line = -1;
	location.id = 1;
	location.lines = (Pprof__Line *[]){ &callee, &caller };
	profile.functions = (Pprof__Function *[]){ &outer, &inner };
	profile.locations = (Pprof__Location *[]){ &location };
	profile.columns = (Pprof__Column *[]){ &type };
	profile.strings = strings;
	location.n_lines = profile.n_functions = 2;
	profile.n_locations = profile.n_columns = 1;
	profile.n_strings = FIRST_VALUE + n;
	g_byte_array_set_size(file, pprof__profile__get_packed_size(&profile));
	pprof__profile__pack(&profile, file->data);
	for (size_t i = 0; i < n; i++) {
		Pprof__Label labels[3];
		Pprof__Sample sample = PPROF__SAMPLE__INIT;
		Pprof__Profile part = PPROF__PROFILE__INIT;
		uint8_t packed[64];

		for (size_t j = 0; j < G_N_ELEMENTS(labels); j++)
			labels[j] =
				(Pprof__Label){ PROTOBUF_C_MESSAGE_INIT(&pprof__label__descriptor),
						POOL + j, FIRST_VALUE + i };
		sample.labels = (Pprof__Label *[]){ &labels[0], &labels[1], &labels[2] };
		sample.locations = &location.id;
		sample.values = (int64_t[]){ 3 };
		sample.n_labels = 3;
		sample.n_locations = sample.n_values = part.n_samples = 1;
		part.samples = (Pprof__Sample *[]){ &sample };
		g_byte_array_append(file, packed, pprof__profile__pack(&part, packed));
	}
	return g_byte_array_free_to_bytes(g_steal_pointer(&file));
}

static bool pack_batch(void *packed, const TallyImport *import, TallyBuilder *builder, bool last,
		       GError **error)
{
	Tally__Batch *message = tally_builder_finish(builder);

	assert_true(last);
	message->agent_id = message->run_id = tally_bytes("0123456789abcdef");
	message->host = message->capture = tally_bytes("name");
	message->sequence = message->window = message->start_unix_ns = 1;
	*(GBytes **)packed = tally_batch_pack(message);
	return true;
}

static TallyBatch *import_file(const char *column, const char *unit, size_t n)
{
	g_autoptr(GBytes) file = make_file(column, unit, n), packed = NULL;
	const struct tally_import_options options = { "pprof", NULL,
						      (const char *const[]){ "zone", NULL },
						      pack_batch, &packed };
	g_autoptr(TallyImport) import = tally_import_parse(&options, file, NULL);

	assert_non_null(import);
	return tally_batch_decode(packed, NULL);
}

static void times_become_nanoseconds_and_sizes_bytes(void **state)
{
	static const struct {
		const char *column, *unit, *stored;
		uint64_t weight;
		bool level;
	} cases[] = {
		{ "cpu", "microseconds", "nanoseconds", 3000 },
		{ "delay", "Milliseconds", "nanoseconds", 3000000 },
		{ "samples", "count", "count", 3 },
		{ "alloc_space", "bytes", "bytes", 3 },
		{ "inuse_space", "kilobytes", "bytes", 3072, true },
		{ "goroutine", "count", "count", 3, true },
		{ "energy", "joules", "joules", 3 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(TallyBatch) batch = import_file(cases[i].column, cases[i].unit, 1);
		const Tally__Reading *reading = batch->message->readings[0];

		assert_string_equal(tally_str(reading->weight_unit), cases[i].stored);
		assert_int_equal(reading->kept_weight, cases[i].weight);
		assert_int_equal(reading->aggregation == TALLY_AGGREGATION(LEVEL), cases[i].level);
	}
}

static void frames_keep_their_source_lines_and_inlining(void **state)
{
	g_autoptr(TallyBatch) batch = import_file("cpu", "nanoseconds", 1);
	const struct tally_node *leaf = &batch->nodes[batch->samples[0].rows[0].node];
	const struct tally_location *inner = &batch->locations[leaf->location];
	const struct tally_location *outer = &batch->locations[batch->nodes[leaf->parent].location];

	assert_true(inner->inlined && inner->line == 0);
	assert_true(!outer->inlined && outer->line == 12);
	assert_string_equal(batch->functions[outer->function].source_file, "app/main.go");
	assert_int_equal(batch->functions[outer->function].start_line, 10);
}

static void labels_are_kept_up_to_a_limit_and_the_rest_counted(void **state)
{
	g_autoptr(TallyBatch) batch = import_file("cpu", "nanoseconds", 10050);

	assert_true(g_strv_equal(batch->sample_labels,
				 (const char *const[]){ "comm", "cpu", "thread_pool", NULL }));
	assert_int_equal(batch->n_label_sets, 10001);
	assert_string_equal(tally_label_set_value(&batch->label_sets[7], "thread_pool"), "7");
	assert_string_equal(tally_label_set_value(&batch->label_sets[10000], "thread_pool"),
			    "[other]");
	assert_int_equal(batch->message->readings[0]->overflowed_weight, 50 * 3);
	assert_int_equal(batch->message->readings[0]->kept_weight, 10050 * 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_become_nanoseconds_and_sizes_bytes),
		cmocka_unit_test(frames_keep_their_source_lines_and_inlining),
		cmocka_unit_test(labels_are_kept_up_to_a_limit_and_the_rest_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
