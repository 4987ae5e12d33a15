/* The factor by which most parts of a profile changed together, as they do with more traffic. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One part, such as a stack or a function. No two parts may share a sample. */
struct tally_part {
	double values[2], samples[2]; /* of the selection, then of its base */
	bool is_apart;		      /* set by the estimate: it did not move with the others */
};

/*
 * The selection's values over the base's, summed over the parts that moved together. Where the
 * parts disagree on which those are, it takes the ratio that is nearest to `usual`. NaN if a side
 * is empty.
 */
double tally_common_ratio(struct tally_part *parts, size_t n_parts, double usual);
