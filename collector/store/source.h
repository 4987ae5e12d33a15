/*
 * A source's identity: all that tells it from others, as one run of bytes that back ends store as
 * it is. It is a stored format of NUL-terminated strings: the agent, run, host and capture; a word
 * that is not empty if it is an import, and tells a pushed one; the names of its samples' labels,
 * and "" to end them; and its own labels' names and values, in order of name.
 */
#pragma once

#include "collector/store/store.h"

typedef struct store_source Source;

GBytes *source_identity_of_batch(const TallyBatch *batch);
/* The same from a source's fields, of which the id may be unset. */
GBytes *source_identity_of(const Source *source);
uint64_t source_id(GBytes *identity);
/* The id that it has, or would have, in a store of this version. */
uint64_t source_id_of(const Source *source);

/* Copies the bytes. NULL if they are not an identity. */
Source *source_new(const void *identity, size_t size, GError **error);
void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* Whether a batch could have it, for an identity that comes from outside the store. */
bool source_is_valid(const Source *source);

/*
 * Judges the query's captures, its choice of imports, and the terms of its selector that are about
 * a source.
 */
bool source_is_selected(const Source *source, const struct store_query *query);
/* Groups by source in `by`. No selector can name it. */
#define SOURCE_ID_LABEL "#id"

/* "" where it has no such label. */
const char *source_label(const Source *source, const char *name);
