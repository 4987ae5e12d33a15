/*
 * What each function of each group, such as a service, cost in each bucket of a range. It is read
 * from the rollups' tables of costs, and from the stacks where there are none.
 */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/grouping.h"
#include "tally/base/intern.h"
#include "tally/stats/diff.h"

struct grid_series {
	uint32_t group, name;		/* the key */
	float *weights[TALLY_MEASURES]; /* for each bucket */
	unsigned depth;			/* of its outermost frame; 0 where unknown */
	uint32_t next;			/* the series that last came after it in a table */
	uint64_t last_stack;		/* that was added to it */
};

struct grid_group {
	double *weights, *samples; /* for each bucket */
	GArray *series;		   /* the uint32_t index of each of its functions */
};

struct grid_range {
	int64_t from_ns, step_ns; /* the first is a multiple of the second */
	size_t n_buckets;
};

typedef struct Grid {
	struct grid_range range;
	Grouping grouping;
	GArray *groups; /* struct grid_group, in the order of `grouping` */
	struct tally_intern series;
	TallyProfile *names;
} Grid;

struct grid_query {
	const Answer *answer;
	const char *const *by;
	struct grid_range range;
	const char *const *only_group; /* the values of the one group to read; NULL for all */
	GHashTable *only_sources;      /* a set of struct source_info; NULL for all */
};

Grid *grid_read(const struct grid_query *query, GError **error);
void grid_free(Grid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grid, grid_free)

/* The function's series in a grid of one group, or NULL. */
const struct grid_series *grid_find(const Grid *grid, const char *function);
const struct tally_name *grid_name(const Grid *grid, const struct grid_series *series);
/*
 * Its share of its group over the buckets [from, to), or NaN. `series` may be NULL, for one with no
 * cost.
 */
double grid_share(const Grid *grid, size_t group, const struct grid_series *series,
		  enum tally_measure measure, size_t from, size_t to);
/* The group's weight in a second, over those buckets. */
double grid_rate(const Grid *grid, size_t group, size_t from, size_t to);

static inline struct grid_group *grid_group(const Grid *grid, size_t group)
{
	return &g_array_index(grid->groups, struct grid_group, group);
}

/* The group's series number `index`. */
static inline const struct grid_series *grid_series_of(const Grid *grid, size_t group, size_t index)
{
	return tally_intern_row(&grid->series,
				g_array_index(grid_group(grid, group)->series, uint32_t, index));
}

static inline int64_t grid_time_ns(const struct grid_range *range, double position)
{
	return range->from_ns + (int64_t)(position * (double)range->step_ns);
}
