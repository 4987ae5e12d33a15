/* Brings the rollups of one bucket up to date. */
#pragma once

#include "collector/store/rollup/cache.h"

enum build_outcome {
	BUILD_NEEDLESS, /* they were up to date, or the bucket has too few samples */
	BUILD_PUT_OFF,	/* until the tier below is built */
	BUILD_PARTIAL,	/* some sources were left out, since their stacks and facts disagreed */
	BUILD_DONE,
};

bool build_bucket(const RollupCache *cache, const struct job *job, enum build_outcome *outcome,
		  GError **error);
