/*
 * What is known of each address in a file: its unwind rule, its function, its name and, in Go, its
 * lines. The cache has a fixed size, and a sample whose addresses are in it reads no file. One
 * thread at a time.
 */
#pragma once

#include "agent/stacks/go_lines.h"
#include "agent/stacks/index.h"

typedef struct AddressCache AddressCache;

/* An address of a process. */
struct code_location {
	uint32_t pid;
	const struct mapping *mapping; /* may be NULL */
	struct code_point point;
};

struct address_info {
	uint64_t key;
	uint64_t address; /* the file's own, as its ELF headers give it */
	uint32_t into_function;
	uint32_t name;
	struct rule rule;
	uint32_t call : 8; /* whether a call ends there, once that has been asked */
	uint32_t go_line : GO_LINE_ID_BITS; /* the id of its innermost line, or 0 */
};

AddressCache *address_cache_new(Binaries *binaries);
void address_cache_free(AddressCache *cache);
/* These two are indexes_release() and indexes_trim(). */
void address_cache_release(AddressCache *cache);
void address_cache_trim(AddressCache *cache);

/* Borrowed until the next call. NULL if there is no file at that address, or it cannot be read. */
struct address_info *address_cache_get(AddressCache *cache, const struct code_location *code);
/* "" if it has none. */
const char *address_cache_name(const AddressCache *cache, const struct address_info *info);
/* NULL for an id of 0. */
const struct go_line *address_cache_line(const AddressCache *cache, uint32_t id);
/* These two answer the questions of a walk: see struct walk_code. */
bool address_cache_unwind_entry(AddressCache *cache, const struct code_location *code,
				struct cfi_entry *entry, uint64_t *address);
bool address_cache_follows_call(AddressCache *cache, const struct code_location *code);

#define ADDRESS_OFFSET_BITS 34

static inline uint64_t address_file_offset(const struct code_location *code)
{
	return code->point.address - code->mapping->start + code->mapping->file_offset;
}

/* Identifies an address in a mapping with a file. It is never 0, and its top two bits are clear. */
static inline uint64_t address_key(const struct code_location *code)
{
	uint64_t file =
		code->mapping->binary->serial % ((1U << (61 - ADDRESS_OFFSET_BITS)) - 1) + 1;
	uint64_t offset = MIN(address_file_offset(code), (1ULL << ADDRESS_OFFSET_BITS) - 1);

	return (file << ADDRESS_OFFSET_BITS | offset) << 1 | code->point.returned;
}
