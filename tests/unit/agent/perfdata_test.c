/* Random recordings, written in each of perf's forms, must read back with their exact totals. */
#include <zstd.h>

#include "agent/perfdata/order.h"
#include "agent/perfdata/replay.h"
#include "tally/wire/batch.h"
#include "tests/support/unit.h"

#define MOST_EVENTS 3
#define FILE_HEADER_BYTES 104
#define FIRST_ID 100

enum form { FORM_PIPE = 1, FORM_COMPRESSED = 2, FORMS = 4 };

struct totals {
	uint64_t samples[MOST_EVENTS], weight[MOST_EVENTS], lost[MOST_EVENTS];
};

struct recording {
	struct perf_event_attr attrs[MOST_EVENTS];
	unsigned n_events;
	GByteArray *records;
	struct totals totals;
};

static void put(GByteArray *out, uint64_t word)
{
	g_byte_array_append(out, (const uint8_t *)&word, sizeof(word));
}

static void put_record(GByteArray *out, uint32_t type, const void *body, size_t size)
{
	struct perf_event_header header = { type, PERF_RECORD_MISC_USER, sizeof(header) + size };

	g_byte_array_append(out, (const uint8_t *)&header, sizeof(header));
	g_byte_array_append(out, body, size);
}

static void put_if(GByteArray *out, uint64_t field, uint64_t word)
{
	if (field)
		put(out, word);
}

static void add_sample(struct recording *recording, unsigned event, GRand *rand)
{
	const struct perf_event_attr *attr = &recording->attrs[event];
	uint64_t fields = attr->sample_type, depth = g_rand_int_range(rand, 0, 20);
	uint64_t period = fields & PERF_SAMPLE_PERIOD ? (uint64_t)g_rand_int_range(rand, 1, 99999)
						      : attr->sample_period;
	g_autoptr(GByteArray) body = g_byte_array_new();

	put_if(body, fields & PERF_SAMPLE_IDENTIFIER, FIRST_ID + event);
	put(body, 0x400000 + g_rand_int_range(rand, 0, 64));
	put_if(body, fields & PERF_SAMPLE_TID, 0x700000007);
	put_if(body, fields & PERF_SAMPLE_TIME, 1 + g_rand_int(rand));
	put_if(body, fields & PERF_SAMPLE_ADDR, 0);
	put_if(body, fields & PERF_SAMPLE_ID, FIRST_ID + event);
	put_if(body, fields & PERF_SAMPLE_CPU, 1);
	put_if(body, fields & PERF_SAMPLE_PERIOD, period);
	put_if(body, fields & PERF_SAMPLE_CALLCHAIN, depth);
	for (uint64_t i = 0; i < depth; i++)
		put_if(body, fields & PERF_SAMPLE_CALLCHAIN, i ? 0x400000 + i : PERF_CONTEXT_USER);
	put_record(recording->records, PERF_RECORD_SAMPLE, body->data, body->len);
	recording->totals.samples[event]++;
	recording->totals.weight[event] += period;
}

static struct recording any_recording(GRand *rand, int n_records)
{
	const uint64_t optional = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
				  PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
	struct recording recording = { .n_events = g_rand_int_range(rand, 1, MOST_EVENTS + 1),
				       .records = g_byte_array_new() };
	uint64_t shared = PERF_SAMPLE_ID | (g_rand_int(rand) & optional);
	bool layouts_differ = g_rand_boolean(rand);

	for (unsigned i = 0; i < recording.n_events; i++) {
		uint64_t own = PERF_SAMPLE_IDENTIFIER | (g_rand_int(rand) & optional);

		recording.attrs[i] = (struct perf_event_attr){
			.size = sizeof(struct perf_event_attr),
			.config = i,
			.sample_period = 1000 + i,
			.sample_type = PERF_SAMPLE_IP | (layouts_differ ? own : shared),
		};
	}
	while (n_records--) {
		unsigned event = g_rand_int_range(rand, 0, recording.n_events);
		uint64_t lost[] = { FIRST_ID + event, g_rand_int_range(rand, 1, 9) };

		if (g_rand_int_range(rand, 0, 20)) {
			add_sample(&recording, event, rand);
		} else {
			put_record(recording.records, PERF_RECORD_LOST, lost, sizeof(lost));
			recording.totals.lost[event] += lost[1];
		}
	}
	return recording;
}

