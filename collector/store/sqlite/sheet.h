/* The facts of one source over one stretch of time, with an entry for each of its readings. */
#pragma once

#include "collector/store/store.h"
#include "tally/base/cursor.h"

typedef GArray Sheet; /* of struct store_facts, with no source, bucket or measure */

Sheet *sheet_new(void);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sheet, g_array_unref)

Sheet *sheet_of(const struct store_item *item);
Sheet *sheet_from(const struct store_facts *rows, size_t n_rows);

/* Adds the entries of a packed sheet that are about `event`, or all if that is NULL. */
bool sheet_add(Sheet *sheet, struct cursor packed, const char *event, GError **error);
/* Subtracts a packed sheet's sums, which may then wrap: adding it back restores them. */
bool sheet_subtract(Sheet *sheet, struct cursor packed, GError **error);

void sheet_pack(const Sheet *sheet, GString *out);
