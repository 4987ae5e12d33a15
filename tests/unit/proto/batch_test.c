/* The builder, the decoder and the upload framing, against each other and a plain model. */
#include "tally/base/varint.h"
#include "tally/wire/builder.h"
#include "tests/support/unit.h"

#define N_LOCATIONS 40

static const char *const names[] = { "", "main", "parse", "\xff;<b>" };
static const char *const files[] = { "app", "libc.so.6", "libm.so.6" };

static void describe_frame(GString *out, const struct tally_function *function, uint64_t address)
{
	g_string_append_printf(out, "|%s %s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT,
			       function->file, function->name, function->start, address);
}

/* The model: each distinct sample as text, and its weight. */
static void add_to_model(GHashTable *model, GString *frames, const char *comm, unsigned reading,
			 const struct tally_sample *sample)
{
	g_string_append_printf(frames, "|%s %u %d %d", comm, reading, sample->cpu, sample->ending);

	size_t weight = GPOINTER_TO_SIZE(g_hash_table_lookup(model, frames->str));

	g_hash_table_insert(model, g_strdup(frames->str),
			    GSIZE_TO_POINTER(weight + sample->weight));
}

static void add_random_sample(TallyBuilder *builder, GRand *random, bool even, GHashTable *model)
{
	g_autoptr(GString) frames = g_string_new(NULL);
	size_t depth = g_rand_int_range(random, 0, 6);
	uint32_t stack[6];

	for (size_t i = 0; i < depth; i++) {
		unsigned key = g_rand_int_range(random, 1, i + 2 < depth ? N_LOCATIONS : 4);
		struct tally_function function = { TALLY_FILE(USER), "ab12", files[key % 3],
						   UINT64_MAX / N_LOCATIONS * (key / 2),
						   names[key % 4] };

		stack[i] = tally_builder_find_location(builder, key);
		if (stack[i] == TALLY_NO_LOCATION)
			stack[i] = tally_builder_add_location(builder, key, &function,
							      function.start + key);
		describe_frame(frames, &function, function.start + key);
	}

	const char *labels[] = { names[g_rand_int_range(random, 0, 4)], "a" };
	unsigned reading = g_rand_int_range(random, 0, 2);
	struct tally_sample sample = {
		.node = tally_builder_add_stack(builder, stack, depth),
		.label_set = tally_builder_add_label_set(builder, labels),
		.cpu = g_rand_int_range(random, -1, 2),
		.ending = g_rand_int_range(random, 0, TALLY_ENDINGS),
		.count = 1,
		.weight = even ? 100 : g_rand_int_range(random, 1, 1000),
	};

	assert_true(tally_builder_add_sample(builder, reading, &sample));
	add_to_model(model, frames, labels[0], reading, &sample);
}

static GHashTable *new_model(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static Tally__Batch *finish(TallyBuilder *builder)
{
	Tally__Batch *message = tally_builder_finish(builder);

	message->agent_id = message->run_id = tally_bytes("0123456789abcdef");
	message->host = message->capture = tally_bytes("name");
	message->sequence = message->window = message->start_unix_ns = 1;
	return message;
}

static TallyBuilder *random_builder(unsigned seed, GHashTable *model)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	TallyBuilder *builder = tally_builder_new();

	tally_builder_declare_labels(builder, (const char *const[]){ "thread", "exe", NULL });
	tally_builder_add_reading(builder, "cpu-clock");
	tally_builder_add_reading(builder, "page-faults");
	for (unsigned i = 0; i < seed * 7; i++)
		add_random_sample(builder, random, seed % 2, model);
	return builder;
}

static GBytes *random_batch(unsigned seed)
{
	g_autoptr(GHashTable) model = new_model();
	g_autoptr(TallyBuilder) builder = random_builder(seed, model);

	return tally_batch_pack(finish(builder));
}

static GHashTable *model_of(const TallyBatch *batch)
{
	GHashTable *model = new_model();

	for (unsigned reading = 0; reading < batch->message->n_readings; reading++) {
		for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
			const struct tally_sample *row = &batch->samples[reading].rows[i];
			g_autoptr(GString) frames = g_string_new(NULL);

			for (uint32_t node = row->node; node; node = batch->nodes[node].parent) {
				const struct tally_location *at =
					&batch->locations[batch->nodes[node].location];

				describe_frame(frames, &batch->functions[at->function],
					       at->address);
			}
			add_to_model(
				model, frames,
				tally_label_set_value(&batch->label_sets[row->label_set], "thread"),
				reading, row);
		}
	}
	return model;
}

static void assert_in_model(void *key, void *weight, void *model)
{
	assert_ptr_equal(g_hash_table_lookup(model, key), weight);
}

