/* A cost's share of a profile, with its 95% interval. docs/api.md describes the method. */
#pragma once

#include "tally/profile/costs.h"

/* What shares are taken of. It borrows from its profile. */
struct scale {
	u128 total, whole;
	double worth;	/* in independent samples of equal weight; 0 where that is unknown */
	double missing; /* what the sources measured and did not keep; any of it may belong here */
	double undrawn; /* the part of that which is not in `total` */
	double unsampled, misplaced; /* as in struct tally_doubt; `missing` includes the first */

	/* Only if the weights are uneven does a share need its number of samples, and the rest. */
	bool uneven;
	const struct sampling *sampling;
	double kept, kept_samples; /* of `total` */
};

struct scale scale_of(const TallyProfile *profile, const struct tally_render *render);
struct tally_share share_of(u128 part, u128 samples, const struct scale *scale);
/* For the frame of a loss, which holds no sample that was kept. */
struct tally_share share_of_loss(u128 part, const struct scale *scale);
