/*
 * How many processes stand behind pushed snapshots. Replicas often have the same labels, so only
 * their windows tell them apart: those of one process never overlap, and each sends one in turn.
 */
#pragma once

#include "tally/audit/selection.h"

/* The snapshots of one set of labels that start in some range. */
struct pushed_snapshots {
	uint64_t count;
	double covered_ns; /* the sum of their windows; 0 where senders give none */
	int64_t first_ns, end_ns;
};

/* At least 1. */
double replicas_count(const struct pushed_snapshots *all);
/* The same for those of one bucket, which are among `all`. */
double replicas_count_in(const struct pushed_snapshots *some, struct tally_range bucket,
			 const struct pushed_snapshots *all);

/* From the first snapshot until the one after the last was due. */
struct tally_range replicas_life(const struct pushed_snapshots *all);
/* That, but out to either edge of `everyone`'s lives if only the timing of pushes parts them. */
struct tally_range replicas_life_among(const struct pushed_snapshots *all,
				       struct tally_range everyone);
