/* Writes what tally/base/cursor.h reads, for the store's own formats, and adds 128-bit varints. */
#pragma once

#include "tally/base/cursor.h"
#include "tally/base/varint.h"
#include "tally/wire/facts.h"

static inline u128 unpack_varint(struct cursor *cursor)
{
	u128 value = 0;

	if (G_LIKELY(cursor->left && *cursor->at < 0x80)) {
		cursor->left--;
		return *cursor->at++;
	}
	for (unsigned shift = 0; shift < 128; shift += 7) {
		uint8_t byte = cursor_u8(cursor);

		value |= (u128)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->failed = true;
	return 0;
}

/* The same for a value known to fit in 64 bits, quick for the one or two bytes that most take. */
static inline uint64_t unpack_small(struct cursor *cursor)
{
	const uint8_t *at = cursor->at;
	uint64_t second;

	if (G_UNLIKELY(cursor->left < 2 || at[0] & at[1] & 0x80))
		return cursor_varint(cursor);
	second = at[0] >> 7;
	cursor->at += 1 + second;
	cursor->left -= 1 + second;
	return (at[0] & 0x7f) | (((uint64_t)at[1] << 7) & -second);
}

/* For a difference, which may have wrapped below zero. */
static inline void pack_signed(GString *out, u128 value)
{
	tally_varint_append(out, value << 1 ^ -(value >> 127));
}

static inline u128 unpack_signed(struct cursor *cursor)
{
	u128 folded = unpack_varint(cursor);

	return folded >> 1 ^ -(folded & 1);
}

static inline void pack_string(GString *out, const char *text)
{
	g_string_append_len(out, text, strlen(text) + 1);
}

/* Appends a section: its size, its stored size, and its bytes, by zstd if that is smaller. */
void pack_section(GString *out, const void *data, size_t size, int level);
/* Reads a section into `buffer` if it must, and gives a cursor over it, failed if it is damaged. */
struct cursor unpack_section(struct cursor *cursor, GString *buffer);
bool unpack_skip_section(struct cursor *cursor);

/* Appends each array of the facts as a mask of the values that differ from `before`, and those. */
void pack_facts(const struct tally_facts *facts, const struct tally_facts *before, GString *out);
/* Turns `before` into the facts that were packed against it. */
void unpack_facts(struct cursor *cursor, struct tally_facts *facts);

/* Sets a damaged-data error about `what`, and returns false. */
bool unpack_fail(GError **error, const char *what);
