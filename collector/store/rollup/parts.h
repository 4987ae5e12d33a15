/* A part of a selection: some of its sources over some of its range, and what their facts say. */
#pragma once

#include "collector/store/rollup/cache.h"
#include "collector/store/rollup/find.h"
#include "tally/base/intern.h"

/* The whole selection. A source is known by its index in the array. */
typedef struct {
	const RollupCache *cache;
	const struct store_query *query;
	const struct rollup_source *sources;
	size_t n_sources;
	struct tally_intern ids;
} Selected;

Selected selected_new(const RollupCache *cache, const struct store_query *query,
		      const GArray *sources);
void selected_clear(Selected *selected);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selected, selected_clear)

/* Of one source in one part. */
struct part_facts {
	uint64_t stamp;
	uint64_t samples; /* saturates, and counts a weight without samples as one */
};

typedef struct {
	const Selected *selected;
	int64_t from_ns, to_ns;
	unsigned top_tier;	  /* the coarsest whose rollups may serve it; 0 for none */
	bool *has;		  /* for each source */
	struct part_facts *facts; /* for each source; 0 for those that it lacks */
} Part;

/* It has no source yet. */
Part *part_new(const Selected *selected, int64_t from_ns, int64_t to_ns, unsigned top_tier);
Part *part_of_everything(const Selected *selected, unsigned top_tier);
/* The same sources in another range. It has no facts yet. */
Part *part_during(const Part *part, int64_t from_ns, int64_t to_ns, unsigned top_tier);
Part *part_copy(const Part *part);
void part_free(Part *part);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Part, part_free)

/* The source's index, or TALLY_ABSENT if it is not in the part. */
uint32_t part_find(const Part *part, uint64_t id);
/* The selection's query, narrowed to the part, which must outlive it. */
struct store_query part_query(const Part *part);
bool part_read_facts(Part *part, GError **error);
uint64_t part_samples(const Part *part);
/* `to` may be NULL. */
void part_move_source(Part *from, uint32_t index, Part *to);
/* Joins neighbours that have the same sources, so that the store can read coarser blocks. */
void parts_join(GPtrArray *parts);

/*
 * Makes a part with facts for each of the gaps, and for each of the manifests' buckets. A bucket's
 * samples only say whether a source has any.
 */
bool part_divide(const Part *part, const Found *found, GPtrArray *gaps, GPtrArray *buckets,
		 GError **error);
