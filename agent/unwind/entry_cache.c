#include "agent/unwind/entry_cache.h"

#include <string.h>

#include "tally/base/units.h"

#define SLOT_BITS 13
#define MAX_BYTES (512 * KIB)

struct slot {
	uint64_t table, place;
	uint32_t offset, size;
};

static struct {
	uint64_t n_tables;
	size_t used_bytes;
	struct slot slots[1 << SLOT_BITS];
	uint8_t bytes[MAX_BYTES];
} cache;

uint64_t entry_cache_new_table(void)
{
	return ++cache.n_tables;
}

static struct slot *slot_of(uint64_t table, uint64_t place)
{
	return &cache.slots[(table << 32 ^ place) * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS)];
}

size_t entry_cache_get(uint64_t table, uint64_t place, void *bytes)
{
	const struct slot *slot = slot_of(table, place);

	if (slot->table != table || slot->place != place)
		return 0;
	memcpy(bytes, cache.bytes + slot->offset, slot->size);
	return slot->size;
}

/* When the space is full it starts again, which costs less than knowing which entries are used. */
void entry_cache_put(uint64_t table, uint64_t place, const void *bytes, size_t size)
{
	if (size > MAX_BYTES)
		return;
	if (cache.used_bytes + size > MAX_BYTES) {
		memset(cache.slots, 0, sizeof(cache.slots));
		cache.used_bytes = 0;
	}
	*slot_of(table, place) = (struct slot){ table, place, cache.used_bytes, size };
	memcpy(cache.bytes + cache.used_bytes, bytes, size);
	cache.used_bytes += size;
}
