/*
 * The memory that a set of unwind tables shares, in a fixed space. It keeps the entries that were
 * read last, since a new address is most often in a function that has been seen before.
 * One thread at a time, for all its tables together.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "tally/base/units.h"

#define CFI_MAX_COMMON_BYTES 256
#define CFI_MAX_ENTRY_BYTES (60 * KIB)
#define CFI_CACHE_SLOT_BITS 14
#define CFI_CACHE_BYTES (640 * KIB)

typedef struct CfiCache {
	uint64_t n_tables;
	uint64_t hot_rows; /* of all the tables that keep their whole index in memory */
	/* The entry last found. On the stack, it would hide the agent's own callers from a copy. */
	uint8_t latest[CFI_MAX_COMMON_BYTES + CFI_MAX_ENTRY_BYTES];

	size_t used_bytes;
	uint32_t slots[1 << CFI_CACHE_SLOT_BITS]; /* where an entry's own bytes begin, or 0 */
	uint8_t bytes[CFI_CACHE_BYTES];
} CfiCache;

CfiCache *cfi_cache_new(void);
/* After its tables. */
void cfi_cache_free(CfiCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CfiCache, cfi_cache_free)

/* Copies the entry into `bytes` and returns its size; or 0. */
size_t cfi_cache_get(CfiCache *cache, uint64_t table, uint64_t place, void *bytes);
void cfi_cache_put(CfiCache *cache, uint64_t table, uint64_t place, const void *bytes, size_t size);
