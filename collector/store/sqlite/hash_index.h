/*
 * Numbers 64-bit hashes in the order that they come. It does tally/base/intern.h's job for a table
 * of millions, where each look-up is a miss in the cache: a slot can be fetched ahead of its use,
 * and has enough of its hash that a new one is told from it with no second fetch.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HASH_INDEX_NUMBER_BITS 23
#define HASH_INDEX_MAX_SIZE (1U << HASH_INDEX_NUMBER_BITS)

struct hash_index {
	uint64_t *hashes; /* by number; hash 0 has number 0 from the start */
	uint32_t *slots;  /* the low bits of a hash above its number; 0 if empty */
	uint32_t size;
	unsigned slot_bits;
	uint64_t multiplier; /* secret, so that foreign stacks cannot choose their slots */
};

void hash_index_init(struct hash_index *table);
void hash_index_clear(struct hash_index *table);

/* Makes room for this many hashes in all, and at most for HASH_INDEX_MAX_SIZE. */
void hash_index_reserve(struct hash_index *table, size_t size);

static inline size_t hash_index_home(const struct hash_index *table, uint64_t hash)
{
	return hash * table->multiplier >> (64 - table->slot_bits);
}

static inline void hash_index_prefetch(const struct hash_index *table, uint64_t hash)
{
	__builtin_prefetch(&table->slots[hash_index_home(table, hash)]);
}

/* The slot that holds a hash other than 0, or the empty one where it belongs. */
static inline uint32_t *hash_index_slot(const struct hash_index *table, uint64_t hash)
{
	for (size_t at = hash_index_home(table, hash);; at++) {
		uint32_t *slot = &table->slots[at & (((size_t)1 << table->slot_bits) - 1)];
		uint32_t number = *slot ^ (uint32_t)hash << HASH_INDEX_NUMBER_BITS;

		if (!*slot || (number < HASH_INDEX_MAX_SIZE && table->hashes[number] == hash))
			return slot;
	}
}

/* 0 if it has none. */
static inline uint32_t hash_index_find(const struct hash_index *table, uint64_t hash)
{
	return *hash_index_slot(table, hash) % HASH_INDEX_MAX_SIZE;
}

/* Its number, which is the next if it had none. There must be room. */
static inline uint32_t hash_index_add(struct hash_index *table, uint64_t hash)
{
	uint32_t *slot = hash_index_slot(table, hash);

	if (!*slot) {
		table->hashes[table->size] = hash;
		*slot = (uint32_t)hash << HASH_INDEX_NUMBER_BITS | table->size++;
	}
	return *slot % HASH_INDEX_MAX_SIZE;
}
