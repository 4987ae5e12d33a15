#include "tests/bench/simulator/repeat.h"

#include <zstd.h>

#include "tally/base/varint.h"
#include "tally/wire/batch.h"

#define BATCH_TAG 0x0a /* Upload.batches */

static GBytes *compress(const void *bytes, size_t size)
{
	size_t room = ZSTD_compressBound(size);
	g_autofree void *frame = g_malloc(room);

	size = ZSTD_compress(frame, room, bytes, size, ZSTD_CLEVEL_DEFAULT);
	g_assert(!ZSTD_isError(size));
	return g_bytes_new(frame, size);
}

struct repeat repeat_make(const struct fleet *fleet, const Pool *pool, uint64_t host,
			  const struct window *window)
{
	struct repeat repeat = { 0 };
	g_autoptr(GBytes) packed = fleet_batch(fleet, pool, host, window, &repeat.weight);

	repeat.size = g_bytes_get_size(packed);
	repeat.frame = compress(g_bytes_get_data(packed, NULL), repeat.size);
	return repeat;
}

/* zstd frames concatenate, and where protobuf meets a field twice, the later value wins. */
GBytes *repeat_upload(const struct repeat *repeat, const struct window *window)
{
	Tally__Batch changes = TALLY__BATCH__INIT;
	GByteArray *upload = g_byte_array_new();
	g_autoptr(GString) header = g_string_new(NULL);

	changes.sequence = changes.window = window->number + 1;
	changes.start_unix_ns = window->start_ns;

	g_autoptr(GBytes) packed = tally_batch_pack(&changes);

	tally_varint_append(header, BATCH_TAG);
	tally_varint_append(header, repeat->size + g_bytes_get_size(packed));

	g_autoptr(GBytes) head = compress(header->str, header->len);
	g_autoptr(GBytes) tail = compress(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
	GBytes *frames[] = { head, repeat->frame, tail };

	for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
		g_byte_array_append(upload, g_bytes_get_data(frames[i], NULL),
				    g_bytes_get_size(frames[i]));
	return g_byte_array_free_to_bytes(upload);
}
