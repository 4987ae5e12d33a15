#include "collector/regressions/confirmation.h"

#include <math.h>

#include "collector/regressions/deployment.h"
#include "collector/store/tiers.h"

/* Hosts must have grown by this factor over the group's cost to dilute its traffic. */
#define LEAST_DILUTION 1.1
/* The hosts that stayed can speak for the group if they have this share of it. */
#define LEAST_STAYING 0.2
/* A step is real if the hosts that stayed show this share of it. */
#define LEAST_CONFIRMED 0.4

struct confirmation {
	const Regressions *result;
	const Grid *grid;
	const struct step_candidate *candidate;
	struct regression *regression;
};

static struct grid_query query_of(const struct confirmation *confirmation, struct grid_range range)
{
	return (struct grid_query){ &confirmation->result->answer, confirmation->result->by, range,
				    (const char *const *)confirmation->regression->labels };
}

/* Whether the store still has buckets that fine. */
static bool check_range(const struct confirmation *confirmation, const struct grid_range *range,
			bool *is_kept, GError **error)
{
	const Selection *selection = confirmation->result->answer.selection;
	struct store_query query = selection->query;

	query.from_ns = range->from_ns;
	query.to_ns = range->from_ns + (int64_t)range->n_buckets * range->step_ns;
	query.step_ns = range->step_ns;
	if (!store_plan(selection->context->store, &query, error))
		return false;
	*is_kept = query.from_ns == range->from_ns && query.step_ns == range->step_ns;
	return true;
}

/* Leaves `*grid` NULL if the store no longer has that range so finely. */
static bool read_again(const struct confirmation *confirmation, struct grid_range range,
		       Grid **grid, GError **error)
{
	struct grid_query query = query_of(confirmation, range);
	bool is_kept;

	return check_range(confirmation, &range, &is_kept, error) &&
	       (!is_kept || (*grid = grid_read(&query, error)));
}

static double rise_of(const struct step_candidate *candidate)
{
	return candidate->step.after - candidate->step.before;
}

/* The function's share in another grid, which has only its group. */
static double share_in(const struct confirmation *confirmation, const Grid *grid, size_t from,
		       size_t to)
{
	return grid_share(grid, 0, grid_find(grid, confirmation->regression->function),
			  confirmation->candidate->measure, from, to);
}

/*
 * A range of under three days cannot show its own daily cycle, so the day before it is asked, in
 * the finest buckets that are still kept.
 */
static bool happened_yesterday(const struct confirmation *confirmation, bool *happened,
			       GError **error)
{
	const struct tally_step *step = &confirmation->candidate->step;
	const struct grid_range *today = &confirmation->grid->range;
	g_autoptr(Grid) grid = NULL;

	for (unsigned tier = 1; tier < TOP_TIER && !grid; tier++) {
		int64_t step_ns = MAX(tiers[tier].width_ns, today->step_ns);
		int64_t from_ns = align_down(grid_time_ns(today, step->from) - DAY_NS, step_ns);
		int64_t at_ns =
			align_down(grid_time_ns(today, step->at) - DAY_NS + step_ns / 2, step_ns);
		int64_t to_ns = align_up(grid_time_ns(today, step->to) - DAY_NS, step_ns);
		size_t at = (at_ns - from_ns) / step_ns, n = (to_ns - from_ns) / step_ns;

		if (!read_again(confirmation, (struct grid_range){ from_ns, step_ns, n }, &grid,
				error))
			return false;
		*happened = grid && share_in(confirmation, grid, at, n) -
						    share_in(confirmation, grid, 0, at) >=
					    rise_of(confirmation->candidate) / 2;
	}
	return true;
}

/* Places the step in a grid that starts CANDIDATE_REACH of the scan's buckets before it. */
static bool locate_in(const struct confirmation *confirmation, const Grid *grid, size_t group,
		      const struct grid_series *series, size_t first)
{
	const struct step_candidate *candidate = confirmation->candidate;
	size_t parts = confirmation->grid->range.step_ns / grid->range.step_ns,
	       n = parts * 2 * CANDIDATE_REACH, n_known = 0;
	g_autofree double *progress = g_new(double, n);

	for (size_t i = 0; i < n; i++) {
		double share = grid_share(grid, group, series, candidate->measure, first + i,
					  first + i + 1);

		progress[i] = (share - candidate->cycle[i / parts] - candidate->step.before) /
			      rise_of(candidate);
		n_known += !isnan(share);
	}
	/* Windows that are longer than the buckets leave most of them empty. */
	if (parts > 1 && 2 * n_known <= n)
		return false;

	double doubt = 2 * candidate->step.noise / rise_of(candidate) *
		       (double)confirmation->grid->range.step_ns;
	int64_t time_ns =
		grid_time_ns(&grid->range, (double)first + tally_step_locate(progress, n));

	confirmation->regression->time_ns = align_down(time_ns + NS_PER_S / 2, NS_PER_S);
	confirmation->regression->time_error_ns =
		align_up(MAX((int64_t)doubt, grid->range.step_ns / 10), NS_PER_S);
	return true;
}

/* Sets the step's time, and leaves `*fine` NULL unless a finer grid gave it. */
static bool locate(const struct confirmation *confirmation, int64_t fine_ns, Grid **fine,
		   GError **error)
{
	const struct step_candidate *candidate = confirmation->candidate;
	const struct grid_range *coarse = &confirmation->grid->range;
	size_t first = candidate->step.at - CANDIDATE_REACH;

	if (fine_ns &&
	    !read_again(confirmation,
			(struct grid_range){ grid_time_ns(coarse, first), fine_ns,
					     coarse->step_ns / fine_ns * 2 * CANDIDATE_REACH },
			fine, error))
		return false;
	if (*fine && !locate_in(confirmation, *fine, 0,
				grid_find(*fine, confirmation->regression->function), 0))
		g_clear_pointer(fine, grid_free);
	if (!*fine)
		locate_in(confirmation, confirmation->grid, candidate->group, candidate->series,
			  first);
	return true;
}

