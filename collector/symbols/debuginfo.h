/* What an ELF file's DWARF says about its code: functions, inlined calls and source lines. */
#pragma once

#include <libelf.h>

#include "collector/symbols/page.h"
#include "collector/symbols/split_units.h"

/* A function, or one call that was inlined. */
struct scope {
	const char *name;
	bool name_is_symbol; /* false for a C++ function without its linkage name */
	const struct scope *caller;
	const char *call_file;
	unsigned call_line;
	unsigned start_line; /* where it is declared; 0 where unknown */
	unsigned depth;	     /* how many callers it has */
};

/* The addresses [start, end), and what they belong to. */
struct extent {
	uint64_t start, end;
	const struct scope *scope; /* in `scopes` */
	const char *text;	   /* the file in `lines`; the name of a symbol */
	unsigned line;
};

typedef struct {
	GArray *scopes, *lines; /* of struct extent, in no order */
	bool partial;		/* some of it is damaged, or lies in another file */
	GStringChunk *text;
	GPtrArray *owned_scopes;
} DebugInfo;

/* Empty for a file without DWARF. `split` may be NULL. */
DebugInfo *debuginfo_read(Elf *elf, SplitUnits *split);
void debuginfo_free(DebugInfo *info);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DebugInfo, debuginfo_free)

/* By start, and an outer scope before those inside it. */
void extents_sort(GArray *extents);
