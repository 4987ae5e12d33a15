/* Where every counted event went. The terms always add up to the count. */
#pragma once

#include "tally/wire/facts.h"

enum ledger_term {
	TERM_SAMPLED,
	TERM_LOST,
	TERM_DROPPED,
	TERM_THROTTLED,
	TERM_EXCLUDED,
	TERM_SHORT_LIVED,
	TERM_PENDING,
	TERM_UNEXPLAINED,
	LEDGER_TERMS
};

struct ledger {
	i128 term[LEDGER_TERMS];
	unsigned unknown; /* a bit for each term */
};

/* The ledger of one unbroken run of a sampled event on one host. */
struct ledger ledger_of(const struct tally_facts *facts);
void ledger_add(struct ledger *total, const struct ledger *more);
const char *ledger_term_name(enum ledger_term term);

/* Windows that are absent between the first and the last of one run. */
uint64_t ledger_holes(const struct tally_facts *facts);