static void every_sample_survives_the_wire(void **state)
{
	for (unsigned seed = 0; seed < 80; seed++) {
		g_autoptr(GHashTable) sent = new_model();
		g_autoptr(TallyBuilder) builder = random_builder(seed, sent);
		g_autoptr(GBytes) packed = tally_batch_pack(finish(builder));
		g_autoptr(TallyBatch) batch = tally_batch_decode(packed, NULL);

		assert_non_null(batch);

		g_autoptr(GHashTable) received = model_of(batch);

		assert_int_equal(g_hash_table_size(received), g_hash_table_size(sent));
		g_hash_table_foreach(sent, assert_in_model, received);
	}
}

static void each_distinct_stack_has_one_node(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	enum { MOST = 3000, CALLEES = 3 };
	uint32_t known[MOST + 1][CALLEES] = { 0 }, n_nodes = 0;

	for (uint32_t node = 0; n_nodes < MOST;) {
		uint32_t location = g_rand_int_range(random, 0, CALLEES);
		uint32_t *expected = &known[node][location];

		*expected = *expected ?: ++n_nodes;
		assert_int_equal(tally_builder_add_frame(builder, node, location), *expected);
		node = g_rand_int_range(random, 0, 8) ? *expected : 0;
	}
}

static void a_damaged_batch_is_refused_or_safe_to_walk(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	g_autoptr(GBytes) packed = random_batch(6);
	size_t size, refused = 0;
	const uint8_t *original = g_bytes_get_data(packed, &size);

	for (int i = 0; i < 4000; i++) {
		uint8_t *bytes = g_memdup2(original, size);

		bytes[g_rand_int_range(random, 0, size)] ^= 1 << g_rand_int_range(random, 0, 8);

		g_autoptr(GBytes) damaged = g_bytes_new_take(bytes, size);
		g_autoptr(GError) error = NULL;
		g_autoptr(TallyBatch) batch = tally_batch_decode(damaged, &error);

		assert_true(!batch != !error);
		if (batch)
			g_hash_table_unref(model_of(batch));
		refused += !batch;
	}
	assert_in_range(refused, 1000, 3999);
}

static void assert_refused(const Tally__Batch *message, const char *reason)
{
	g_autoptr(GBytes) packed = tally_batch_pack(message);
	GError *error = NULL;

	assert_null(tally_batch_decode(packed, &error));
	assert_error(error, reason);
}

static void a_batch_that_contradicts_itself_is_refused(void **state)
{
	g_autoptr(GHashTable) model = new_model();
	g_autoptr(TallyBuilder) builder = random_builder(4, model);
	Tally__Batch *message = finish(builder);

	message->readings[1]->endings[0]++;
	assert_refused(message, "do not add up to its endings");
	message->readings[0]->kept_weight++;
	assert_refused(message, "do not add up to kept");
	message->node_parent[0] = 1;
	assert_refused(message, "refers to no parent");
	message->host = (ProtobufCBinaryData){ 3, (uint8_t *)"a\0b" };
	assert_refused(message, "NUL");
	message->version = TALLY_WIRE_VERSION + 1;
	assert_refused(message, "upgrade");
}

static void a_stack_past_the_limit_is_refused(void **state)
{
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	static const uint32_t stack[TALLY_MAX_STACK_DEPTH + 1];

	tally_builder_add_location(builder, 0, &(struct tally_function){ .name = "f" }, 0);
	tally_builder_add_stack(builder, stack, G_N_ELEMENTS(stack));
	assert_refused(finish(builder), "deeper than 1024");
}

static void tiny_messages_cannot_take_great_memory(void **state)
{
	GByteArray *bytes = g_byte_array_new();
	GError *error = NULL;

	for (int i = 0; i < 100000; i++)
		g_byte_array_append(bytes, (const uint8_t[]){ 15 << 3 | 2, 0 }, 2);

	g_autoptr(GBytes) packed = g_byte_array_free_to_bytes(bytes);

	assert_null(tally_batch_decode(packed, &error));
	assert_error(error, "too much memory");
}

static void a_field_numbered_zero_is_refused(void **state)
{
	GByteArray *bytes = g_bytes_unref_to_array(random_batch(1));
	GError *error = NULL;

	g_byte_array_append(bytes, (const uint8_t[]){ 0x82, 0, 0 }, 3);

	g_autoptr(GBytes) packed = g_byte_array_free_to_bytes(bytes);

	assert_null(tally_batch_decode(packed, &error));
	assert_error(error, "not a tally.Batch");
}

