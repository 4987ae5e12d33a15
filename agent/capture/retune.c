#include "agent/capture/retune.h"

#include "agent/capture/dither.h"

struct clock {
	unsigned event;
	struct dither dither;
	int64_t due_ns;	     /* INT64_MAX once it has had its turn in this window */
	uint64_t counted_ns; /* by the latest change, for a task or a cgroup */
};

struct Retune {
	const Plan *plan;
	Counters *counters;
	Merge *merge;
	bool whole_cpus;
	int64_t window_end_ns;
	unsigned n_clocks;
	struct clock clocks[];
};

Retune *retune_new(const Plan *plan, const Scope *scope, Counters *counters, Merge *merge,
		   int64_t enabled_ns)
{
	int64_t now_ns = tally_monotonic_ns();
	Retune *retune = g_malloc(sizeof(Retune) + plan->n_events * sizeof(struct clock));

	*retune = (Retune){ plan, counters, merge, !scope->per_task && !scope->cgroup_fds->len };
	for (unsigned event = 0; event < plan->n_events; event++) {
		const struct perf_row *row = &plan->rows[event];
		struct dither dither = { row->attr.sample_period, enabled_ns, now_ns };

		if (!row->nominal_ns || !plan_is_sampling(plan, event))
			continue;
		if (scope->per_task) {
			dither.period_ns = dither_inherited_period(row);
			merge_set_period(merge, event, dither.period_ns, 0);
		}
		retune->clocks[retune->n_clocks++] = (struct clock){ event, dither, INT64_MAX };
	}
	return retune;
}

void retune_free(Retune *retune)
{
	g_free(retune);
}

static uint64_t next_task_period(const Retune *retune, const struct clock *clock)
{
	struct progress progress = counters_progress(retune->counters, clock->event);

	return dither_next_task_period(&retune->plan->rows[clock->event],
				       progress.count - clock->counted_ns, progress.instances);
}

static int64_t choose_due_ns(const Retune *retune, const struct clock *clock)
{
	int64_t end_ns = retune->window_end_ns;

	if (end_ns == INT64_MAX)
		return INT64_MAX;
	if (retune->whole_cpus)
		return dither_due_ns(&clock->dither, end_ns);
	if (!next_task_period(retune, clock))
		return INT64_MAX;
	return end_ns - (int64_t)(g_random_double() * (double)(end_ns - tally_monotonic_ns()));
}

void retune_begin_window(Retune *retune, int64_t window_end_ns)
{
	retune->window_end_ns = window_end_ns;
	for (unsigned i = 0; i < retune->n_clocks; i++)
		retune->clocks[i].due_ns = choose_due_ns(retune, &retune->clocks[i]);
}

int64_t retune_due_ns(const Retune *retune)
{
	int64_t due_ns = INT64_MAX;

	for (unsigned i = 0; i < retune->n_clocks; i++)
		due_ns = MIN(due_ns, retune->clocks[i].due_ns);
	return due_ns;
}

static void change_period(Retune *retune, struct clock *clock)
{
	int64_t began_ns = tally_monotonic_ns();
	uint64_t period_ns =
		!retune->whole_cpus
			? next_task_period(retune, clock)
			: dither_next_period(&clock->dither, &retune->plan->rows[clock->event],
					     began_ns, retune->window_end_ns);

	if (!period_ns)
		return;
	counters_set_period(retune->counters, clock->event, period_ns);

	int64_t ended_ns = tally_monotonic_ns();
	uint64_t progress_ns = retune->whole_cpus ? dither_progress_ns(&clock->dither, began_ns) +
							    ended_ns - began_ns
						  : UINT64_MAX;

	counters_note_restart(retune->counters, clock->event,
			      MIN(progress_ns, clock->dither.period_ns));
	/* No timer that has started again can fire sooner than that. */
	merge_set_period(retune->merge, clock->event, period_ns, began_ns + period_ns);
	clock->dither = (struct dither){ period_ns, began_ns, ended_ns };
	clock->counted_ns = counters_progress(retune->counters, clock->event).count;
}

void retune_run(Retune *retune, int64_t now_ns)
{
	for (unsigned i = 0; i < retune->n_clocks; i++) {
		if (now_ns < retune->clocks[i].due_ns)
			continue;
		retune->clocks[i].due_ns = INT64_MAX;
		change_period(retune, &retune->clocks[i]);
	}
}
