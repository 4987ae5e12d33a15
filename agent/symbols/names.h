/* The names of one file's functions, from every table that it and its debug file have. */
#pragma once

#include "tally/elf/elf.h"

typedef struct Names Names;

/* It borrows all three. `debug` and `go` may be NULL. A table past `max_bytes` is left out. */
Names *names_new(const TallyElf *elf, const TallyElf *debug, const TallyGoTable *go,
		 size_t max_bytes);
void names_free(Names *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Names, names_free)
size_t names_bytes(const Names *names);
/* The symbol table with the most functions; or NULL. */
const TallySymbols *names_fullest_table(const Names *names);

/* `entry_start` is that of the address's unwind entry, which a symbol with no size may name. */
bool names_find(const Names *names, uint64_t address, uint64_t entry_start,
		struct tally_symbol *symbol);
