/* The steps in a grid that nothing else in the grid explains, each with the function that caused
 * it. */
#pragma once

#include "collector/regressions/grid.h"
#include "tally/stats/steps.h"

/* A step is placed within this many buckets on each side of where it was found. */
#define SUSPECT_REACH 2

struct suspect {
	size_t group;
	const struct grid_series *series;
	enum tally_measure measure;
	struct tally_step step;
	double cycle[2 * SUSPECT_REACH]; /* its daily cycle in those buckets */
	bool knows_cycle;
	double extra;	    /* the cost that it added, as a share of the group's afterwards */
	double rate;	    /* the group's weight in a second afterwards */
	GPtrArray *related; /* names, borrowed from the grid */
};

typedef struct {
	GArray *items; /* struct suspect, the costliest first */
	size_t n_scanned, n_series;
} Suspects;

bool suspects_find(Suspects *suspects, const Grid *grid, size_t hold, const Selection *selection,
		   GError **error);
void suspects_clear(Suspects *suspects);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Suspects, suspects_clear)
