/*
 * Tells an audit whose samples lack their runtime's frames, so that runtime_unsupported can name
 * the processes. tally_audit_add_batch() does this by itself.
 */
#pragma once

#include "tally/audit/audit.h"

/* `comm` and `runtime` are those labels' values, or "". It copies them. Samples add up. */
void tally_audit_add_runtime_gap(TallyAudit *audit, const char *event, const char *comm,
				 const char *runtime, u128 samples);
/* How many of the kept samples lack their runtime's frames, for whatever cause. */
u128 tally_facts_runtime_gaps(const struct tally_facts *facts);
/* Whether that is enough for the finding, so that the processes are worth looking up. */
bool tally_runtime_gaps_matter(const struct tally_facts *facts);
