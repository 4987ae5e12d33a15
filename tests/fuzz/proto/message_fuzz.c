/* Both forms of a message. Whatever is read must come back the same through the other form. */
#include "pprof.pb-c.h"
#include "querier.pb-c.h"
#include "tally.pb-c.h"
#include "tally/base/message.h"
#include "tally/base/units.h"
#include "tests/support/fuzz.h"

static const struct tally_json_dialect hex = { true, (const char *const[]){ "strings", NULL } };

static void check(const ProtobufCMessageDescriptor *type, const struct tally_json_dialect *dialect,
		  GBytes *input)
{
	g_autoptr(TallyArena) arena = tally_arena_new(4 * MIB);
	g_autoptr(TallyArena) roomy = tally_arena_new(GIB);
	ProtobufCMessage *message = tally_message_from_json(type, input, dialect, arena, NULL)
					    ?: tally_message_unpack(type, input, arena, NULL);

	if (!message)
		return;

	g_autoptr(GBytes) json = tally_message_to_json(message, dialect, GIB);
	ProtobufCMessage *read = tally_message_from_json(type, json, dialect, roomy, NULL);
	g_autoptr(GBytes) packed = tally_message_pack(read, GIB);
	ProtobufCMessage *unpacked = tally_message_unpack(type, packed, roomy, NULL);
	g_autoptr(GBytes) again = tally_message_to_json(unpacked, dialect, GIB);

	g_assert(g_bytes_equal(json, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) input = g_bytes_new_static(data, size);

	check(&querier__select_series_request__descriptor, NULL, input);
	check(&pprof__profile__descriptor, &hex, input);
	check(&tally__batch__descriptor, NULL, input);
	return 0;
}
