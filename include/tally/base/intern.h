/*
 * Gives each distinct fixed-size key a dense index, for the tables that are probed once a frame.
 * GHashTable would need an allocation for each key that is wider than a pointer.
 *
 * A row is its key, which must have no padding, followed by whatever the caller keeps with it.
 * Rows move when the table grows; indexes never change.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define TALLY_ABSENT UINT32_MAX

struct tally_intern {
	uint8_t *rows;
	uint32_t *slots; /* twice as many as there is room for rows */
	uint32_t n_rows, capacity;
	uint32_t key_bytes, row_bytes;
	uint64_t seed;
};

void tally_intern_init(struct tally_intern *table, size_t key_bytes, size_t row_bytes);
void tally_intern_clear(struct tally_intern *table);

/* The index of `key`, in a new row that is otherwise zero if there was none. */
uint32_t tally_intern_add(struct tally_intern *table, const void *key);
/* The index of `key`, or TALLY_ABSENT. */
uint32_t tally_intern_find(const struct tally_intern *table, const void *key);
/* Says that `key` is about to be looked up, so that several waits for memory can overlap. */
void tally_intern_prefetch(const struct tally_intern *table, const void *key);

static inline void *tally_intern_row(const struct tally_intern *table, uint32_t index)
{
	return table->rows + (size_t)index * table->row_bytes;
}

static inline size_t tally_intern_bytes(const struct tally_intern *table)
{
	return (size_t)table->capacity * (table->row_bytes + 2 * sizeof(*table->slots));
}
