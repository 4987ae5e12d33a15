/* Counter series with their rates and derived metrics, by labels of their sources. */
#pragma once

#include "collector/query/grouping.h"

json_t *counters_answer(const Survey *survey, const struct series_options *options, GError **error);
