/* Turns an ELF file into its index. It trusts libelf and libdw, so it belongs in a child. */
#pragma once

#include "collector/symbols/index.h"

/* `split_fd` is its .dwo or .dwp file, or -1. */
SymbolIndex *indexer_read(int fd, int split_fd, GError **error);
