#include "tally/base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "tally/base/units.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* adding 16 selects gzip's header */
#define CHUNK_BYTES (64 * KIB)

struct TallyGzip {
	z_stream stream;
	GString *out;
	size_t n_pending;
	uint8_t pending[CHUNK_BYTES];
};

TallyGzip *tally_gzip_begin(GString *out)
{
	TallyGzip *gzip = g_new0(TallyGzip, 1);

	gzip->out = out;
	if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");
	return gzip;
}

static void compress_pending(TallyGzip *gzip, int flush)
{
	gzip->stream.next_in = gzip->pending;
	gzip->stream.avail_in = gzip->n_pending;
	do {
		char chunk[16 * KIB];

		gzip->stream.next_out = (Bytef *)chunk;
		gzip->stream.avail_out = sizeof(chunk);
		deflate(&gzip->stream, flush);
		g_string_append_len(gzip->out, chunk, sizeof(chunk) - gzip->stream.avail_out);
	} while (!gzip->stream.avail_out);
	gzip->n_pending = 0;
}

void tally_gzip_write(TallyGzip *gzip, const void *data, size_t size)
{
	for (const uint8_t *at = data; size;) {
		size_t step = MIN(size, CHUNK_BYTES - gzip->n_pending);

		memcpy(gzip->pending + gzip->n_pending, at, step);
		gzip->n_pending += step;
		at += step;
		size -= step;
		if (gzip->n_pending == CHUNK_BYTES)
			compress_pending(gzip, Z_NO_FLUSH);
	}
}

void tally_gzip_end(TallyGzip *gzip)
{
	compress_pending(gzip, Z_FINISH);
	deflateEnd(&gzip->stream);
	g_free(gzip);
}

GBytes *tally_gzip(GBytes *plain)
{
	GString *out = g_string_new(NULL);
	TallyGzip *gzip = tally_gzip_begin(out);

	tally_gzip_write(gzip, g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
	tally_gzip_end(gzip);
	return g_string_free_to_bytes(out);
}

bool tally_is_gzip(GBytes *bytes)
{
	size_t size;
	const uint8_t *data = g_bytes_get_data(bytes, &size);

	return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

GBytes *tally_gunzip(GBytes *packed, size_t max_bytes, GError **error)
{
	g_autoptr(GString) plain = g_string_new(NULL);
	z_stream stream = { .next_in = g_bytes_get_data(packed, NULL),
			    .avail_in = MIN(g_bytes_get_size(packed), UINT_MAX) };
	int status = inflateInit2(&stream, GZIP_WINDOW_BITS);

	while (status == Z_OK && plain->len <= max_bytes) {
		char chunk[CHUNK_BYTES];

		stream.next_out = (Bytef *)chunk;
		stream.avail_out = sizeof(chunk);
		status = inflate(&stream, Z_NO_FLUSH);
		g_string_append_len(plain, chunk, sizeof(chunk) - stream.avail_out);
		if (status == Z_STREAM_END && stream.avail_in)
			status = inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (plain->len > max_bytes)
		tally_error_set(error, TALLY_ERROR_TOO_LARGE,
				"the gzip data is larger than %zu MiB once decompressed",
				max_bytes / MIB);
	else if (status != Z_STREAM_END)
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the gzip data is damaged or cut short\n"
				"  if curl sends it, use --data-binary @FILE");
	else
		return g_string_free_to_bytes(g_steal_pointer(&plain));
	return NULL;
}
