/*
 * Reads a selection's counters as rows, each of one source, event, group of labels and bucket.
 *
 * A counter that has counts by label set is narrowed by the selector and split by the grouping.
 * Any other counter belongs to its whole source, and has "" for every sample label.
 */
#pragma once

#include "collector/query/counter_events.h"
#include "collector/query/grouping.h"

struct counter_row {
	const struct source_info *source;
	size_t event; /* among the counter events */
	size_t group; /* of the grouping, or what the reader's `slots` make of it */
	int64_t bucket_ns;
	struct tally_facts facts;
};

typedef void (*counter_row_fn)(void *context, const struct counter_row *row);

struct counter_reader {
	const SourceList *sources;
	const CounterEvents *events;
	Grouping *grouping;
	/* If set, group i is given as slots[i], and groups from n_slots on are left out. */
	const size_t *slots;
	size_t n_slots;
};

/*
 * Whether the event is read by label set, because the selector or the grouping names one's label.
 */
bool counter_rows_are_split(const struct counter_reader *reader, size_t event);

/* `query` is the selection's, with or without a step. Each row's key comes once. */
bool counter_rows_read(const struct counter_reader *reader, const struct store_query *query,
		       counter_row_fn each, void *context, GError **error);
