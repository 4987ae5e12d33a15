/* All that one ELF file says about its addresses, cut into pages for each level of detail. */
#pragma once

#include "collector/symbols/page.h"

#define SYMBOL_DETAILS (SYMBOL_LINES + 1)

/* Counted by reference, and read-only once it is shared. */
typedef struct {
	char *build_id;
	char *digest; /* of its pages, which tells two indexes of one build ID apart */
	uint64_t n_functions, n_lines, bytes;
	uint64_t code_shift;		  /* see tally_elf_code_shift() */
	bool has_code_shift;		  /* false in version 1 */
	bool partial;			  /* as in DebugInfo */
	GArray *starts[SYMBOL_DETAILS];	  /* the first address of each page */
	GPtrArray *pages[SYMBOL_DETAILS]; /* of GBytes; empty where it was packed without them */
} SymbolIndex;

SymbolIndex *symbol_index_new(void);
SymbolIndex *symbol_index_ref(SymbolIndex *index);
void symbol_index_unref(SymbolIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolIndex, symbol_index_unref)

/* Without its pages, this is the manifest that the store keeps. */
GBytes *symbol_index_pack(const SymbolIndex *index, bool with_pages);
SymbolIndex *symbol_index_unpack(GBytes *bytes, GError **error);

/* Whether `index` says more than `other`. Every collector ranks any two alike. */
bool symbol_index_outranks(const SymbolIndex *index, const SymbolIndex *other);

/* Whether it is lower-case hex of a sane length, or that after an "x". */
bool symbol_build_id_is_valid(const char *build_id);
