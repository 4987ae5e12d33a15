/* Sampled weight over time and by label, and one function's part of it. */
#pragma once

#include "collector/query/grouping.h"
#include "tally/profile/profile.h"

/* `function` may be NULL. */
json_t *timeline_answer(const Survey *survey, const struct series_options *options,
			enum tally_value value, const char *function, GError **error);
