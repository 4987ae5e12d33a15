/*
 * The steps in a grid that nothing else in the grid explains, each with the function that caused
 * it.
 */
#pragma once

#include "collector/regressions/grid.h"
#include "tally/stats/steps.h"

/* A step is placed within this many buckets on each side of where it was found. */
#define CANDIDATE_REACH 2

struct step_candidate {
	size_t group;
	const struct grid_series *series;
	enum tally_measure measure;
	struct tally_step step;
	double cycle[2 * CANDIDATE_REACH]; /* its daily cycle in those buckets */
	bool knows_cycle;
	double extra;	    /* the cost that it added, as a share of the group's afterwards */
	double rate;	    /* the group's weight in a second afterwards */
	GPtrArray *related; /* names, borrowed from the grid */
};

typedef struct {
	GArray *items; /* struct step_candidate, the costliest first */
	size_t n_scanned, n_series;
} StepCandidates;

bool step_candidates_find(StepCandidates *candidates, const Grid *grid, size_t hold,
			  const Selection *selection, GError **error);
void step_candidates_clear(StepCandidates *candidates);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StepCandidates, step_candidates_clear)
