/* What reading rollups and building them share. */
#pragma once

#include <stdatomic.h>

#include "collector/store/rollup/schedule.h"
#include "collector/symbols/symbols.h"

/* Only tests change these. */
struct rollup_limits {
	/* A bucket with fewer samples is quick to read, and a rollup would add much to its size. */
	uint64_t least_samples;
	/* A selection with fewer is read whole, and its tree has no error. */
	uint64_t least_query_samples;
	/* The stacks of about this many samples are in memory at once. */
	uint64_t samples_at_once;
	size_t least_nodes, most_nodes; /* in the tree of one rollup */
	uint64_t quick_samples;		/* the stacks of so many take a second or two to read */
};

#define ROLLUP_LIMITS ((struct rollup_limits){ 100000, 250000, 1000000, 1024, 32768, 4000000 })

typedef struct RollupCache {
	Store *store;
	Symbols *symbols; /* NULL for none */
	struct rollup_limits limits;
	Schedule *schedule;
	atomic_bool stopping;
	_Atomic uint64_t n_queries; /* that rollups have served */
} RollupCache;

/* What a query's selector leaves of a source's samples. */
enum rollup_selects { SELECTS_ALL, SELECTS_SERVICES, SELECTS_OTHERWISE };

/* A source, and what its facts say of one event in some range. */
struct rollup_source {
	uint64_t id, stamp;
	u128 samples, weight;
	enum rollup_selects selects;
};
