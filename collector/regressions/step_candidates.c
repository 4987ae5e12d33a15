/*
 * A share can step up for reasons that are no regression: the traffic changed, another function got
 * cheaper, or code was renamed. And one regression raises the shares of all its callers.
 */
#include "collector/regressions/step_candidates.h"

#include <math.h>

#include "collector/store/tiers.h"

#define MAX_RELATED 20
/* Something explains a step if it accounts for this much of it. */
#define EXPLAINS 0.5
/* Two amounts are the same change if they differ by less than this share. */
#define ALIKE 0.25
/* A function is absent on one side of a step if it has less than this share of its other cost. */
#define TRACE 0.1
/*
 * Traffic must have varied by this much, as the deviation of its logarithm, to show how a share
 * follows it.
 */
#define LEAST_TRAFFIC_SPREAD 0.05
/* Of two functions that explain a step about equally, the deeper one is its cause. */
#define NEARLY 0.85

static void candidate_clear(void *candidate)
{
	g_clear_pointer(&((struct step_candidate *)candidate)->related, g_ptr_array_unref);
}

void step_candidates_clear(StepCandidates *candidates)
{
	g_clear_pointer(&candidates->items, g_array_unref);
}

/* The shares of any function before and after a candidate's step. */
static void shares_around(const Grid *grid, const struct step_candidate *candidate,
			  const struct grid_series *series, enum tally_measure measure,
			  double shares[2])
{
	const struct tally_step *step = &candidate->step;

	shares[0] = grid_share(grid, candidate->group, series, measure, step->from, step->at - 1);
	shares[1] = grid_share(grid, candidate->group, series, measure, step->at + 1, step->to);
}

static double traffic_ratio(const Grid *grid, const struct step_candidate *candidate)
{
	return candidate->rate /
	       grid_rate(grid, candidate->group, candidate->step.from, candidate->step.at);
}

/*
 * The power of the traffic by which the share went before the step: 0 for work that follows the
 * traffic, and -1 for a fixed cost. Where the traffic was too steady to tell, it is taken to be
 * fixed.
 */
static double elasticity(const Grid *grid, const struct step_candidate *candidate)
{
	const double *wholes = grid_group(grid, candidate->group)->weights;
	double n = 0, x = 0, y = 0, xx = 0, xy = 0;

	for (size_t i = candidate->step.from; i + 1 < candidate->step.at; i++) {
		if (wholes[i] <= 0)
			continue;

		double traffic = log(wholes[i]);
		double share = candidate->series->weights[candidate->measure][i] / wholes[i] /
			       candidate->step.before;

		n++;
		x += traffic;
		y += share;
		xx += traffic * traffic;
		xy += traffic * share;
	}

	double spread = xx / n - x * x / (n * n);

	return spread >= LEAST_TRAFFIC_SPREAD * LEAST_TRAFFIC_SPREAD
		       ? fmax((xy / n - x * y / (n * n)) / spread, -1)
		       : -1;
}

static double log_growth(const struct step_candidate *candidate)
{
	return candidate->step.before > 0 ? log(candidate->step.after / candidate->step.before)
					  : INFINITY;
}

static bool traffic_explains(const Grid *grid, const struct step_candidate *candidate)
{
	/* The step itself has made the group cost more. */
	double traffic = traffic_ratio(grid, candidate) * (1 - candidate->extra);

	return candidate->step.before > 0 &&
	       elasticity(grid, candidate) * log(traffic) >= EXPLAINS * log_growth(candidate);
}

static double concentration(double before, double after)
{
	return (after - before) * (after - before) / (after + before);
}

/* When one function gets cheaper, the shares of all the others rise. */
static bool saving_explains(const Grid *grid, const struct step_candidate *candidate,
			    const double other[2])
{
	double own = concentration(candidate->step.before, candidate->step.after);
	double fall = log(fmax(other[1], other[0] * TRACE) / other[0]);

	if (log((1 - other[1]) / (1 - other[0])) < EXPLAINS * log_growth(candidate))
		return false;
	/* Shares alone cannot say which of two halves changed, but their costs can. */
	return concentration(other[0], other[1]) > 4 * own ||
	       (concentration(other[0], other[1]) > own &&
		fall + log(traffic_ratio(grid, candidate)) < fall / 2);
}

