/*
 * The encodings that both back ends had in format 1. They are spelled out here, apart from the
 * store's own code, so that the store can change without the readers of old data noticing.
 */
#pragma once

#include "collector/store/load.h"

/* The sums that facts had then. Later ones follow them. */
#define V1_SUMS (SUM_FILTERED + 1)

u128 v1_varint(struct cursor *cursor);
u128 v1_signed(struct cursor *cursor);
/* Bytes that may be compressed, in which case they go to `buffer`. Failed if they are damaged. */
struct cursor v1_section(struct cursor *cursor, GString *buffer);

/* Sets a damaged-data error about `what`, and returns false. */
bool v1_damaged(GError **error, const char *what);

#define V1_LABELS 5

/* An event and the values of five labels. Its text goes to `text`, and its labels to `labels`. */
struct series v1_series(struct cursor *cursor, GStringChunk *text,
			struct tally_label labels[static V1_LABELS]);

/* Format 1 did not say which sources are imports, or in what unit. Both follow from their facts. */
typedef struct V1Import V1Import;

V1Import *v1_import_new(void);
void v1_import_free(V1Import *import);
bool v1_is_imported(const struct tally_facts *facts);
void v1_import_add(V1Import *import, const struct store_facts *row);
/* `import` is NULL for an agent's source. */
struct store_measure v1_measure(const V1Import *import, const char *event);

/* A source and its life. It does not keep `import`, which may be NULL. */
struct load_source *v1_source_new(struct cursor identity, struct cursor span,
				  const V1Import *import, GError **error);
void v1_source_free(void *source);
