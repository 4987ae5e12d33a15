/* What moving a store elsewhere needs beyond the back end's queries. */
#pragma once

#include "collector/store/backend.h"

struct export_source {
	GBytes *identity, *span; /* as source.h and span.h pack them */
};

/* The sequence numbers from `first` to `last` of this run are stored. */
struct export_receipt {
	char run[2 * TALLY_ID_BYTES + 1]; /* hex */
	uint64_t first, last;
};

typedef struct {
	GArray *sources; /* in order of agent */
	GArray *receipts;
	GPtrArray *document_kinds;
} Export;

/* `vault` is what sqlite_backend.open() returned. */
Export *export_read(void *vault, GError **error);
void export_free(Export *export);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Export, export_free)
