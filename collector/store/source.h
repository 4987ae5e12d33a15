/*
 * A source's identity: its agent, run, host, capture and labels as one run of bytes, which back
 * ends store as it is. It is a stored format: NUL-terminated strings, with labels in order of name.
 */
#pragma once

#include "collector/store/store.h"

typedef struct store_source Source;

GBytes *source_identity(const Tally__Batch *message);
uint64_t source_id(GBytes *identity);

/* Copies the bytes. NULL if they are not an identity. */
Source *source_new(const void *identity, size_t size, GError **error);
void source_free(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* Judges the query's captures, and those terms of its selector that are about a source. */
bool source_is_selected(const Source *source, const struct store_query *query);
/* What a migration groups by. No selector can name it. */
#define SOURCE_ID_LABEL "#id"

/* "" where it has no such label. */
const char *source_label(const Source *source, const char *name);
