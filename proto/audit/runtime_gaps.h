/* The processes whose samples lack their runtime's frames. */
#pragma once

#include "tally/audit/runtimes.h"

struct runtime_gap {
	const char *event, *comm, *runtime;
	u128 samples;
};

/* A set of struct runtime_gap. */
GHashTable *runtime_gaps_new(void);
void runtime_gaps_add_batch(TallyAudit *audit, const Tally__Batch *batch);
/* Those of one event, the most samples first. They are borrowed from the audit. */
GPtrArray *runtime_gaps_of(const TallyAudit *audit, const char *event);
