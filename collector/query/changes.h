/* How each function's share changed between two selections, and whether that is more than noise. */
#pragma once

#include "collector/query/namer.h"
#include "collector/query/survey.h"

/*
 * {"test", "changes"}, for a namer whose profile has both surveys merged into it. They come in the
 * order of enum tally_side.
 */
json_t *changes_json(Namer *namer, const Survey *const *surveys, enum tally_value value,
		     size_t limit, GError **error);

/* The changes as a text table. */
void changes_describe(GString *out, const json_t *changes);
