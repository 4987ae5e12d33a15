#include "collector/store/sqlite/hash_index.h"

#include <glib.h>

#include "collector/store/sqlite/pages.h"

#define LEAST_SLOT_BITS 10
#define LOOK_AHEAD 16

void hash_index_init(struct hash_index *table)
{
	*table = (struct hash_index){
		.hashes = pages_new0(HASH_INDEX_MAX_SIZE, sizeof(*table->hashes)),
		.size = 1,
		.multiplier = (uint64_t)g_random_int() << 32 | g_random_int() | 1,
	};
	hash_index_reserve(table, 1);
}

void hash_index_clear(struct hash_index *table)
{
	g_clear_pointer(&table->hashes, g_free);
	g_clear_pointer(&table->slots, g_free);
}

void hash_index_reserve(struct hash_index *table, size_t size)
{
	unsigned slot_bits = MAX(LEAST_SLOT_BITS, g_bit_storage(2 * size - 1));
	uint32_t n_hashes = table->size;

	if (slot_bits <= table->slot_bits)
		return;
	g_free(table->slots);
	table->slots = pages_new0((size_t)1 << slot_bits, sizeof(*table->slots));
	table->slot_bits = slot_bits;
	for (table->size = 1; table->size < n_hashes;) {
		hash_index_prefetch(table,
				    table->hashes[MIN(table->size + LOOK_AHEAD, n_hashes - 1)]);
		hash_index_add(table, table->hashes[table->size]);
	}
}
