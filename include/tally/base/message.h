/*
 * Other programs' protobuf messages, in the binary form and in protobuf's JSON mapping. Any proto3
 * schema without maps or well-known types works, since all is driven by protobuf-c's descriptors.
 * A field whose presence matters goes in a oneof of its own, which is what `optional` means.
 */
#pragma once

#include "tally/base/arena.h"
#include "tally/base/error.h"

#define TALLY_MAX_MESSAGE_DEPTH 32

/* Where a protocol's JSON departs from protobuf's mapping. NULL stands for no departure. */
struct tally_json_dialect {
	bool enums_as_numbers;	       /* when writing; both forms are always read */
	const char *const *hex_fields; /* `bytes` fields in hex, by their names in the schema */
};

/*
 * Both readers make the message in `arena`, and skip unknown fields. They fail with INVALID, or
 * with TOO_LARGE if the arena is too small. No `string` field holds a NUL, but it may not be UTF-8.
 */
void *tally_message_unpack(const ProtobufCMessageDescriptor *type, GBytes *packed,
			   TallyArena *arena, GError **error);
/* The parsed text may take as much memory again as the arena has left. */
void *tally_message_from_json(const ProtobufCMessageDescriptor *type, GBytes *text,
			      const struct tally_json_dialect *dialect, TallyArena *arena,
			      GError **error);

/* Both writers return NULL if the result would be larger than `max_bytes`. */
GBytes *tally_message_pack(const ProtobufCMessage *message, size_t max_bytes);
GBytes *tally_message_to_json(const ProtobufCMessage *message,
			      const struct tally_json_dialect *dialect, size_t max_bytes);
/* Appends the binary form. Concatenated messages merge, so a long one can be written in parts. */
void tally_message_append(GString *out, const ProtobufCMessage *message);

/* A message with default values, or NULL if the arena is exhausted. */
void *tally_message_new(const ProtobufCMessageDescriptor *type, TallyArena *arena);
