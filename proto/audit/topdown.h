/* The top-down metrics of level 1, which share the pipeline's slots out among four causes. */
#pragma once

#include "tally/audit/counter.h"

/* Appends, with no value, each of those metrics that is shown beside input `numerator`. */
void topdown_add_ratios(GArray *ratios, const struct tally_ratio_input *inputs, size_t n_inputs,
			size_t numerator);
