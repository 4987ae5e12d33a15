/*
 * The bytes of the unwind entries that were read last, in a fixed space for all files. A new
 * address is most often in a function that has been seen before. One thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A number that tells one table's places from those of every other. */
uint64_t entry_cache_new_table(void);
/* Copies the entry into `bytes` and returns its size; or 0. */
size_t entry_cache_get(uint64_t table, uint64_t place, void *bytes);
void entry_cache_put(uint64_t table, uint64_t place, const void *bytes, size_t size);
