#include "collector/api/otlp/layout.h"

#include "tally/base/cursor.h"
#include "tally/profile/otlp.h"

#define TAG(number, type) ((number) << 3 | PROTOBUF_C_WIRE_TYPE_##type)

enum depth { REQUEST, RESOURCE, SCOPE, PROFILE, SAMPLE };

static const struct {
	enum depth depth;
	uint64_t tag;
	const char *versions;
} marks[] = {
	{ PROFILE, TAG(3, LENGTH_PREFIXED), "1.7 or earlier" }, /* now the time */
	{ SAMPLE, TAG(3, LENGTH_PREFIXED), "1.8 or 1.9" },	/* attributes, and now the link */
};

/* The versions that it must be of, or NULL. */
static const char *find_mark(struct cursor message, enum depth depth)
{
	uint64_t inner = TAG(depth == REQUEST ? 1 : 2, LENGTH_PREFIXED);
	const char *found = NULL;

	while (message.left) {
		uint64_t tag = cursor_varint(&message), type = tag % 8;
		uint64_t size = type == PROTOBUF_C_WIRE_TYPE_64BIT   ? 8
				: type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4
								     : cursor_varint(&message);
		const void *field =
			cursor_take(&message, type == PROTOBUF_C_WIRE_TYPE_VARINT ? 0 : size);

		if (message.failed)
			break;
		for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
			if (marks[i].depth == depth && marks[i].tag == tag)
				return marks[i].versions;
		if (!found && tag == inner && depth < SAMPLE)
			found = find_mark(cursor_over(field, size), depth + 1);
	}
	return found;
}

bool layout_check(GBytes *packed, GError **error)
{
	const char *versions = find_mark(
		cursor_over(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)), REQUEST);

	return !versions || tally_fail(error, TALLY_ERROR_INVALID,
				       "the request has the layout of opentelemetry-proto %s\n"
				       "  upgrade its sender: " TALLY_OTLP_VERSION,
				       versions);
}
