/* One file's sources of unwind rules. Another unwinder plugs in as a row in rules.c. */
#pragma once

#include "agent/unwind/row.h"

typedef struct Rules Rules;

/* It borrows all five, and the middle three may be NULL. Its indexes stay within `max_bytes`. */
Rules *rules_new(const TallyElf *elf, const TallyElf *debug, const TallyGoTable *go,
		 const TallySymbols *symbols, CfiCache *cache, size_t max_bytes);
void rules_free(Rules *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rules, rules_free)
size_t rules_bytes(const Rules *rules);

/* A frame's place in a file. */
struct code_point {
	uint64_t address;
	bool returned; /* it is a return address less 1, which lies inside the call */
};

/* `*start` is where its unwind entry starts, or the address itself if it has none. */
struct rule rules_find(Rules *rules, struct code_point point, uint64_t *start);
/* The entry behind a RULE_COMPLEX. */
bool rules_find_entry(Rules *rules, uint64_t address, struct cfi_entry *entry);
/* Whether the instruction that ends at `return_address` can be a call. */
bool rules_follows_call(Rules *rules, uint64_t return_address);
