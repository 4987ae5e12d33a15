/* A source's life so far. Spans merge in any order, and merging one twice changes nothing. */
#pragma once

#include "collector/store/source.h"

typedef struct Span {
	struct store_span view; /* all but its source */
	int64_t last_start_ns;
	uint64_t sequence; /* the highest */
	GPtrArray *events, *sampled_events;
	GStringChunk *text;
} Span;

Span *span_of(const struct store_item *item);
void span_merge(Span *span, const Span *other);
void span_free(Span *span);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Span, span_free)

/* A stored format. */
void span_pack(const Span *span, GString *out);
Span *span_unpack(const void *data, size_t size, GError **error);
