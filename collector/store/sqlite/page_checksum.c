#include "collector/store/sqlite/page_checksum.h"

#include <stdatomic.h>
#include <xxhash.h>

#define REMEMBERED_PAGES 256
#define RESERVED_BYTES_AT 20

/* SQLite's backup rewrites these counters in the first page, and no data depends on them. */
static const struct {
	size_t offset, size;
} counters[] = { { 24, 4 }, { 40, 4 }, { 92, 8 } };

static uint64_t hash_page(const uint8_t *page, uint32_t number)
{
	uint8_t first[PAGE_USABLE_BYTES];

	if (number == 1) {
		page = memcpy(first, page, sizeof(first));
		for (size_t i = 0; i < G_N_ELEMENTS(counters); i++)
			memset(first + counters[i].offset, 0, counters[i].size);
	}
	return GUINT64_TO_LE(XXH3_64bits(page, PAGE_USABLE_BYTES) ^ number);
}

static uint64_t stored_hash(const uint8_t *page)
{
	uint64_t hash;

	memcpy(&hash, page + PAGE_USABLE_BYTES, sizeof(hash));
	return hash;
}

/*
 * SQLite has summed a log frame before it hands the page over, by s0 += x0 + s1, s1 += x1 + s0 for
 * each pair of native words. The first pair of the trailer is our hash. The second is changed by
 * just what cancels that in both sums.
 */
void page_checksum_write(uint8_t page[static PAGE_BYTES], uint32_t number)
{
	uint64_t hash = hash_page(page, number);
	uint32_t before[4], after[4], change[2];

	memcpy(before, page + PAGE_USABLE_BYTES, sizeof(before));
	memcpy(after, &hash, sizeof(hash));
	change[0] = after[0] - before[0];
	change[1] = after[1] - before[1];
	after[2] = before[2] - 2 * change[0] - change[1];
	after[3] = before[3] - change[0] - change[1];
	memcpy(page + PAGE_USABLE_BYTES, after, sizeof(after));
}

/* Tries each bit in turn, which takes some 10 ms. One in 2^49 damaged pages passes by chance. */
static bool correct_bit(uint8_t *page, uint32_t number)
{
	for (size_t bit = 0; bit < 8 * (PAGE_USABLE_BYTES + sizeof(uint64_t)); bit++) {
		page[bit / 8] ^= 1 << bit % 8;
		if (hash_page(page, number) == stored_hash(page))
			return true;
		page[bit / 8] ^= 1 << bit % 8;
	}
	return false;
}

enum page_state page_checksum_verify(uint8_t page[static PAGE_BYTES], uint32_t number)
{
	/* A query may come back to a damaged page for each of its sources. */
	static _Atomic uint64_t uncorrectable[REMEMBERED_PAGES];
	uint64_t difference = hash_page(page, number) ^ stored_hash(page);
	uint64_t fingerprint;

	if (G_LIKELY(!difference))
		return PAGE_INTACT;
	fingerprint = XXH3_64bits_withSeed(page, PAGE_BYTES, number);
	if (page_checksum_is_absent(page) ||
	    uncorrectable[fingerprint % REMEMBERED_PAGES] == fingerprint)
		return PAGE_DAMAGED;
	if (correct_bit(page, number))
		return PAGE_CORRECTED;
	uncorrectable[fingerprint % REMEMBERED_PAGES] = fingerprint;
	return PAGE_DAMAGED;
}

bool page_checksum_is_absent(const uint8_t page[static PAGE_BYTES])
{
	return !stored_hash(page);
}

enum file_kind page_checksum_file_kind(uint8_t first[static PAGE_BYTES])
{
	if (page_checksum_verify(first, 1) != PAGE_DAMAGED)
		return FILE_WITH_CHECKSUMS;
	if (first[RESERVED_BYTES_AT] != PAGE_TRAILER_BYTES)
		return FILE_OTHER;
	return page_checksum_is_absent(first) ? FILE_VACUUMED : FILE_WITH_CHECKSUMS;
}