/* One stream, cut anywhere, with a plain record after each piece. */
static void put_compressed(GByteArray *out, const GByteArray *records, GRand *rand)
{
	size_t room = ZSTD_compressBound(records->len);
	g_autofree uint8_t *packed = g_malloc(room);
	size_t size = ZSTD_compress(packed, room, records->data, records->len, 1);

	for (size_t at = 0, piece; at < size; at += piece) {
		g_autoptr(GByteArray) body = g_byte_array_new();
		bool newer = g_rand_boolean(rand);

		piece = g_rand_int_range(rand, 1, 9000);
		piece = MIN(piece, size - at);
		put_if(body, newer, piece);
		g_byte_array_append(body, packed + at, piece);
		put_if(body, newer, 0);
		put_record(out, newer ? PERF_USER_COMPRESSED2 : PERF_USER_COMPRESSED, body->data,
			   body->len);
		put_record(out, PERF_USER_FINISHED_ROUND, "", 0);
	}
}

static void put_pipe_header(GByteArray *out, const struct recording *recording)
{
	put(out, 16);
	for (unsigned i = 0; i < recording->n_events; i++) {
		struct {
			struct perf_event_attr attr;
			uint64_t id;
		} body = { recording->attrs[i], FIRST_ID + i };

		put_record(out, PERF_USER_ATTR, &body, sizeof(body));
	}
}

static void put_file_header(GByteArray *out, const struct recording *recording, size_t data_bytes)
{
	uint64_t entry_bytes = sizeof(struct perf_event_attr) + 16;
	uint64_t attrs_at = FILE_HEADER_BYTES + 8 * recording->n_events;
	uint64_t attrs_bytes = entry_bytes * recording->n_events;
	uint64_t header[FILE_HEADER_BYTES / 8 - 1] = {
		FILE_HEADER_BYTES,	entry_bytes, attrs_at, attrs_bytes,
		attrs_at + attrs_bytes, data_bytes,
	};

	g_byte_array_append(out, (const uint8_t *)header, sizeof(header));
	for (unsigned i = 0; i < recording->n_events; i++)
		put(out, FIRST_ID + i);
	for (unsigned i = 0; i < recording->n_events; i++) {
		g_byte_array_append(out, (const uint8_t *)&recording->attrs[i],
				    sizeof(struct perf_event_attr));
		put(out, FILE_HEADER_BYTES + 8 * i);
		put(out, 8);
	}
}

static GByteArray *write_as(const struct recording *recording, enum form form, GRand *rand)
{
	g_autoptr(GByteArray) data = g_byte_array_new();
	GByteArray *out = g_byte_array_append(g_byte_array_new(), (const uint8_t *)"PERFILE2", 8);

	if (form & FORM_COMPRESSED)
		put_compressed(data, recording->records, rand);
	else
		g_byte_array_append(data, recording->records->data, recording->records->len);
	if (form & FORM_PIPE)
		put_pipe_header(out, recording);
	else
		put_file_header(out, recording, data->len);
	return g_byte_array_append(out, data->data, data->len);
}

/* Whatever the file holds, each batch made from it must be a valid one. */
static bool add_up(void *context, GBytes *packed, GError **error)
{
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, error);
	struct totals *totals = context;

	if (!batch)
		fail_msg("%s", (*error)->message);
	for (size_t i = 0; batch && i < MIN(batch->message->n_readings, MOST_EVENTS); i++) {
		totals->samples[i] += batch->message->readings[i]->kept;
		totals->weight[i] += batch->message->readings[i]->kept_weight;
		totals->lost[i] += batch->message->readings[i]->lost;
	}
	return true;
}

static struct totals read_back(const void *data, size_t size, GError **error)
{
	g_autoptr(GBytes) bytes = g_bytes_new(data, size);
	struct totals totals = { 0 };
	struct replay_options options = { .modified_ns = tally_unix_ns(),
					  .take = add_up,
					  .context = &totals };
	bool ok = replay_perf_file(bytes, &options, error);

	assert_int_equal(ok, !*error);
	return totals;
}

static void every_form_reads_back_exactly(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int round = 0; round < 40; round++) {
		struct recording recording = any_recording(rand, round ? 200 : 12000);

		for (enum form form = 0; form < FORMS; form++) {
			g_autoptr(GByteArray) file = write_as(&recording, form, rand);
			g_autoptr(GError) error = NULL;
			struct totals totals = read_back(file->data, file->len, &error);

			assert_string_equal(error ? error->message : "", "");
			assert_memory_equal(&totals, &recording.totals, sizeof(totals));
		}
		g_byte_array_unref(recording.records);
	}
}

