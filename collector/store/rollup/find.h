/* Finds the coarsest buckets of a range that have rollups. */
#pragma once

#include "collector/store/rollup/manifest.h"
#include "collector/store/tiers.h"
#include "tally/audit/selection.h"

typedef struct {
	GPtrArray *manifests; /* in order of time */
	GArray *gaps;	      /* the rest of the range, as struct tally_range in order of time */
} Found;

void found_clear(Found *found);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Found, found_clear)

/* Looks for manifests that have the query's event, in tiers up to `top_tier`. */
bool find_manifests(Found *found, Store *store, const struct store_query *query, unsigned top_tier,
		    GError **error);

static inline int64_t manifest_end_ns(const Manifest *manifest)
{
	return manifest->start_ns + tiers[manifest->tier].width_ns;
}
