/*
 * What there is to ask for: the events that a selection's sources sampled, and the labels of their
 * samples. It adds no values, so it lists agents' data and imports together.
 */
#pragma once

#include "collector/query/selection.h"

/* One event in one measure, as the sources that lived in the range have it. */
struct catalog_entry {
	char *event;
	struct store_measure measure;
	GHashTable *source_ids;
	GHashTable *captures, *label_names;  /* text sets */
	int64_t first_start_ns, last_end_ns; /* of those sources, even outside the range */
};

/* An array of struct catalog_entry. Terms of the selector that are about samples are ignored. */
GPtrArray *catalog_read(const Selection *selection, GError **error);

/*
 * Calls `each` at least once for each set of values that the labels in `by` have among the entry's
 * selected samples, kept or lost. A missing label's value is "".
 */
typedef bool (*catalog_values_fn)(void *context, const char *const *values, GError **error);
bool catalog_label_values(const Selection *selection, const struct catalog_entry *entry,
			  const char *const *by, catalog_values_fn each, void *context,
			  GError **error);
