/* POST /ingest. The input is its parameters and its Content-Type, a line each, and then its body.
 */
#include "collector/api/pyroscope/ingest_call.h"
#include "tests/fuzz/collector/pushes.h"
#include "tests/support/fuzz.h"

static bool read_call(Push *push, GBytes *bytes, GError **error)
{
	g_autoptr(GStringChunk) texts = g_string_chunk_new(KIB);
	struct ingest_call call = { .now_unix_ns = PUSHES_NOW_NS };
	const char **fields[] = { &call.name,	     &call.from,	&call.until,
				  &call.format,	     &call.sample_rate, &call.units,
				  &call.aggregation, &call.content_type };
	size_t size, at = 0;
	const char *data = g_bytes_get_data(bytes, &size), *end;

	for (size_t i = 0;
	     i < G_N_ELEMENTS(fields) && at < size && (end = memchr(data + at, '\n', size - at));
	     i++) {
		if (end > data + at)
			*fields[i] = g_string_chunk_insert_len(texts, data + at, end - data - at);
		at = end + 1 - data;
	}

	g_autoptr(GBytes) body = g_bytes_new_from_bytes(bytes, at, size - at);

	call.body = body;
	return ingest_call_read(push, &call, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	pushes_exercise(read_call, data, size);
	return 0;
}
