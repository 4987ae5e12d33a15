/*
 * A selector as Pyroscope reads it, where each profile's type is among its labels. The terms about
 * those labels choose among the catalog's entries, and the rest become one of Tally's selectors.
 */
#pragma once

#include "collector/api/pyroscope/call.h"
#include "collector/query/catalog.h"
#include "collector/store/labels.h"

/*
 * Drilldown shows nothing without a service, and lost samples have none. This name stands for "".
 */
#define NO_SERVICE "[no service]"

/* NULL-terminated. */
extern const char *const type_labels[];

/* The value of one of `type_labels` for the type `id`; NULL for any other label. */
char *type_label_value(const char *id, const char *label);
char *entry_type_id(const struct catalog_entry *entry);
/* Tally's names for Pyroscope's labels. It fails only if one is empty. */
GStrv labels_stored_names(char *const *labels, size_t n_labels, GError **error);

typedef struct Matches {
	Selection *selection; /* of all captures and events */
	GPtrArray *entries;   /* struct catalog_entry */
} Matches;

bool matches_find(Matches *matches, const Call *call, const char *selector, struct call_range range,
		  GError **error);
void matches_clear(Matches *matches);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Matches, matches_clear)
