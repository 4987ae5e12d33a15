/*
 * Parses a file from outside in a process of its own: this program again, with limits on time and
 * memory, so that no file can crash or stall the collector.
 */
#pragma once

#include <stdio.h>

#include "collector/symbols/index.h"

#define SYMBOL_CHILD_ARGUMENT "--index-symbols-child"

/* An empty file in memory, for the caller to fill, flush and close. */
FILE *symbol_child_input(GError **error);
/*
 * Indexes the ELF file in `input`, with its split DWARF unless `split` is NULL. One child runs at a
 * time, and others wait for it.
 */
SymbolIndex *symbol_child_run(FILE *input, FILE *split, GError **error);

/* What main() returns when its first argument is SYMBOL_CHILD_ARGUMENT. */
int symbol_child_main(void);
