#include "tally/base/intern.h"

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

/* A slot's low bits are a row's index plus one. Those above come from its key's hash. */
static inline uint32_t low_bits(const struct tally_intern *table)
{
	return 2 * table->capacity - 1;
}

struct place {
	uint32_t *slot; /* that holds the key, or the empty one where it belongs */
	uint32_t tag;
};

/* The tag spares most probes a visit to the row, which is seldom in a cache. */
static inline struct place probe(const struct tally_intern *table, const void *key,
				 size_t key_bytes)
{
	uint64_t hash = XXH3_64bits_withSeed(key, key_bytes, table->seed);
	uint32_t mask = low_bits(table), tag = hash >> 32 & ~mask;

	for (;; hash++) {
		uint32_t *slot = &table->slots[hash & mask];

		if (!*slot ||
		    ((*slot & ~mask) == tag &&
		     !memcmp(tally_intern_row(table, (*slot & mask) - 1), key, key_bytes)))
			return (struct place){ slot, tag };
	}
}

__attribute__((flatten)) static struct place find_place(const struct tally_intern *table,
							const void *key)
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
	for (uint32_t i = 0; i < table->n_rows; i++) {
		struct place place = find_place(table, tally_intern_row(table, i));

		*place.slot = place.tag | (i + 1);
	}
}

uint32_t tally_intern_add(struct tally_intern *table, const void *key)
{
	if (table->n_rows == table->capacity)
		grow(table);

	struct place place = find_place(table, key);

	if (!*place.slot) {
		uint8_t *row = tally_intern_row(table, table->n_rows);

		memcpy(row, key, table->key_bytes);
		memset(row + table->key_bytes, 0, table->row_bytes - table->key_bytes);
		*place.slot = place.tag | ++table->n_rows;
	}
	return (*place.slot & low_bits(table)) - 1;
}

uint32_t tally_intern_find(const struct tally_intern *table, const void *key)
{
	return table->n_rows ? (*find_place(table, key).slot & low_bits(table)) - 1 : TALLY_ABSENT;
}

__attribute__((flatten)) void tally_intern_prefetch(const struct tally_intern *table,
						    const void *key)
{
	uint64_t hash = table->key_bytes == 8
				? XXH3_64bits_withSeed(key, 8, table->seed)
				: XXH3_64bits_withSeed(key, table->key_bytes, table->seed);

	if (table->n_rows)
		__builtin_prefetch(&table->slots[hash & low_bits(table)]);
}
