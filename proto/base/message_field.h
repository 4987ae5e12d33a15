/* Where protobuf-c keeps a message's fields, and what JSON calls them. */
#pragma once

#include "tally/base/message.h"

#define FIELD_AT(message, offset) ((void *)((char *)(message) + (offset)))

struct json_name {
	char text[64];
};

/* "profile_typeID" becomes "profileTypeID". */
struct json_name field_json_name(const ProtobufCFieldDescriptor *field);
/* The size of one value in memory. */
size_t field_value_bytes(const ProtobufCFieldDescriptor *field);
bool field_is_signed(const ProtobufCFieldDescriptor *field);
bool field_is_hex(const ProtobufCFieldDescriptor *field, const struct tally_json_dialect *dialect);

bool message_fail_depth(GError **error);
bool message_fail_memory(GError **error);
