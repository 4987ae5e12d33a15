#include "tally/base/message.h"

#include <math.h>

#include "pprof.pb-c.h"
#include "querier.pb-c.h"
#include "tally/base/units.h"
#include "tests/support/unit.h"

#define SERIES_REQUEST (&querier__select_series_request__descriptor)

/* Reads `json`, takes it through the binary form, and writes it. Or gives the error's message. */
static char *rewrite(const ProtobufCMessageDescriptor *type, const char *json,
		     const struct tally_json_dialect *dialect, size_t max_bytes)
{
	g_autoptr(TallyArena) arena = tally_arena_new(max_bytes);
	g_autoptr(GBytes) text = g_bytes_new_static(json, strlen(json));
	g_autoptr(GError) error = NULL;
	ProtobufCMessage *message = tally_message_from_json(type, text, dialect, arena, &error);

	if (!message)
		return g_strdup(error->message);

	g_autoptr(GBytes) packed = tally_message_pack(message, MIB);
	g_autoptr(GBytes) written = tally_message_to_json(
		tally_message_unpack(type, packed, arena, NULL), dialect, MIB);

	return g_strndup(g_bytes_get_data(written, NULL), g_bytes_get_size(written));
}

static void check(const ProtobufCMessageDescriptor *type, const struct tally_json_dialect *dialect,
		  const char *json, const char *expected)
{
	g_autofree char *got = rewrite(type, json, dialect, MIB);

	assert_contains(got, expected);
}

