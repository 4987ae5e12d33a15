/* Running totals of what has come in since the collector started, for /metrics. Any thread. */
#pragma once

#include "collector/store/store.h"

typedef struct Meter Meter;

enum meter_count {
	METER_BYTES,
	METER_MALFORMED,
	METER_PUSHED_BACK,
	METER_RATE_LIMITED,
	METER_STUBS,
	METER_DROPPED_LABELS,
	METER_COUNTS
};

Meter *meter_new(void);
void meter_free(Meter *meter);

void meter_add(Meter *meter, enum meter_count count, uint64_t amount);
/* Once its outcome is known. */
void meter_add_item(Meter *meter, const struct store_item *item);
void meter_write(Meter *meter, GString *out);

/* "stored", "duplicate", "rejected" or "retry". */
const char *meter_outcome_name(Tally__Outcome outcome);
#define METER_OUTCOMES (TALLY_OUTCOME(REJECTED) + 1)
