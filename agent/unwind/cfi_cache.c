#include "agent/unwind/cfi_cache.h"

CfiCache *cfi_cache_new(void)
{
	return g_new0(CfiCache, 1);
}

void cfi_cache_free(CfiCache *cache)
{
	g_free(cache);
}

static struct cfi_cache_slot *slot_of(CfiCache *cache, uint64_t table, uint64_t place)
{
	uint64_t hash = (table << 32 ^ place) * 0x9e3779b97f4a7c15;

	return &cache->slots[hash >> (64 - CFI_CACHE_SLOT_BITS)];
}

size_t cfi_cache_get(CfiCache *cache, uint64_t table, uint64_t place, void *bytes)
{
	const struct cfi_cache_slot *slot = slot_of(cache, table, place);

	if (slot->table != table || slot->place != place)
		return 0;
	memcpy(bytes, cache->bytes + slot->offset, slot->size);
	return slot->size;
}

/* When the space is full it starts again, which costs less than knowing which entries are used. */
void cfi_cache_put(CfiCache *cache, uint64_t table, uint64_t place, const void *bytes, size_t size)
{
	if (cache->used_bytes + size > CFI_CACHE_BYTES) {
		memset(cache->slots, 0, sizeof(cache->slots));
		cache->used_bytes = 0;
	}
	*slot_of(cache, table, place) =
		(struct cfi_cache_slot){ table, place, cache->used_bytes, size };
	memcpy(cache->bytes + cache->used_bytes, bytes, size);
	cache->used_bytes += size;
}