static void test_json_is_read_in_every_spelling_and_written_in_one(void **state)
{
	static const char *const cases[][2] = {
		{ "", "{}" },
		{ "{\"new\":[1],\"start\":null,\"end\":0,\"groupBy\":[]}", "{}" },
		{ "{\"profile_typeID\":\"a\\\"\",\"labelSelector\":\"b\"}",
		  "{\"profileTypeID\":\"a\\\"\",\"labelSelector\":\"b\"}" },
		{ "{\"start\":1e3,\"end\":\"-9223372036854775808\",\"step\":\"0.5\"}",
		  "{\"start\":\"1000\",\"end\":\"-9223372036854775808\",\"step\":0.5}" },
		{ "{\"step\":\"-Infinity\"}", "{\"step\":\"-Infinity\"}" },
		{ "{\"aggregation\":1}",
		  "{\"aggregation\":\"TIME_SERIES_AGGREGATION_TYPE_AVERAGE\"}" },
		{ "{\"aggregation\":9}", "{\"aggregation\":9}" },
		{ "{\"stack_trace_selector\":{\"call_site\":[{},{\"name\":\"f\"}],"
		  "\"goPgo\":{\"keepLocations\":\"5\"}}}",
		  "{\"stackTraceSelector\":{\"callSite\":[{},{\"name\":\"f\"}],"
		  "\"goPgo\":{\"keepLocations\":5}}}" },
		{ "[]", "must be a JSON object" },
		{ "{\"start\":1.5}", "start must be an integer of 64 bits" },
		{ "{\"start\":\"9223372036854775808\"}", "start must be an integer" },
		{ "{\"start\":9223372036854775808}", "in quotes" },
		{ "{\"step\":\"\"}", "step must be a number" },
		{ "{\"groupBy\":\"a\"}", "groupBy must be an array" },
		{ "{\"groupBy\":[null]}", "groupBy must be a string" },
		{ "{\"groupBy\":[],\"group_by\":[]}", "only one spelling" },
		{ "{\"aggregation\":\"MEDIAN\"}", "no value named 'MEDIAN'" },
		{ "{\"stackTraceSelector\":{\"goPgo\":{\"keepLocations\":-1}}}", "unsigned" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		check(SERIES_REQUEST, NULL, cases[i][0], cases[i][1]);
}

static void test_bytes_and_dialects(void **state)
{
	const struct tally_json_dialect otlp = { true, (const char *const[]){ "strings", NULL } };
	const ProtobufCMessageDescriptor *profile = &pprof__profile__descriptor;

	check(profile, NULL, "{\"strings\":[\"\",\"-_8\",\"YQ==\"]}", "[\"\",\"+/8=\",\"YQ==\"]");
	check(profile, NULL, "{\"strings\":[\"Y\"]}", "base64");
	check(profile, NULL, "{\"strings\":[\"Y Q\"]}", "base64");
	check(profile, &otlp, "{\"strings\":[\"00Ff\"]}", "[\"00ff\"]");
	check(profile, &otlp, "{\"strings\":[\"00f\"]}", "hex");
	check(profile, NULL, "{\"mappings\":[{\"has_functions\":true}]}", "\"hasFunctions\":true");
	check(profile, NULL, "{\"comments\":[\"18446744073709551615\"]}", "18446744073709551615");
	check(SERIES_REQUEST, &otlp, "{\"aggregation\":\"TIME_SERIES_AGGREGATION_TYPE_AVERAGE\"}",
	      ":1}");
}

/* No schema of the querier is recursive, so this one is made from a list of labels. */
static ProtobufCMessageDescriptor recursive;

static void init_recursive(ProtobufCMessage *message)
{
	*(Querier__Labels *)message = (Querier__Labels){ PROTOBUF_C_MESSAGE_INIT(&recursive) };
}

static void test_nesting_is_limited(void **state)
{
	ProtobufCFieldDescriptor field = querier__labels__descriptor.fields[0];
	g_autoptr(GString) json = g_string_new("{}");
	g_autoptr(GString) bytes = g_string_new(NULL);

	field.descriptor = &recursive;
	recursive = querier__labels__descriptor;
	recursive.fields = &field;
	recursive.message_init = init_recursive;
	for (unsigned depth = 1; depth <= TALLY_MAX_MESSAGE_DEPTH + 1; depth++) {
		g_autoptr(TallyArena) arena = tally_arena_new(MIB);
		g_autoptr(GBytes) packed = g_bytes_new(bytes->str, bytes->len);
		bool allowed = depth <= TALLY_MAX_MESSAGE_DEPTH;

		assert_int_equal(tally_message_unpack(&recursive, packed, arena, NULL) != NULL,
				 allowed);
		check(&recursive, NULL, json->str, allowed ? json->str : "nested more than");
		g_string_append(g_string_prepend(json, "{\"labels\":["), "]}");
		g_string_prepend_c(g_string_prepend_c(bytes, (char)bytes->len), '\x0a');
	}
}

static void test_memory_is_limited_wherever_it_runs_out(void **state)
{
	const char *json = "{\"groupBy\":[\"a string that is longer than a small buffer\",\"b\"]}";
	Querier__LabelPair pair = { PROTOBUF_C_MESSAGE_INIT(&querier__label_pair__descriptor),
				    "a" };

	for (size_t max_bytes = 0; max_bytes < 2 * KIB; max_bytes++) {
		g_autofree char *got = rewrite(SERIES_REQUEST, json, NULL, max_bytes);

		assert_contains(got, *got == '{' || max_bytes > 1500 ? json : "too much memory");
	}
	assert_null(tally_message_pack(&pair.base, 2));
	assert_null(tally_message_to_json(&pair.base, NULL, 11));
}

static void test_a_string_is_never_cut_at_a_nul(void **state)
{
	g_autoptr(TallyArena) arena = tally_arena_new(MIB);
	g_autoptr(GBytes) packed = g_bytes_new_static("\x12\x03x\0y", 5);
	g_autoptr(GError) error = NULL;

	assert_null(tally_message_unpack(SERIES_REQUEST, packed, arena, &error));
	assert_error(error, "label_selector holds a NUL");
	check(SERIES_REQUEST, NULL, "{\"labelSelector\":\"x\\u0000y\"}", "not JSON");
}

static void test_random_values_come_back_from_json_bit_for_bit(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 2000; round++) {
		g_autoptr(TallyArena) arena = tally_arena_new(MIB);
		g_autoptr(GString) text = g_string_new(NULL);
		Querier__SelectSeriesRequest request = QUERIER__SELECT_SERIES_REQUEST__INIT;
		uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);

		for (int i = 0; i < round % 8; i++)
			g_string_append_unichar(text,
						g_rand_int_range(random, 1, i % 2 ? 0x80 : 0xd800));
		request.label_selector = text->str;
		request.start = (int64_t)bits >> round % 64;
		request.step = ldexp((double)(int64_t)bits, round - 1100);

		g_autoptr(GBytes) json = tally_message_to_json(&request.base, NULL, MIB);
		const Querier__SelectSeriesRequest *read =
			tally_message_from_json(SERIES_REQUEST, json, NULL, arena, NULL);

		assert_non_null(read);
		assert_string_equal(read->label_selector, text->str);
		assert_true(read->start == request.start && read->step == request.step);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_json_is_read_in_every_spelling_and_written_in_one),
		cmocka_unit_test(test_bytes_and_dialects),
		cmocka_unit_test(test_random_values_come_back_from_json_bit_for_bit),
		cmocka_unit_test(test_nesting_is_limited),
		cmocka_unit_test(test_memory_is_limited_wherever_it_runs_out),
		cmocka_unit_test(test_a_string_is_never_cut_at_a_nul),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