static bool move_explains(const Grid *grid, const struct step_candidate *candidate,
			  const struct grid_series *series, enum tally_measure measure,
			  const double other[2])
{
	double rise = candidate->step.after - candidate->step.before;
	bool has_vanished = other[1] <= TRACE * other[0];

	if (fabs(other[0] - other[1] - rise) > ALIKE * rise)
		return false;
	/* Callers gain what stacks that were cut short had lacked. */
	if (grid_name(grid, series)->kind == KIND_MARKER && candidate->measure == MEASURE_TOTAL)
		return true;
	/* A function that is most of the whole loses as much share to any new one. */
	if (candidate->step.before <= TRACE * candidate->step.after)
		return has_vanished || (measure == MEASURE_SELF && other[0] < 0.5);
	/* Code is inlined into its caller, which lies above it. */
	return has_vanished && (!series->depth || candidate->series->depth < series->depth);
}

static bool others_explain(const Grid *grid, const struct step_candidate *candidate)
{
	for (size_t i = 0; i < grid_group(grid, candidate->group)->series->len; i++) {
		const struct grid_series *series = grid_series_of(grid, candidate->group, i);

		for (int measure = 0; series != candidate->series && measure < TALLY_MEASURES;
		     measure++) {
			double other[2];

			shares_around(grid, candidate, series, measure, other);
			if (other[1] < other[0] &&
			    (saving_explains(grid, candidate, other) ||
			     move_explains(grid, candidate, series, measure, other)))
				return true;
		}
	}
	return false;
}

static bool is_leaf(const Grid *grid, const struct grid_series *series)
{
	return memcmp(series->weights[MEASURE_SELF], series->weights[MEASURE_TOTAL],
		      grid->range.n_buckets * sizeof(float)) == 0;
}

static void add_steps(GArray *steps, const Grid *grid, TallyStepFinder *finder,
		      struct step_candidate candidate)
{
	struct tally_step found[TALLY_MAX_STEPS];
	size_t n_found =
		tally_steps_find(finder, candidate.series->weights[candidate.measure], found);

	for (size_t i = 0; i < n_found; i++) {
		candidate.step = found[i];
		candidate.knows_cycle = tally_step_finder_knows_cycle(finder);
		candidate.extra = (found[i].after - found[i].before) / (1 - found[i].before);
		candidate.rate = grid_rate(grid, candidate.group, found[i].at, found[i].to);
		for (size_t near = 0; near < G_N_ELEMENTS(candidate.cycle); near++)
			candidate.cycle[near] =
				tally_steps_cycle(finder, found[i].at - CANDIDATE_REACH + near);
		g_array_append_val(steps, candidate);
	}
}

static double score_of(const struct step_candidate *candidate)
{
	return concentration(candidate->step.after - candidate->extra, candidate->step.after);
}

static int compare_scores(const void *left, const void *right)
{
	return COMPARE(score_of(right), score_of(left));
}

static bool are_together(const struct step_candidate *a, const struct step_candidate *b)
{
	return MAX(a->step.at, b->step.at) - MIN(a->step.at, b->step.at) <= CANDIDATE_REACH;
}

static unsigned depth_of(const struct step_candidate *candidate)
{
	return candidate->measure == MEASURE_SELF ? UINT_MAX : candidate->series->depth;
}

/*
 * Takes the steps that came with the first out of `steps`, in the order in which they may be
 * causes.
 */
static GArray *take_simultaneous(GArray *steps)
{
	GArray *simultaneous = g_array_new(false, false, sizeof(struct step_candidate));
	struct step_candidate *all = (void *)steps->data, first = all[0];
	size_t kept = 0, deepest = 0;

	for (size_t i = 0; i < steps->len; i++) {
		if (are_together(&first, &all[i]))
			g_array_append_val(simultaneous, all[i]);
		else
			all[kept++] = all[i];
	}
	g_array_set_size(steps, kept);
	all = (void *)simultaneous->data;
	for (size_t i = 1; i < simultaneous->len && score_of(&all[i]) >= NEARLY * score_of(&first);
	     i++)
		if (depth_of(&all[i]) > depth_of(&all[deepest]))
			deepest = i;
	all[0] = all[deepest];
	all[deepest] = first;
	return simultaneous;
}

