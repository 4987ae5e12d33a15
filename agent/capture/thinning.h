/* Chooses which samples to keep, when only a share of them can be. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* One for each stream of samples. All zeros at first. */
struct thinning {
	double due; /* the fraction of a sample that the shares so far add up to, past the whole
		       ones */
	bool ahead; /* the sample that this fraction leads up to has been kept already */
};

/*
 * Whether to keep the next sample. Its chance is exactly `share`, which must be in (0, 1], wherever
 * it stands in the stream. The number kept never strays by a whole sample from the sum of the
 * shares.
 */
bool thinning_keeps(struct thinning *thinning, double share, GRand *dice);
