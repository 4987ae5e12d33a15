/* Where a block is. A block is one source's data in one bucket of a tier. */
#pragma once

#include "collector/store/tiers.h"

/* The part of a bucket that sums the tier below. A batch's own part is its sequence number. */
#define CH_SUMMED_PART 0

/* The catalog lists raw batches too, in the place of their window, but under this tier. */
#define CH_RAW_TIER TIERS

/* It has no padding, so it can be the key of a table. */
struct ch_place {
	uint64_t tier;
	int64_t ns; /* any time in the bucket; as it is stored, what ch_bucket() gives */
	uint64_t source, part;
};

/* The start of the bucket. A single window has a bucket of its own. */
static inline int64_t ch_bucket(unsigned tier, int64_t ns)
{
	return tier % CH_RAW_TIER ? align_down(ns, tiers[tier].width_ns) : ns;
}

static inline int64_t ch_bucket_end(const struct ch_place *place)
{
	return ch_bucket(place->tier, place->ns) +
	       (place->tier % CH_RAW_TIER ? tiers[place->tier].width_ns : 1);
}

/* The start of the bucket above, by which rows are ordered. */
static inline int64_t ch_period(unsigned tier, int64_t ns)
{
	return align_down(ns, tiers[MIN(tier % CH_RAW_TIER + 1, TOP_TIER)].width_ns);
}

/* Whether the block is a sum of finer blocks that are all still kept. */
static inline bool ch_has_finer(const struct ch_place *place, const struct horizons *horizons)
{
	return place->tier && place->part == CH_SUMMED_PART &&
	       place->ns >= horizons->tier_ns[place->tier - 1];
}
