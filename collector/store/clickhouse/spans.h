/*
 * The sources and their spans. A writer merges what it knows with what is stored, and readers
 * merge a source's rows again, so that collectors which race lose nothing.
 */
#pragma once

#include "collector/store/clickhouse/database.h"
#include "collector/store/span.h"

typedef struct {
	GBytes *identity;
	Source *source;
	Span *span;
} ChSpan;

/* A table from a source's id to its ChSpan. */
GHashTable *ch_spans_new(void);
/* Merges `span`, which it takes, into that of the source with this identity. */
bool ch_spans_merge(GHashTable *spans, GBytes *identity, Span *span, GError **error);
/* Adds the stored spans of `ids`, a list of UInt64. Damaged ones are left out. */
bool ch_spans_read(GHashTable *spans, ChClient *client, const GString *ids,
		   const struct store_query *limits, GError **error);
/* The same for all sources that may have data in the query's range, selected or not. */
bool ch_spans_read_range(GHashTable *spans, ChClient *client, const struct store_query *query,
			 GError **error);
void ch_span_write(const ChSpan *known, GString *rows);
uint64_t ch_agent_id(const char *agent);

/* The ChSpans that the query selects, or else those that it does not, in order of id. */
GPtrArray *ch_spans_choose(GHashTable *spans, const struct store_query *query, bool selected);
/* Appends the condition that `source` is that of one of these ChSpans. */
void ch_spans_restrict(const GPtrArray *spans, ChSelect *select);

bool ch_spans(void *self, const struct store_query *query, store_span_fn each, void *context,
	      GError **error);
