/*
 * A timeline on the caller's own grid. Grafana divides each point by the step that it asked for,
 * while the store's buckets lie at multiples of a step that may be wider.
 */
#pragma once

#include "collector/query/timeline.h"

#define MAX_POINTS 11000

/* Point i covers the step that ends at first_ns + (i + 1) * step_ns. */
struct grid {
	int64_t first_ns, step_ns;
	size_t n;
};

/* The steps from the start that was asked for, over all that the selection covers. */
bool grid_plan(struct grid *grid, const Selection *selection, double step_s, GError **error);
/* The step to ask of the timeline. */
int64_t grid_bucket_ns(const struct grid *grid, const Selection *selection);

/*
 * The value of each point, or NaN where it is unknown. Those of a sum add up to the series' total,
 * and those of a level are its means. The caller frees them.
 */
double *grid_points(const struct grid *grid, const Timeline *timeline,
		    const struct timeline_series *series);