static void a_stub_keeps_the_ledger(void **state)
{
	g_autoptr(GBytes) packed = random_batch(9);
	g_autoptr(TallyBatch) full = tally_batch_decode(packed, NULL);
	g_autoptr(GBytes) small = tally_batch_pack_stub(full->message);
	g_autoptr(TallyBatch) stub = tally_batch_decode(small, NULL);

	assert_true(stub->message->stub);
	assert_int_equal(stub->n_locations, 0);
	assert_int_equal(stub->message->readings[0]->kept, 0);
	assert_int_equal(stub->message->readings[0]->dropped_weight,
			 full->message->readings[0]->kept_weight);
}

static unsigned count_batches(GBytes *bytes, uint64_t limit, GError **error)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(bytes, limit);
	unsigned n = 0;

	for (GBytes *packed; (packed = tally_upload_next(upload, error)); n++) {
		g_autoptr(GBytes) expected = random_batch(n);

		assert_true(g_bytes_equal(packed, expected));
		g_bytes_unref(packed);
	}
	return n;
}

static void uploads_concatenate_and_a_cut_one_says_so(void **state)
{
	GByteArray *joined = g_byte_array_new();
	GError *error = NULL;
	size_t ends[3];

	for (unsigned i = 0; i < 3; i++) {
		g_autoptr(GBytes) packed = random_batch(i);
		g_autoptr(GBytes) upload = tally_upload_encode(packed);

		g_byte_array_append(joined, g_bytes_get_data(upload, NULL),
				    g_bytes_get_size(upload));
		ends[i] = joined->len;
	}

	g_autoptr(GBytes) whole = g_byte_array_free_to_bytes(joined);

	for (size_t size = 1; size <= ends[2]; size++) {
		g_autoptr(GBytes) part = g_bytes_new_from_bytes(whole, 0, size);
		unsigned n = count_batches(part, UINT64_MAX, &error);

		if (n && size == ends[n - 1])
			assert_null(error);
		else
			assert_error(error, "cut short");
	}
	assert_int_equal(count_batches(whole, UINT64_MAX, NULL), 3);
	assert_int_equal(count_batches(whole, 200, &error), 1);
	assert_error(error, "decompresses to more than 200 bytes");
}

/* Fields whose bytes are random, each within its own range of `values`. */
static GBytes *random_columns(GRand *random, unsigned n_columns, size_t length, int values)
{
	GString *out = g_string_new(NULL);

	for (unsigned column = 0; column < n_columns; column++) {
		tally_varint_append(out, (column + 1) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
		tally_varint_append(out, length);
		for (size_t i = 0; i < length; i++)
			g_string_append_c(out,
					  column * values + g_rand_int_range(random, 0, values));
	}
	return g_string_free_to_bytes(out);
}

static size_t assert_survives_encoding(GBytes *packed)
{
	g_autoptr(GBytes) encoded = tally_upload_encode(packed);
	g_autoptr(TallyUpload) upload = tally_upload_open(encoded, UINT64_MAX);
	g_autoptr(GBytes) decoded = tally_upload_next(upload, NULL);

	assert_true(decoded && g_bytes_equal(decoded, packed));
	return g_bytes_get_size(encoded);
}

/* Coded together they would take 7 bits a byte, and coded apart they take 5. */
static void long_columns_are_compressed_apart(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GBytes) packed = random_columns(random, 4, 8000, 32);

	assert_in_range(assert_survives_encoding(packed), 4 * 5000, 4 * 5400);
}

static void any_bytes_survive_encoding(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GBytes) noise = random_columns(random, 150, 2048, 256);
	size_t size = g_bytes_get_size(noise);

	assert_survives_encoding(noise);
	for (size_t i = 0; i < 60; i++) {
		g_autoptr(GBytes) start = g_bytes_new_from_bytes(noise, 0, i * i * 4);
		g_autoptr(GBytes) end = g_bytes_new_from_bytes(noise, size - i * 200, i * 200);

		assert_survives_encoding(start);
		assert_survives_encoding(end);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_sample_survives_the_wire),
		cmocka_unit_test(each_distinct_stack_has_one_node),
		cmocka_unit_test(a_damaged_batch_is_refused_or_safe_to_walk),
		cmocka_unit_test(a_batch_that_contradicts_itself_is_refused),
		cmocka_unit_test(a_stack_past_the_limit_is_refused),
		cmocka_unit_test(tiny_messages_cannot_take_great_memory),
		cmocka_unit_test(a_field_numbered_zero_is_refused),
		cmocka_unit_test(a_stub_keeps_the_ledger),
		cmocka_unit_test(uploads_concatenate_and_a_cut_one_says_so),
		cmocka_unit_test(long_columns_are_compressed_apart),
		cmocka_unit_test(any_bytes_survive_encoding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
