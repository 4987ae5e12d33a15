/*
 * Turns a timeline's sums into rates. The store adds many sources' samples together, so they are
 * read in passes, each of the sources whose windows are about equally long. Within a pass, what is
 * filed under one bucket is spread over time as those sources' whole weight is.
 */
#pragma once

#include "collector/query/rates.h"

typedef struct TimelineRates TimelineRates;

TimelineRates *timeline_rates_read(const SourceList *sources, const struct buckets *buckets,
				   GError **error);
void timeline_rates_free(TimelineRates *rates);
size_t timeline_rates_bytes(const TimelineRates *rates);

/* Whether the facts are of windows that were sampled. One that was only counted has no weight. */
bool timeline_is_sampled(const struct tally_facts *facts);

/* Sets `query` to that of the next pass. False after the last. */
bool timeline_rates_next_pass(TimelineRates *rates, struct store_query *query);
/* Takes each of the pass's sampled rows, whose kept and lost samples weigh `weight`. */
void timeline_rates_add(TimelineRates *rates, const struct store_facts *row, double weight);

/* How a value that is filed under one bucket adds to the amounts of `n` buckets from `first`. */
struct spread {
	size_t first, n;
	double *factors; /* to be divided by `weight` */
	double weight;
};

/* For the current pass, once all its rows have been added. */
const struct spread *timeline_rates_spread(const TimelineRates *rates, size_t bucket);
/* What to divide a bucket's amounts by, after the last pass. NaN if no window covers it. */
double timeline_rates_seconds(const TimelineRates *rates, size_t bucket);
