/* Answers a profile from rollups; see collector/store/rollup/rollups.h. */
#pragma once

#include "collector/query/answer.h"

/* Drops the ends of the range that would be slow to read, as if they had not been asked for. */
bool pruned_trim(Selection *selection, bool *trimmed, GError **error);

/*
 * Adds the answer's kept samples to the profile's main side, with exact costs and a pruned tree,
 * and tells the audit which have no name. Adds nothing, and clears `served`, if no rollup helps.
 */
bool pruned_add_stacks(TallyProfile *profile, const Answer *answer, bool *served, GError **error);
