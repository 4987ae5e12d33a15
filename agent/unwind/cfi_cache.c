#include "agent/unwind/cfi_cache.h"

CfiCache *cfi_cache_new(void)
{
	return g_new0(CfiCache, 1);
}

void cfi_cache_free(CfiCache *cache)
{
	g_free(cache);
}

/* It comes just before an entry's own bytes, and so most often in their cache line. */
struct header {
	uint64_t table, place : 48, size : 16;
};

G_STATIC_ASSERT(CFI_MAX_ENTRY_BYTES <= UINT16_MAX);

static uint32_t *slot_of(CfiCache *cache, uint64_t table, uint64_t place)
{
	uint64_t hash = (table << 32 ^ place) * 0x9e3779b97f4a7c15;

	return &cache->slots[hash >> (64 - CFI_CACHE_SLOT_BITS)];
}

size_t cfi_cache_get(CfiCache *cache, uint64_t table, uint64_t place, void *bytes)
{
	uint32_t offset = *slot_of(cache, table, place);
	struct header header;

	if (!offset)
		return 0;
	memcpy(&header, cache->bytes + offset - sizeof(header), sizeof(header));
	if (header.table != table || header.place != place)
		return 0;
	memcpy(bytes, cache->bytes + offset, header.size);
	return header.size;
}

/* When the space is full it starts again, which costs less than knowing which entries are used. */
void cfi_cache_put(CfiCache *cache, uint64_t table, uint64_t place, const void *bytes, size_t size)
{
	struct header header = { table, place, size };

	if (header.place != place)
		return;
	if (cache->used_bytes + sizeof(header) + size > CFI_CACHE_BYTES) {
		memset(cache->slots, 0, sizeof(cache->slots));
		cache->used_bytes = 0;
	}
	memcpy(cache->bytes + cache->used_bytes, &header, sizeof(header));
	cache->used_bytes += sizeof(header);
	*slot_of(cache, table, place) = cache->used_bytes;
	memcpy(cache->bytes + cache->used_bytes, bytes, size);
	cache->used_bytes += size;
}
