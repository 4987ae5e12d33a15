/* The events that the sources counted, in the order of their readings, and the derived metrics. */
#pragma once

#include "collector/query/measure.h"
#include "tally/audit/counter.h"

struct counter_event {
	struct store_measure measure;
	bool has_label_sets; /* some source counted it for each of its label sets */
};

typedef struct CounterEvents {
	GArray *inputs;	   /* struct tally_ratio_input */
	GArray *details;   /* struct counter_event, one for each input */
	GArray *ratios;	   /* struct tally_ratio */
	GHashTable *index; /* an event to its index plus one */
} CounterEvents;

/* `sources` must outlive the result. Fails if they give an event several units. */
bool counter_events_init(CounterEvents *events, const SourceList *sources, GError **error);
void counter_events_clear(CounterEvents *events);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CounterEvents, counter_events_clear)

/* -1 if it is not among them. */
static inline ptrdiff_t counter_events_find(const CounterEvents *events, const char *event)
{
	return (ptrdiff_t)GPOINTER_TO_SIZE(g_hash_table_lookup(events->index, event)) - 1;
}

static inline const struct tally_ratio_input *counter_events_input(const CounterEvents *events,
								   size_t index)
{
	return &g_array_index(events->inputs, struct tally_ratio_input, index);
}

static inline const struct counter_event *counter_events_at(const CounterEvents *events,
							    size_t index)
{
	return &g_array_index(events->details, struct counter_event, index);
}

static inline const char *counter_events_name(const CounterEvents *events, size_t index)
{
	return counter_events_input(events, index)->event;
}

static inline const struct tally_ratio *counter_events_ratio(const CounterEvents *events,
							     size_t index)
{
	return &g_array_index(events->ratios, struct tally_ratio, index);
}
