/*
 * Prometheus counters made from profiles, one set for each [metric NAME] section.
 *
 * A batch is added once, when the store accepts it, however late that is. So the counters only
 * rise, and a scrape reads memory and never the store. They start at 0 with the collector. Any
 * thread.
 */
#pragma once

#include "collector/symbols/symbols.h"

typedef struct Weights Weights;

/* `rules` is from metric_rules_new(). Both must outlive the result. */
Weights *weights_new(const GPtrArray *rules, Symbols *symbols);
void weights_free(Weights *weights);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Weights, weights_free)

/* `context` is the Weights, untyped so that this can be given to ingest_observe(). */
void weights_add_batch(void *context, const TallyBatch *batch);
void weights_metrics(Weights *weights, GString *out);
