/* The options of perf that Tally's commands lack, each with what to use instead. */
#pragma once

#include "tally/base/options.h"

extern const struct tally_foreign_option perf_stat_options[], perf_record_options[];
