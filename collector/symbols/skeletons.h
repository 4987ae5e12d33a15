/*
 * Uploaded programs that wait for their split DWARF, which can be read only together with them.
 * They are kept among the store's documents for a day, so any collector can take the second upload.
 */
#pragma once

#include "collector/store/store.h"

/* `unit_ids` are those of its skeletons, from split_unit_ids(). */
bool skeletons_keep(Store *store, const char *build_id, const GArray *unit_ids, GBytes *program,
		    GError **error);
/* The program that has most of these units, and how many skeletons it has in all. */
GBytes *skeletons_find(Store *store, const GArray *unit_ids, size_t *n_skeletons, GError **error);
bool skeletons_forget(Store *store, const char *build_id, GError **error);
