/* Lists that end with NULL, built with what GLib 2.68 has. */
#pragma once

#include <glib.h>

/*
 * An array whose `pdata` is never NULL and always ends with NULL, which `len` does not count. Only
 * the two functions below may change its length. `free_item` may be NULL.
 */
GPtrArray *tally_list_new(GDestroyNotify free_item);
void tally_list_add(GPtrArray *list, void *item);
void tally_list_insert(GPtrArray *list, unsigned index, void *item);

/* Adds a copy of each of `texts`, which may be NULL. */
void tally_strv_add_all(GStrvBuilder *builder, const char *const *texts);
