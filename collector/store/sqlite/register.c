#include "collector/store/sqlite/register.h"

#include <glib.h>

#include "collector/store/sqlite/pages.h"

#define LEAST_SLOT_BITS 10
#define LOOK_AHEAD 16

void register_init(struct hash_register *table)
{
	*table = (struct hash_register){
		.hashes = pages_new0(REGISTER_MAX_SIZE, sizeof(*table->hashes)),
		.size = 1,
		.multiplier = (uint64_t)g_random_int() << 32 | g_random_int() | 1,
	};
	register_reserve(table, 1);
}

void register_clear(struct hash_register *table)
{
	g_clear_pointer(&table->hashes, g_free);
	g_clear_pointer(&table->slots, g_free);
}

void register_reserve(struct hash_register *table, size_t size)
{
	unsigned slot_bits = MAX(LEAST_SLOT_BITS, g_bit_storage(2 * size - 1));
	uint32_t n_hashes = table->size;

	if (slot_bits <= table->slot_bits)
		return;
	g_free(table->slots);
	table->slots = pages_new0((size_t)1 << slot_bits, sizeof(*table->slots));
	table->slot_bits = slot_bits;
	for (table->size = 1; table->size < n_hashes;) {
		register_prefetch(table,
				  table->hashes[MIN(table->size + LOOK_AHEAD, n_hashes - 1)]);
		register_add(table, table->hashes[table->size]);
	}
}
