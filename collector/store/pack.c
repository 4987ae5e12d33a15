#include "collector/store/pack.h"

#include <zstd.h>

#define LEAST_COMPRESSED_BYTES 96
#define MAX_SECTION_BYTES (1024 * MIB)

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* Making a context costs more than most sections do, so each thread keeps its own. */
static GPrivate compressor = G_PRIVATE_INIT(free_compressor);
static GPrivate decompressor = G_PRIVATE_INIT(free_decompressor);

void pack_section(GString *out, const void *data, size_t size, int level)
{
	g_autofree void *compressed = NULL;
	size_t stored = size;

	if (size >= LEAST_COMPRESSED_BYTES) {
		if (!g_private_get(&compressor))
			g_private_set(&compressor, ZSTD_createCCtx());
		compressed = g_malloc(size);
		stored = ZSTD_compressCCtx(g_private_get(&compressor), compressed, size - 1, data,
					   size, level);
		if (ZSTD_isError(stored))
			stored = size;
	}
	tally_varint_append(out, size);
	tally_varint_append(out, stored);
	g_string_append_len(out, stored < size ? compressed : data, stored);
}

struct cursor unpack_section(struct cursor *cursor, GString *buffer)
{
	const struct cursor damaged = { .failed = true };
	uint64_t size = cursor_varint(cursor), stored = cursor_varint(cursor);
	const void *data = cursor_take(cursor, stored);

	if (cursor->failed || size > MAX_SECTION_BYTES)
		return damaged;
	if (stored == size)
		return cursor_over(data, size);
	if (ZSTD_getFrameContentSize(data, stored) != size)
		return damaged;
	if (!g_private_get(&decompressor))
		g_private_set(&decompressor, ZSTD_createDCtx());
	g_string_set_size(buffer, size);
	if (ZSTD_decompressDCtx(g_private_get(&decompressor), buffer->str, size, data, stored) !=
	    size)
		return damaged;
	return cursor_over(buffer->str, size);
}

bool unpack_skip_section(struct cursor *cursor)
{
	cursor_varint(cursor);
	cursor_take(cursor, cursor_varint(cursor));
	return !cursor->failed;
}

/* The arrays of 64-bit values. A double is kept as its bits. */
static const struct {
	size_t offset, length;
} arrays[] = {
	{ offsetof(struct tally_facts, low), TALLY_LOWS },
	{ offsetof(struct tally_facts, high), TALLY_HIGHS },
	{ offsetof(struct tally_facts, real), TALLY_REALS },
	{ offsetof(struct tally_facts, flags), 1 },
};

static uint64_t word(const struct tally_facts *facts, size_t array, size_t index)
{
	uint64_t value;

	memcpy(&value, (const char *)facts + arrays[array].offset + index * sizeof(value),
	       sizeof(value));
	return value;
}

static unsigned lowest_bit(u128 mask)
{
	return (uint64_t)mask ? __builtin_ctzll(mask) : 64 + __builtin_ctzll(mask >> 64);
}

void pack_facts(const struct tally_facts *facts, const struct tally_facts *before, GString *out)
{
	uint64_t mask = 0;
	u128 sums = 0;

	G_STATIC_ASSERT(TALLY_SUMS < 128);
	for (size_t i = TALLY_SUMS; i--;)
		sums = sums << 1 | (facts->sum[i] != before->sum[i]);
	tally_varint_append(out, sums);
	for (; sums; sums &= sums - 1)
		pack_signed(out, facts->sum[lowest_bit(sums)]);
	for (size_t array = 0; array < G_N_ELEMENTS(arrays); array++) {
		for (size_t i = 0; i < arrays[array].length; i++)
			mask |= (uint64_t)(word(facts, array, i) != word(before, array, i)) << i;
		tally_varint_append(out, mask);
		for (; mask; mask &= mask - 1)
			tally_varint_append(out, word(facts, array, __builtin_ctzll(mask)));
	}
}

static u128 unpack_mask(struct cursor *cursor, size_t length)
{
	u128 mask = unpack_varint(cursor);

	cursor->failed |= mask >> length != 0;
	return cursor->failed ? 0 : mask;
}

void unpack_facts(struct cursor *cursor, struct tally_facts *facts)
{
	for (u128 mask = unpack_mask(cursor, TALLY_SUMS); mask; mask &= mask - 1)
		facts->sum[lowest_bit(mask)] = unpack_signed(cursor);
	for (size_t array = 0; array < G_N_ELEMENTS(arrays); array++) {
		char *words = (char *)facts + arrays[array].offset;

		for (uint64_t mask = unpack_mask(cursor, arrays[array].length); mask;
		     mask &= mask - 1) {
			uint64_t value = cursor_varint(cursor);

			memcpy(words + __builtin_ctzll(mask) * sizeof(value), &value,
			       sizeof(value));
		}
	}
}

bool unpack_fail(GError **error, const char *what)
{
	return tally_fail(error, TALLY_ERROR_DAMAGED,
			  "the store holds a damaged %s\n  restore it from a backup", what);
}
