/*
 * A closer look at one step: when exactly it came, what was deployed then, and whether it is real.
 */
#pragma once

#include "collector/regressions/regressions.h"
#include "collector/regressions/step_candidates.h"

/*
 * Fills in the regression's time and versions. Sets `dismissed` if the same happened a day before,
 * or if hosts that came or went explain it. A `fine_ns` that is not 0 is a finer step to look at it
 * with.
 */
bool confirm_step(const Regressions *result, const Grid *grid,
		  const struct step_candidate *candidate, int64_t fine_ns,
		  struct regression *regression, bool *dismissed, GError **error);
