/*
 * The indexes that a store holds, and a bounded cache of their pages. Any thread.
 *
 * An index's pages are written before its manifest, under keys that hold its digest, so a reader
 * never sees half of one and uploads that race do not mix. Each change ends by replacing a token,
 * which is all that a query reads to learn that nothing changed.
 */
#pragma once

#include "collector/symbols/index.h"

typedef struct Catalog Catalog;

Catalog *catalog_new(Store *store);
void catalog_free(Catalog *catalog);

/* The best SymbolIndex of each build ID, without pages, as the store has it now. Read-only. */
GHashTable *catalog_indexes(Catalog *catalog, GError **error);

/* Stores `index` unless the store has a better one. Returns the one now in use. */
SymbolIndex *catalog_add(Catalog *catalog, SymbolIndex *index, GError **error);
bool catalog_remove(Catalog *catalog, const char *build_id, GError **error);

Page *catalog_page(Catalog *catalog, const SymbolIndex *index, enum symbol_detail detail,
		   size_t number, GError **error);
