/* Where every counted event went. The terms always add up to the count. */
#pragma once

#include "tally/audit/result.h"

/* The longest scheduler tick, at CONFIG_HZ=100. */
#define TICK_NS (10 * NS_PER_MS)

struct ledger {
	i128 term[LEDGER_TERMS];
	unsigned unknown; /* a bit for each term */
};

/* The ledger of one unbroken run of a sampled event on one host. */
struct ledger ledger_of(const struct tally_facts *facts);
void ledger_add(struct ledger *total, const struct ledger *more);

/* Windows that are absent between the first and the last of one run. */
uint64_t ledger_holes(const struct tally_facts *facts);
