/* The events of a survey, in the order in which they were asked for, and the metrics they give. */
#pragma once

#include "collector/query/survey.h"
#include "tally/audit/counter.h"

typedef struct Columns {
	GArray *events;	   /* struct tally_ratio_input */
	GArray *ratios;	   /* struct tally_ratio */
	GHashTable *index; /* an event to its index plus one */
} Columns;

/* The survey must outlive them. */
Columns columns_of(const Survey *survey);
void columns_clear(Columns *columns);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Columns, columns_clear)

/* -1 if it is not among them. */
static inline ptrdiff_t columns_find(const Columns *columns, const char *event)
{
	return (ptrdiff_t)GPOINTER_TO_SIZE(g_hash_table_lookup(columns->index, event)) - 1;
}

static inline const struct tally_ratio_input *columns_input(const Columns *columns, size_t index)
{
	return &g_array_index(columns->events, struct tally_ratio_input, index);
}

static inline const char *columns_event(const Columns *columns, size_t index)
{
	return columns_input(columns, index)->event;
}

static inline const struct tally_ratio *columns_ratio(const Columns *columns, size_t index)
{
	return &g_array_index(columns->ratios, struct tally_ratio, index);
}
