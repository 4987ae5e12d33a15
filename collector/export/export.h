/* An export is a selection as a recording, with all that its answers and their audits need. */
#pragma once

#include "collector/export/writer.h"

typedef struct Export Export;

/* Borrows the selection. NOT_FOUND if no source that it selects has data in its range. */
Export *export_new(Selection *selection, GError **error);
void export_free(Export *export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Export, export_free)

/* The query's time limit holds for each piece, and not for the whole. */
bool export_write(Export *export, export_write_fn write_bytes, void *context, GError **error);

/* Whether an export carries the store's documents of this kind. */
bool export_has_documents(const char *kind);
