/* Writes timelines and counter series as JSON. */
#pragma once

#include "collector/query/counters.h"
#include "collector/query/timeline.h"
#include "tally/base/json.h"

json_t *timeline_json(const Timeline *timeline);
json_t *counters_json(const Counters *counters);
