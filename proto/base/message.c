/* The binary form of messages, and what their JSON reader and writer share. */
#include "proto/base/message_field.h"
#include "tally/base/cursor.h"

struct json_name field_json_name(const ProtobufCFieldDescriptor *field)
{
	struct json_name name = { "" };
	size_t length = 0;

	for (const char *at = field->name; *at && length + 1 < sizeof(name.text); at++)
		if (*at != '_')
			name.text[length++] =
				at > field->name && at[-1] == '_' ? g_ascii_toupper(*at) : *at;
	return name;
}

size_t field_value_bytes(const ProtobufCFieldDescriptor *field)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		return sizeof(uint64_t);
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_MESSAGE:
		return sizeof(void *);
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	default:
		return sizeof(uint32_t);
	}
}

bool field_is_signed(const ProtobufCFieldDescriptor *field)
{
	return field->type <= PROTOBUF_C_TYPE_SFIXED64 || field->type == PROTOBUF_C_TYPE_ENUM;
}

bool field_is_hex(const ProtobufCFieldDescriptor *field, const struct tally_json_dialect *dialect)
{
	return dialect && dialect->hex_fields && g_strv_contains(dialect->hex_fields, field->name);
}

bool message_fail_depth(GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID, "messages are nested more than %d deep",
			  TALLY_MAX_MESSAGE_DEPTH);
}

bool message_fail_memory(GError **error)
{
	return tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "the message takes too much memory to decode\n  send less at a time");
}

void *tally_message_new(const ProtobufCMessageDescriptor *type, TallyArena *arena)
{
	void *message = tally_arena_alloc(arena, type->sizeof_message);

	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

static bool fail_malformed(const ProtobufCMessageDescriptor *type, GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "the bytes are not a protobuf message of the type %s\n"
			  "  if curl sends them, use --data-binary @FILE",
			  type->short_name);
}

/* protobuf-c recurses as deep as its input goes, and would cut a string short at a NUL. */
static bool check_packed(const ProtobufCMessageDescriptor *type, struct cursor bytes,
			 unsigned depth, GError **error)
{
	if (depth > TALLY_MAX_MESSAGE_DEPTH)
		return message_fail_depth(error);
	while (bytes.left) {
		uint64_t tag = cursor_varint(&bytes), size = 0;

		if (tag % 8 == PROTOBUF_C_WIRE_TYPE_VARINT)
			cursor_varint(&bytes);
		else if (tag % 8 == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
			size = cursor_varint(&bytes);
		else if (tag % 8 == PROTOBUF_C_WIRE_TYPE_64BIT)
			cursor_u64(&bytes);
		else if (tag % 8 == PROTOBUF_C_WIRE_TYPE_32BIT)
			cursor_u32(&bytes);
		else
			bytes.failed = true;

		const void *content = cursor_take(&bytes, size);

		if (bytes.failed || tag < 8 || tag > UINT32_MAX)
			return fail_malformed(type, error);

		const ProtobufCFieldDescriptor *field =
			protobuf_c_message_descriptor_get_field(type, tag / 8);

		if (field && field->type == PROTOBUF_C_TYPE_STRING && memchr(content, 0, size))
			return tally_fail(error, TALLY_ERROR_INVALID, "%s holds a NUL byte",
					  field->name);
		if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
		    !check_packed(field->descriptor, cursor_over(content, size), depth + 1, error))
			return false;
	}
	return true;
}

void *tally_message_unpack(const ProtobufCMessageDescriptor *type, GBytes *packed,
			   TallyArena *arena, GError **error)
{
	size_t size;
	const uint8_t *bytes = g_bytes_get_data(packed, &size);
	void *message;

	if (!check_packed(type, cursor_over(bytes, size), 1, error))
		return NULL;
	message = protobuf_c_message_unpack(type, tally_arena_allocator(arena), size, bytes);
	if (tally_arena_exhausted(arena))
		message_fail_memory(error);
	else if (!message)
		fail_malformed(type, error);
	else
		return message;
	return NULL;
}

GBytes *tally_message_pack(const ProtobufCMessage *message, size_t max_bytes)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	uint8_t *bytes;

	if (size > max_bytes)
		return NULL;
	bytes = g_malloc(size + 1);
	return g_bytes_new_take(bytes, protobuf_c_message_pack(message, bytes));
}

void tally_message_append(GString *out, const ProtobufCMessage *message)
{
	size_t start = out->len;

	g_string_set_size(out, start + protobuf_c_message_get_packed_size(message));
	protobuf_c_message_pack(message, (uint8_t *)out->str + start);
}
