/* Turns an ELF file into its index. It trusts libelf and libdw, so it belongs in a child. */
#pragma once

#include "collector/symbols/index.h"

SymbolIndex *indexer_read(int fd, GError **error);
