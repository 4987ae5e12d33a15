/* A set of strings that owns its members. */
#pragma once

#include <glib.h>

GHashTable *text_set_new(void);
/* Adds a copy. */
void text_set_add(GHashTable *set, const char *text);
/* `texts` is NULL-terminated. */
void text_set_add_all(GHashTable *set, const char *const *texts);
/* Copies of the first `limit` members, in order. */
GStrv text_set_sorted(GHashTable *set, size_t limit);
