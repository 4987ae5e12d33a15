/* Ranks groups by how high their counters reach, so that a brief spike is not left out. */
#pragma once

#include "collector/query/buckets.h"
#include "collector/query/counter_rows.h"

/*
 * A score for each of the reader's groups, which the caller frees. The events take turns: the
 * highest group of each comes before the second highest of any.
 *
 * A group's height is the most that one of its sources reached in a bucket, or the group's mean if
 * that is more. This is exact for a single host, and needs no memory for each bucket.
 */
long double *counter_peaks_score(const struct counter_reader *reader, const struct buckets *buckets,
				 GError **error);
