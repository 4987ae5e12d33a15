/* The message of Pyroscope's Push. */
#include "collector/api/pyroscope/push_call.h"
#include "tally/base/message.h"
#include "tests/fuzz/collector/pushes.h"
#include "tests/support/fuzz.h"

static bool read_call(Push *push, GBytes *bytes, GError **error)
{
	g_autoptr(TallyArena) arena = tally_arena_new(PUSH_MAX_BYTES);
	const Push__Request *call =
		tally_message_unpack(&push__request__descriptor, bytes, arena, error);

	return call && push_call_read(push, call, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	pushes_exercise(read_call, data, size);
	return 0;
}
