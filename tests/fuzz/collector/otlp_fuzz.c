/* The body of POST /v1development/profiles, in JSON if it starts with a brace. */
#include "collector/api/otlp/export_call.h"
#include "tests/fuzz/collector/pushes.h"
#include "tests/support/fuzz.h"

static bool read_call(Push *push, GBytes *bytes, GError **error)
{
	size_t size;
	const char *data = g_bytes_get_data(bytes, &size);

	return export_call_read(push, bytes, size && *data == '{', error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	pushes_exercise(read_call, data, size);
	return 0;
}
