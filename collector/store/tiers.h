/*
 * Time tiers, and how far back each reaches. Pure, and shared by the back ends so that both use
 * the same range and resolution for a query.
 *
 * Tier 0 holds single windows at their own start. Each later tier sums the windows that start in
 * a bucket of its width. Finer tiers are dropped sooner.
 */
#pragma once

#include "collector/store/store.h"

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)

#define TIERS 5
#define TOP_TIER (TIERS - 1)
#define TIERS_MAX_SEGMENTS (2 * TIERS - 1)

struct tier {
	int64_t width_ns;      /* for tier 0, the grain of a query's edges */
	int64_t keep_ns;       /* 0 for the whole retention */
	int64_t least_keep_ns; /* what lack of space may cut that to, before history goes instead */
};

extern const struct tier tiers[TIERS];

/* What starts before a horizon is gone, or about to go. Only rewind.c ever moves one back. */
struct horizons {
	int64_t tier_ns[TIERS]; /* that of the top tier is the oldest of all */
	int64_t raw_ns;
};

static inline int64_t horizons_oldest(const struct horizons *horizons)
{
	return horizons->tier_ns[TOP_TIER];
}

/* For times that are not negative. */
static inline int64_t align_down(int64_t ns, int64_t width_ns)
{
	return ns - ns % width_ns;
}

static inline int64_t align_up(int64_t ns, int64_t width_ns)
{
	return align_down(ns + width_ns - 1, width_ns);
}

/* Moves the horizons to where the retention puts them at `now_ns`. */
void horizons_advance(struct horizons *horizons, const struct store_options *options,
		      int64_t now_ns);
/* Moves one tier's horizon to `ns` or just past it, and the others as far as that requires. */
void horizons_raise(struct horizons *horizons, unsigned tier, int64_t ns);

/* How finely the data at `ns` can be split: 1 among single windows, else a bucket's width. */
int64_t tiers_precision_ns(const struct horizons *horizons, int64_t ns);

/* The body of store_plan(). */
void tiers_plan(const struct horizons *horizons, struct store_query *query);

/* The buckets of one tier that start in [from, to). */
struct segment {
	unsigned tier;
	int64_t from_ns, to_ns;
};

struct cover {
	struct segment segments[TIERS_MAX_SEGMENTS]; /* in order of time, with no gaps */
	size_t n_segments;
};

/*
 * Covers a planned query with the coarsest buckets that lie within its range and its steps.
 * UNAVAILABLE if a tier that it needs has expired since it was planned.
 */
bool tiers_cover(const struct horizons *horizons, const struct store_query *query,
		 struct cover *cover, GError **error);

/* The part of a cover that can hold windows that start from `first_ns` to `last_ns`. */
struct cover tiers_narrow(const struct cover *cover, int64_t first_ns, int64_t last_ns);

/* The `bucket_ns` of a result: a multiple of the step, or without one the start of the range. */
static inline int64_t tiers_bucket(const struct store_query *query, int64_t start_ns)
{
	return query->step_ns ? align_down(start_ns, query->step_ns) : query->from_ns;
}