static void a_cut_file_is_an_error_that_keeps_what_came_before(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(2);
	struct recording recording = any_recording(rand, 12);
	g_autoptr(GByteArray) file = write_as(&recording, 0, rand);
	uint64_t before = 0;

	for (size_t size = 8; size < file->len; size++) {
		g_autoptr(GError) error = NULL;
		struct totals totals = read_back(file->data, size, &error);

		assert_non_null(error);
		assert_in_range(totals.samples[0], before, recording.totals.samples[0]);
		before = totals.samples[0];
	}
	assert_true(before > 0 && before + 1 >= recording.totals.samples[0]);
	g_byte_array_unref(recording.records);
}

static void damage_never_gives_an_invalid_batch(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);

	for (int round = 0; round < 1000; round++) {
		struct recording recording = any_recording(rand, 10);
		g_autoptr(GByteArray) file = write_as(&recording, round % FORMS, rand);
		g_autoptr(GError) error = NULL;

		for (int n = g_rand_int_range(rand, 1, 6); n; n--)
			file->data[g_rand_int_range(rand, 8, file->len)] = g_rand_int(rand);
		read_back(file->data, file->len, &error);
		g_byte_array_unref(recording.records);
	}
}

static void trace_data_are_named_and_stepped_over(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(4);
	struct recording recording = any_recording(rand, 10);
	uint64_t intel_pt = 1, trace[5] = { 24 };

	put_record(recording.records, PERF_USER_AUXTRACE_INFO, &intel_pt, sizeof(intel_pt));
	put_record(recording.records, PERF_USER_AUXTRACE, trace, sizeof(trace));
	for (int i = 0; i < 3; i++)
		put(recording.records, UINT64_MAX);
	add_sample(&recording, 0, rand);

	g_autoptr(GBytes) bytes = g_byte_array_free_to_bytes(write_as(&recording, 0, rand));
	g_autoptr(PerfFile) file = perf_file_open(bytes, NULL);

	assert_string_equal(file->trace, "Intel Processor Trace");
	assert_int_equal(perf_file_event(file, 0)->samples, recording.totals.samples[0]);
	g_byte_array_unref(recording.records);
}

static void other_kinds_of_file_are_named(void **state)
{
	g_autoptr(GError) error = NULL;

	read_back("2ELIFREP", 8, &error);
	assert_error(error, "big-endian");
	read_back("PERFFILE", 8, &error);
	assert_error(error, "before Linux 3.4");
}

struct stamped {
	struct perf_event_header header;
	uint64_t time_ns;
};

static void expect_later(void *context, const struct perf_event_header *header)
{
	GArray *times = context;
	uint64_t time_ns = ((const struct stamped *)header)->time_ns;

	assert_true(!times->len || g_array_index(times, uint64_t, times->len - 1) <= time_ns);
	g_array_append_val(times, time_ns);
}

/* The rings are read one after another while time goes on, as perf record reads them. */
static void rounds_come_out_in_order_of_time(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(5);
	g_autoptr(GArray) times = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(Order) order = order_new(expect_later, times);
	uint64_t read_until_ns[4] = { 0 }, now_ns = 0, added = 0;

	for (int round = 0; round < 50; round++) {
		for (size_t cpu = 0; cpu < G_N_ELEMENTS(read_until_ns); cpu++) {
			struct stamped record = { { .size = sizeof(record) }, read_until_ns[cpu] };

			now_ns += 100;
			for (; (record.time_ns += g_rand_int_range(rand, 1, 90)) <= now_ns; added++)
				order_add(order, &record.header, record.time_ns);
			read_until_ns[cpu] = now_ns;
		}
		order_end_round(order);
	}
	assert_true(times->len > added * 9 / 10);
	order_finish(order);
	assert_int_equal(times->len, added);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_reads_back_exactly),
		cmocka_unit_test(a_cut_file_is_an_error_that_keeps_what_came_before),
		cmocka_unit_test(damage_never_gives_an_invalid_batch),
		cmocka_unit_test(trace_data_are_named_and_stepped_over),
		cmocka_unit_test(other_kinds_of_file_are_named),
		cmocka_unit_test(rounds_come_out_in_order_of_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
