/* Finds the samples of a selection that were taken in functions that their host could not name. */
#pragma once

#include "collector/query/stack_set.h"
#include "collector/query/symbolizer.h"
#include "tally/audit/audit.h"

/* Gives them to the audit. Call symbolizer_fetch_symbols() first. */
void unnamed_tell_audit(TallyAudit *audit, const StackSet *stacks, Symbolizer *symbolizer);