/*
 * How much cost simultaneous steps added. Selfs never overlap, while a total may hold any of the
 * others.
 */
static double extra_of_all(const GArray *simultaneous)
{
	double selfs = 0, total = 0;

	for (size_t i = 0; i < simultaneous->len; i++) {
		const struct step_candidate *candidate =
			&g_array_index(simultaneous, struct step_candidate, i);

		if (candidate->measure == MEASURE_SELF)
			selfs += candidate->extra;
		else
			total = fmax(total, candidate->extra);
	}
	return fmax(selfs, total);
}

static bool repeats_cause(const struct step_candidate *candidate,
			  const struct step_candidate *causes, size_t n_causes)
{
	for (size_t i = 0; i < n_causes; i++)
		if (candidate->series == causes[i].series ||
		    (candidate->measure == MEASURE_TOTAL &&
		     fabs(candidate->extra - causes[i].extra) <= ALIKE * causes[i].extra))
			return true;
	return false;
}

/*
 * A table of costs has no tree, so causes are taken in turn until they account for the added cost.
 */
static void add_causes(GArray *found, const Grid *grid, GArray *simultaneous)
{
	struct step_candidate *all = (void *)simultaneous->data;
	g_autoptr(GPtrArray) related = g_ptr_array_new();
	double left = extra_of_all(simultaneous);
	size_t n_causes = 0;

	for (size_t i = 0; i < simultaneous->len; i++) {
		const char *name = grid_name(grid, all[i].series)->text;

		if (left >= all[i].extra / 2 && !repeats_cause(&all[i], all, n_causes)) {
			left -= all[i].extra;
			all[n_causes++] = all[i];
		} else if (related->len < MAX_RELATED && !g_ptr_array_find(related, name, NULL)) {
			g_ptr_array_add(related, (char *)name);
		}
	}
	for (size_t i = 0; i < n_causes; i++)
		g_ptr_array_remove(related, (char *)grid_name(grid, all[i].series)->text);
	for (size_t i = 0; i < n_causes; i++) {
		if (traffic_explains(grid, &all[i]) || others_explain(grid, &all[i]))
			continue;
		all[i].related = g_ptr_array_ref(related);
		g_array_append_val(found, all[i]);
	}
}

static void scan_group(StepCandidates *candidates, const Grid *grid, size_t group, size_t hold)
{
	const struct grid_group *cells = grid_group(grid, group);
	struct tally_step_frame frame = { grid->range.n_buckets,
					  cells->weights,
					  cells->samples,
					  grid->range.step_ns < DAY_NS
						  ? DAY_NS / grid->range.step_ns
						  : 0,
					  hold,
					  (double)candidates->n_series };
	g_autoptr(TallyStepFinder) finder = tally_step_finder_new(&frame);
	g_autoptr(GArray) steps = g_array_new(false, false, sizeof(struct step_candidate));

	candidates->n_scanned += tally_step_finder_has_enough(finder);
	for (size_t i = 0; i < cells->series->len; i++) {
		const struct grid_series *series = grid_series_of(grid, group, i);
		int n_measures = is_leaf(grid, series) ? 1 : TALLY_MEASURES;

		for (int measure = 0;
		     grid_name(grid, series)->kind != KIND_MARKER && measure < n_measures;
		     measure++)
			add_steps(steps, grid, finder,
				  (struct step_candidate){ group, series, measure });
	}
	g_array_sort(steps, compare_scores);
	while (steps->len) {
		g_autoptr(GArray) simultaneous = take_simultaneous(steps);

		add_causes(candidates->items, grid, simultaneous);
	}
}

static int compare_costs(const void *left, const void *right)
{
	const struct step_candidate *a = left, *b = right;

	return COMPARE(b->extra * b->rate, a->extra * a->rate);
}

bool step_candidates_find(StepCandidates *candidates, const Grid *grid, size_t hold,
			  const Selection *selection, GError **error)
{
	candidates->items = g_array_new(false, false, sizeof(struct step_candidate));
	candidates->n_series = grid->series.n_rows;
	g_array_set_clear_func(candidates->items, candidate_clear);
	for (size_t group = 0; group < grid->groups->len; group++) {
		scan_group(candidates, grid, group, hold);
		if (!selection_check(selection, 0, error))
			return false;
	}
	g_array_sort(candidates->items, compare_costs);
	return true;
}
