#include "tally/intern.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FIRST_CAPACITY 16

void tally_intern_init(struct tally_intern *table, size_t key_bytes, size_t row_bytes)
{
	/* Keys may be foreign, and must not be able to choose their slots. */
	*table = (struct tally_intern){ .key_bytes = key_bytes,
					.row_bytes = row_bytes,
					.seed = g_random_int() };
}

void tally_intern_clear(struct tally_intern *table)
{
	g_clear_pointer(&table->rows, g_free);
	g_clear_pointer(&table->slots, g_free);
	table->n_rows = table->capacity = 0;
}

/* The slot that holds `key`, or the empty one where it belongs. */
static inline uint32_t *probe(const struct tally_intern *table, const void *key, size_t key_bytes)
{
	size_t mask = 2 * (size_t)table->capacity - 1;

	for (size_t at = XXH3_64bits_withSeed(key, key_bytes, table->seed);; at++) {
		uint32_t *slot = &table->slots[at & mask];

		if (!*slot || memcmp(tally_intern_row(table, *slot - 1), key, key_bytes) == 0)
			return slot;
	}
}

static uint32_t *find_slot(const struct tally_intern *table, const void *key)
{
	/* A constant size lets the compiler inline the hash and the comparison. */
	switch (table->key_bytes) {
	case 8:
		return probe(table, key, 8);
	case 16:
		return probe(table, key, 16);
	default:
		return probe(table, key, table->key_bytes);
	}
}

static void grow(struct tally_intern *table)
{
	g_assert(table->capacity < UINT32_MAX / 2);
	table->capacity = MAX(FIRST_CAPACITY, 2 * table->capacity);
	table->rows = g_realloc_n(table->rows, table->capacity, table->row_bytes);
	g_free(table->slots);
	table->slots = g_new0(uint32_t, 2 * (size_t)table->capacity);
	for (uint32_t i = 0; i < table->n_rows; i++)
		*find_slot(table, tally_intern_row(table, i)) = i + 1;
}

uint32_t tally_intern_add(struct tally_intern *table, const void *key)
{
	if (table->n_rows == table->capacity)
		grow(table);

	uint32_t *slot = find_slot(table, key);

	if (!*slot) {
		uint8_t *row = tally_intern_row(table, table->n_rows);

		memcpy(row, key, table->key_bytes);
		memset(row + table->key_bytes, 0, table->row_bytes - table->key_bytes);
		*slot = ++table->n_rows;
	}
	return *slot - 1;
}

uint32_t tally_intern_find(const struct tally_intern *table, const void *key)
{
	return table->n_rows ? *find_slot(table, key) - 1 : TALLY_ABSENT;
}
