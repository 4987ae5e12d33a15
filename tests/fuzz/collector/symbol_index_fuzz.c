/* The readers of what the parsing child writes and the store keeps: manifests and pages. */
#include <zstd.h>

#include "collector/symbols/index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_page(GBytes *stored)
{
	g_autoptr(Page) page = page_open(stored, NULL);
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];

	for (uint64_t address = 1; page && address; address <<= 1) {
		for (size_t i = page_find(page, address, frames); i--;)
			g_assert(strlen(frames[i].name) < page_bytes(page) &&
				 strlen(frames[i].file) < page_bytes(page));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) input = g_bytes_new(data, size);
	G_GNUC_UNUSED g_autoptr(SymbolIndex) index = symbol_index_unpack(input, NULL);

	/* Compressed here too, since a fuzzer hardly ever finds a valid zstd frame. */
	size_t bound = ZSTD_compressBound(size);
	void *packed = g_malloc(bound);
	g_autoptr(GBytes) stored =
		g_bytes_new_take(packed, ZSTD_compress(packed, bound, data, size, 1));

	read_page(input);
	read_page(stored);
	return 0;
}
