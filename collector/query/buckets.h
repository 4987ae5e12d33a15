/* Time cut into buckets at multiples of a step since the epoch, as the store cuts it. */
#pragma once

#include "collector/query/source_list.h"

#define MAX_BUCKETS 2000
#define STEP_AUTOMATIC (-1)

struct buckets {
	struct store_query query; /* the selection's, with a step */
	int64_t first_ns;
	size_t n;
};

/* The shortest round step that cuts `length_ns` into `most` at most. */
int64_t buckets_round_step(int64_t length_ns, unsigned most);

/* The shortest step in which each of the sources starts a window. It need not be round. */
int64_t buckets_reporting_step(const SourceList *sources);

/* A step of 0 gives one bucket. */
bool buckets_plan(struct buckets *buckets, const SourceList *sources, int64_t step_ns,
		  GError **error);
/* Like buckets_plan(), for a part of the selection's range that holds all its data. */
bool buckets_plan_part(struct buckets *buckets, const Selection *selection, int64_t from_ns,
		       int64_t to_ns, int64_t step_ns, GError **error);

size_t buckets_index(const struct buckets *buckets, int64_t bucket_ns);
/* A first bucket may start before the range, and a last one end after it. */
int64_t buckets_start_ns(const struct buckets *buckets, size_t index);
/* The width of a bucket, which without a step is the whole range. */
int64_t buckets_width_ns(const struct buckets *buckets);

/* A set of buckets. */
struct bucket_set {
	uint64_t bits[(MAX_BUCKETS + 63) / 64];
};

static inline bool bucket_set_has(const struct bucket_set *set, size_t index)
{
	return set->bits[index / 64] >> index % 64 & 1;
}

/* True if it was not there yet. */
static inline bool bucket_set_add(struct bucket_set *set, size_t index)
{
	bool had = bucket_set_has(set, index);

	set->bits[index / 64] |= UINT64_C(1) << index % 64;
	return !had;
}
