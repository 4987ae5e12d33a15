#include "collector/regressions/regressions.h"

#include <math.h>

#include "collector/query/buckets.h"
#include "collector/regressions/confirmation.h"
#include "collector/store/tiers.h"

/* A rise that is shorter than this, or than a quarter of a short range, is a spike. */
#define HOLD_NS (30 * MINUTE_NS)
#define MIN_HOLD_BUCKETS 4
/* A diff reads every stack, so the ranges of its link hold about this many samples. */
#define DIFF_SAMPLES 3e6

/* Rollups have buckets of these widths, but for the first. */
static const struct {
	int64_t step_ns;
	int64_t most_buckets;
} resolutions[] = {
	{ 10 * NS_PER_S, 120 },
	{ MINUTE_NS, 240 },
	{ 10 * MINUTE_NS, 216 },
	{ 60 * MINUTE_NS, 840 },
	{ 1440 * MINUTE_NS, MAX_BUCKETS },
};

static void regression_clear(void *data)
{
	struct regression *regression = data;

	g_free(regression->function);
	g_strfreev(regression->labels);
	g_ptr_array_unref(regression->related);
	for (int label = 0; label < VERSION_LABELS; label++) {
		g_free(regression->versions[label].before);
		g_free(regression->versions[label].after);
	}
}

void regressions_clear(Regressions *result)
{
	answer_clear(&result->answer);
	g_clear_pointer(&result->found, g_array_unref);
}

/*
 * Cuts the time that has data into whole buckets, and says what finer ones would be worth reading.
 */
static bool plan_range(Regressions *result, int64_t *fine_ns, GError **error)
{
	const Selection *selection = result->answer.selection;
	struct tally_facts facts = source_list_total(result->answer.sources, result->answer.event);
	struct store_query query = selection->query;
	int64_t window_ns = facts.sum[SUM_COVERED_NS] / MAX(facts.sum[SUM_WINDOWS], 1);
	int64_t from_ns = MAX((int64_t)facts.low[LOW_START_NS], query.from_ns);
	int64_t to_ns = CLAMP((int64_t)facts.high[HIGH_END_NS], from_ns, query.to_ns);
	size_t chosen = 0;

	while (chosen + 1 < G_N_ELEMENTS(resolutions) &&
	       (to_ns - from_ns > resolutions[chosen].step_ns * resolutions[chosen].most_buckets ||
		window_ns > resolutions[chosen].step_ns * 3 / 2))
		chosen++;
	query.from_ns = from_ns;
	query.step_ns = resolutions[chosen].step_ns;
	if (!store_plan(selection->context->store, &query, error))
		return false;
	*fine_ns = chosen && query.step_ns == resolutions[chosen].step_ns
			   ? resolutions[chosen - 1].step_ns
			   : 0;
	to_ns = align_down(to_ns, query.step_ns);
	from_ns = MAX(align_up(from_ns, query.step_ns), to_ns - MAX_BUCKETS * query.step_ns);
	result->range = (struct grid_range){ from_ns, query.step_ns,
					     MAX(to_ns - from_ns, 0) / query.step_ns };
	result->hold_ns = query.step_ns *
			  MAX(MIN(HOLD_NS / query.step_ns, (int64_t)result->range.n_buckets / 4),
			      MIN_HOLD_BUCKETS);
	return true;
}

/* They leave out the bucket that holds the step. */
static void choose_diff_ranges(struct regression *regression, const Grid *grid,
			       const struct step_candidate *candidate)
{
	const struct tally_step *step = &candidate->step;
	int64_t step_ns = grid->range.step_ns, mixed_ns = align_down(regression->time_ns, step_ns);
	double samples = 0;

	for (size_t i = step->at; i < step->to; i++)
		samples += grid_group(grid, candidate->group)->samples[i] /
			   (double)(step->to - step->at);

	int64_t length_ns = step_ns * (int64_t)CLAMP(DIFF_SAMPLES / samples, 1, MAX_BUCKETS);

	regression->base_range = (struct tally_range){
		MAX(mixed_ns - length_ns, grid_time_ns(&grid->range, step->from)), mixed_ns
	};
	regression->range = (struct tally_range){ mixed_ns + step_ns,
						  MIN(mixed_ns + step_ns + length_ns,
						      grid_time_ns(&grid->range, step->to)) };
}

static bool examine(Regressions *result, const Grid *grid, const struct step_candidate *candidate,
		    int64_t fine_ns, GError **error)
{
	const struct tally_name *name = grid_name(grid, candidate->series);
	struct regression regression = {
		.function = g_strdup(name->text),
		.kind = name->kind,
		.measure = candidate->measure,
		.labels = grouping_values(&grid->grouping, candidate->group),
		.related = g_ptr_array_new_with_free_func(g_free),
		.before = fmax(candidate->step.after - candidate->extra, 0) * candidate->rate,
		.after = candidate->step.after * candidate->rate,
		.share_of_group = candidate->extra / (1 - candidate->extra),
		.p = candidate->step.p,
	};
	bool dismissed = false,
	     done = confirm_step(result, grid, candidate, fine_ns, &regression, &dismissed, error);

	if (!done || dismissed) {
		regression_clear(&regression);
		return done;
	}
	for (size_t i = 0; i < candidate->related->len; i++)
		g_ptr_array_add(regression.related, g_strdup(candidate->related->pdata[i]));
	choose_diff_ranges(&regression, grid, candidate);
	g_array_append_val(result->found, regression);
	return true;
}

static bool scan(Regressions *result, size_t limit, GError **error)
{
	g_auto(StepCandidates) candidates = { 0 };
	g_autoptr(Grid) grid = NULL;
	int64_t fine_ns;

	if (!plan_range(result, &fine_ns, error))
		return false;
	grid = grid_read(&(struct grid_query){ &result->answer, result->by, result->range }, error);
	if (!grid ||
	    !step_candidates_find(&candidates, grid, result->hold_ns / result->range.step_ns,
				  result->answer.selection, error))
		return false;
	result->n_groups = grid->groups->len;
	result->n_scanned = candidates.n_scanned;
	result->n_series = candidates.n_series;
	for (size_t i = 0; i < candidates.items->len && !result->truncated; i++) {
		result->truncated = result->found->len == limit;
		if (!result->truncated &&
		    !examine(result, grid,
			     &g_array_index(candidates.items, struct step_candidate, i), fine_ns,
			     error))
			return false;
	}
	return true;
}

/* Samples that fall in no whole bucket give no groups either, but are only too few. */
static bool is_empty(const Regressions *result)
{
	return source_list_is_empty(result->answer.sources) ||
	       (result->answer.filtered && result->range.n_buckets && !result->n_groups);
}

bool regressions_query(Regressions *result, Selection *selection, const char *const *by,
		       size_t limit, GError **error)
{
	Answer *answer = &result->answer;

	result->by = by;
	result->found = g_array_new(false, false, sizeof(struct regression));
	g_array_set_clear_func(result->found, regression_clear);
	if (!answer_begin(answer, selection, error))
		return false;
	if (measure_is_level(answer->measure))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is a level, which has no cost over time\n  compare two "
				  "ranges of it with /v1/diff",
				  answer->event);
	answer_check_labels(answer, "by", by);
	tally_audit_set_profiled(answer->auditing, answer->event);
	return scan(result, limit, error) && answer_finish(answer, is_empty(result), error);
}
