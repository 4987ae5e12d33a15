/* Marks on timelines, such as a deploy or an incident. Each is a JSON document in the store. */
#pragma once

#include "collector/query/selection.h"
#include "tally/base/json.h"

#define ANNOTATION_KIND "annotations"

typedef struct {
	char *id; /* NULL for one that is found in the data, and not stored */
	int64_t unix_ns;
	char *text;
	char *match; /* whom it is about; "" for all */
} Annotation;

/*
 * From the body of a request. Equal annotations get equal IDs, so a repeated request adds nothing.
 */
Annotation *annotation_parse(json_t *body, int64_t now_unix_ns, GError **error);
void annotation_free(Annotation *annotation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Annotation, annotation_free)

/* It also removes those that are older than all of the store's data. */
bool annotations_add(Store *store, const Annotation *annotation, GError **error);
/* Returns what it removed. */
Annotation *annotations_remove(Store *store, const char *id, GError **error);

/* Whether it lies in the range, and its match does not contradict the selection's. */
bool annotation_is_selected(const struct store_document *document, const Selection *selection);
/* The selected ones, in an array that frees them. */
GPtrArray *annotations_list(const Selection *selection, GError **error);
