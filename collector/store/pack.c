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
	pack_varint(out, size);
	pack_varint(out, stored);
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

bool unpack_fail(GError **error, const char *what)
{
	return tally_fail(error, TALLY_ERROR_FAILED,
			  "the store holds a damaged %s\n  restore it from a backup", what);
}
