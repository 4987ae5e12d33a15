/* A source's life so far. Spans merge in any order, and merging one twice changes nothing. */
#pragma once

#include "collector/store/load.h"
#include "collector/store/source.h"

typedef struct Span {
	struct store_span view; /* all but its source */
	int64_t last_start_ns;
	uint64_t sequence; /* the highest */
	GPtrArray *events, *sampled_events;
	GArray *measures;
	GStringChunk *text;
} Span;

Span *span_of(const struct store_item *item);
Span *span_from(const struct load_source *source);
/* An event that both have keeps the measure that it has in `span`. */
void span_merge(Span *span, const Span *other);
void span_free(Span *span);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Span, span_free)

/* NULL if it has no such event. */
const struct store_measure *span_measure(const Span *span, const char *event);
/* Refuses the item if it measures one of the span's events in another way. */
bool span_check_measures(const Span *span, struct store_item *item);

/* A stored format. */
void span_pack(const Span *span, GString *out);
Span *span_unpack(const void *data, size_t size, GError **error);