/* The weights of the function and of its group in the deployment's buckets. */
struct weights {
	double own[DEPLOYMENT_BUCKETS], whole[DEPLOYMENT_BUCKETS];
};

static struct weights weights_in(const Grid *grid, size_t group, const struct grid_series *series,
				 enum tally_measure measure, int64_t from_ns)
{
	size_t first = (from_ns - grid->range.from_ns) / grid->range.step_ns;
	struct weights weights = { 0 };

	for (size_t i = 0; group < grid->groups->len && i < DEPLOYMENT_BUCKETS &&
			   first + i < grid->range.n_buckets;
	     i++) {
		weights.own[i] = series ? series->weights[measure][first + i] : 0;
		weights.whole[i] = grid_group(grid, group)->weights[first + i];
	}
	return weights;
}

static double rise_in(const struct weights *weights)
{
	return weights->own[AFTER_STEP] / weights->whole[AFTER_STEP] -
	       weights->own[BEFORE_STEP] / weights->whole[BEFORE_STEP];
}

/* When more hosts share the same traffic, whatever each host pays by itself is a larger share. */
static bool more_hosts_explain(const struct confirmation *confirmation,
			       const Deployment *deployment, const struct weights *all)
{
	const struct tally_step *step = &confirmation->candidate->step;
	double hosts = (double)deployment_count_hosts(deployment, AFTER_STEP) /
		       (double)deployment_count_hosts(deployment, BEFORE_STEP);
	double dilution = fmin(hosts, hosts * all->whole[BEFORE_STEP] / all->whole[AFTER_STEP]);

	return dilution >= LEAST_DILUTION &&
	       step->before * dilution * LEAST_DILUTION >= step->after;
}

/* Whether the rise is missing on the hosts that were there both before and after. */
static bool other_hosts_explain(const struct confirmation *confirmation,
				const Deployment *deployment, struct grid_range range,
				const struct weights *all, bool *explain, GError **error)
{
	g_autoptr(GHashTable) sources = deployment_passing_sources(deployment);
	struct grid_query query = query_of(confirmation, range);

	query.only_sources = sources;
	if (!g_hash_table_size(sources))
		return true;

	g_autoptr(Grid) grid = grid_read(&query, error);

	if (!grid)
		return false;

	struct weights passing =
		weights_in(grid, 0, grid_find(grid, confirmation->regression->function),
			   confirmation->candidate->measure, range.from_ns);
	struct weights staying = *all;

	for (int bucket = 0; bucket < DEPLOYMENT_BUCKETS; bucket++) {
		staying.own[bucket] -= passing.own[bucket];
		staying.whole[bucket] -= passing.whole[bucket];
		if (staying.whole[bucket] < LEAST_STAYING * all->whole[bucket])
			return true;
	}
	*explain = rise_in(all) >= rise_of(confirmation->candidate) / 2 &&
		   rise_in(&staying) < LEAST_CONFIRMED * rise_in(all);
	return true;
}

/*
 * Returns whether any version changed. Labels have no sampling noise, so they can sharpen the time.
 */
static bool note_versions(struct regression *regression, const Deployment *deployment,
			  const struct grid_range *range)
{
	bool changed = false;

	for (int label = 0; label < VERSION_LABELS; label++) {
		double progress =
			deployment_version_change(deployment, label, &regression->versions[label]);

		if (!changed && !isnan(progress)) {
			int64_t time_ns = grid_time_ns(range, AFTER_STEP - CLAMP(progress, 0, 1));

			if (llabs(time_ns - regression->time_ns) <= 2 * regression->time_error_ns)
				regression->time_ns = align_down(time_ns + NS_PER_S / 2, NS_PER_S);
		}
		changed |= regression->versions[label].after != NULL;
	}
	return changed;
}

bool confirm_step(const Regressions *result, const Grid *grid,
		  const struct step_candidate *candidate, int64_t fine_ns,
		  struct regression *regression, bool *dismissed, GError **error)
{
	const struct confirmation confirmation = { result, grid, candidate, regression };
	g_autoptr(Grid) fine = NULL;

	*dismissed = false;
	if (!candidate->knows_cycle && !happened_yesterday(&confirmation, dismissed, error))
		return false;
	if (*dismissed)
		return true;
	if (!locate(&confirmation, fine_ns, &fine, error))
		return false;

	const Grid *finest = fine ?: grid;
	int64_t step_ns = finest->range.step_ns;
	struct grid_range range = {
		CLAMP(align_down(regression->time_ns, step_ns) - step_ns, finest->range.from_ns,
		      grid_time_ns(&finest->range, finest->range.n_buckets - DEPLOYMENT_BUCKETS)),
		step_ns, DEPLOYMENT_BUCKETS
	};
	struct grid_query query = query_of(&confirmation, range);
	g_autoptr(Deployment) deployment = deployment_read(&query, error);

	if (!deployment)
		return false;
	/* A deploy may well bring new hosts, and what they cost is then its doing. */
	if (note_versions(regression, deployment, &range))
		return true;

	struct weights all =
		weights_in(finest, fine ? 0 : candidate->group,
			   fine ? grid_find(fine, regression->function) : candidate->series,
			   candidate->measure, range.from_ns);

	*dismissed = more_hosts_explain(&confirmation, deployment, &all);
	return *dismissed ||
	       other_hosts_explain(&confirmation, deployment, range, &all, dismissed, error);
}
