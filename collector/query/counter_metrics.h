/*
 * The sums behind derived metrics, by row and bucket. Hosts differ in size and in what they count,
 * so a metric takes only the sources that counted all its events. Where none did, as when they are
 * of different captures, it divides the mean rates of all.
 */
#pragma once

#include "collector/query/counter_rows.h"

typedef struct CounterMetrics CounterMetrics;

/* For the ratios that `events` has now. Borrows it. */
CounterMetrics *counter_metrics_new(const SourceList *sources, const CounterEvents *events,
				    size_t n_rows, size_t n_buckets);
void counter_metrics_free(CounterMetrics *metrics);
/* About what such a table takes. */
size_t counter_metrics_bytes(const CounterEvents *events, size_t n_rows, size_t n_buckets);

/* The row's `group` is its row here. */
void counter_metrics_add(CounterMetrics *metrics, const struct counter_row *row, size_t bucket);
/* Whether each of the metric's events was counted at some time. */
bool counter_metrics_has(const CounterMetrics *metrics, size_t ratio, size_t row);
/* NaN where unknown. The bucket after the last is the whole range. */
double counter_metrics_value(const CounterMetrics *metrics, size_t ratio, size_t row,
			     size_t bucket);
