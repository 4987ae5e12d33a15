/*
 * Puts records in order of time. perf writes one CPU's ring after another, and marks each round:
 * nothing in a later round is older than the newest record of the round before the mark's own.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "tally/base/error.h"

typedef struct Order Order;
typedef void (*order_sink)(void *context, const struct perf_event_header *header);

Order *order_new(order_sink sink, void *context);
void order_free(Order *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Order, order_free)

/* Copies the record. Those with equal times keep their order. */
void order_add(Order *order, const struct perf_event_header *header, uint64_t time_ns);
void order_end_round(Order *order);
void order_finish(Order *order);
