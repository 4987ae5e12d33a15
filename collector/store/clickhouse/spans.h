/*
 * The sources and their lives. A writer merges what it knows with what is stored, and readers
 * merge a source's rows again, so that collectors which race lose nothing.
 */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/span.h"

typedef struct {
	GBytes *identity;
	Source *source;
	Span *span;
} ChLife;

/* A table from a source's id to its ChLife. */
GHashTable *ch_lives_new(void);
/* Merges `span`, which it takes, into the life of the source with this identity. */
bool ch_lives_merge(GHashTable *lives, GBytes *identity, Span *span, GError **error);
/* Adds the stored lives of `ids`, a list of UInt64. */
bool ch_lives_read(GHashTable *lives, ChClient *client, const GString *ids,
		   const struct store_query *limits, GError **error);
void ch_life_write(const ChLife *life, GString *rows);
uint64_t ch_agent_id(const char *agent);

/* An empty table from id to Source, which owns them. */
GHashTable *ch_sources_new(void);
/* Such a table of those that the query selects and that may have data in its range. */
GHashTable *ch_sources_select(ClickHouse *self, const struct store_query *query, GError **error);
/* Appends the condition that `source` is one of those. */
void ch_sources_restrict(GHashTable *sources, ChSelect *select);

bool ch_spans(void *self, const struct store_query *query, store_span_fn each, void *context,
	      GError **error);
