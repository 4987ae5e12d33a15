/*
 * Numbers 64-bit hashes in the order that they come. It does tally/intern.h's job for a table of
 * millions, where each look-up is a miss in the cache: a slot can be fetched ahead of its use, and
 * has enough of its hash that a new one is told from it with no second fetch.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define REGISTER_NUMBER_BITS 23
#define REGISTER_MAX_SIZE (1U << REGISTER_NUMBER_BITS)

struct hash_register {
	uint64_t *hashes; /* by number; hash 0 has number 0 from the start */
	uint32_t *slots;  /* the low bits of a hash above its number; 0 if empty */
	uint32_t size;
	unsigned slot_bits;
	uint64_t multiplier; /* secret, so that foreign stacks cannot choose their slots */
};

void register_init(struct hash_register *table);
void register_clear(struct hash_register *table);

/* Makes room for this many hashes in all, and at most for REGISTER_MAX_SIZE. */
void register_reserve(struct hash_register *table, size_t size);

static inline size_t register_home(const struct hash_register *table, uint64_t hash)
{
	return hash * table->multiplier >> (64 - table->slot_bits);
}

static inline void register_prefetch(const struct hash_register *table, uint64_t hash)
{
	__builtin_prefetch(&table->slots[register_home(table, hash)]);
}

/* The slot that holds a hash other than 0, or the empty one where it belongs. */
static inline uint32_t *register_slot(const struct hash_register *table, uint64_t hash)
{
	for (size_t at = register_home(table, hash);; at++) {
		uint32_t *slot = &table->slots[at & (((size_t)1 << table->slot_bits) - 1)];
		uint32_t number = *slot ^ (uint32_t)hash << REGISTER_NUMBER_BITS;

		if (!*slot || (number < REGISTER_MAX_SIZE && table->hashes[number] == hash))
			return slot;
	}
}

/* 0 if it has none. */
static inline uint32_t register_find(const struct hash_register *table, uint64_t hash)
{
	return *register_slot(table, hash) % REGISTER_MAX_SIZE;
}

/* Its number, which is the next if it had none. There must be room. */
static inline uint32_t register_add(struct hash_register *table, uint64_t hash)
{
	uint32_t *slot = register_slot(table, hash);

	if (!*slot) {
		table->hashes[table->size] = hash;
		*slot = (uint32_t)hash << REGISTER_NUMBER_BITS | table->size++;
	}
	return *slot % REGISTER_MAX_SIZE;
}
