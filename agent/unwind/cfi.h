/*
 * Finds the entry for an address in .eh_frame or .debug_frame, reading only that entry.
 * One thread at a time, for all the tables of one cache.
 */
#pragma once

#include "agent/unwind/cfi_cache.h"
#include "tally/base/cursor.h"
#include "tally/elf/elf.h"

typedef struct Cfi Cfi;

/* An FDE, with what its CIE says. Its bytes last until the next search in that cache. */
struct cfi_entry {
	uint64_t start, size;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_column;
	bool signal;
	struct cursor initial, instructions;
	const uint8_t *bytes; /* the cursors point into them */
};

/* They borrow both. NULL if there is no such table, or its index would pass `max_bytes`. */
Cfi *cfi_open_eh_frame(const TallyElf *elf, CfiCache *cache, size_t max_bytes);
Cfi *cfi_open_debug_frame(const TallyElf *elf, CfiCache *cache, size_t max_bytes);
void cfi_free(Cfi *cfi);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cfi, cfi_free)
size_t cfi_bytes(const Cfi *cfi);

bool cfi_find(Cfi *cfi, uint64_t address, struct cfi_entry *entry);

/* DWARF's SLEB128. */
static inline int64_t cfi_take_signed(struct cursor *cursor)
{
	size_t before = cursor->left;
	uint64_t value = cursor_varint(cursor);
	size_t bits = 7 * (before - cursor->left);

	if (bits && bits < 64 && (value >> (bits - 1) & 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}
