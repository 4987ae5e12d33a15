#include "agent/capture/retune.h"

#include "agent/capture/dither.h"

struct clock {
	unsigned event;
	struct dither dither;
	int64_t due_ns; /* INT64_MAX once it has had its turn in this window */
};

struct Retune {
	const Plan *plan;
	Counters *counters;
	Merge *merge;
	int64_t window_end_ns;
	unsigned n_clocks;
	struct clock clocks[];
};

Retune *retune_new(const Plan *plan, const Scope *scope, Counters *counters, Merge *merge,
		   int64_t enabled_ns)
{
	int64_t now_ns = tally_monotonic_ns();
	Retune *retune = g_malloc(sizeof(Retune) + plan->n_events * sizeof(struct clock));

	*retune = (Retune){ plan, counters, merge };
	if (scope->per_task || scope->cgroup_fd >= 0)
		return retune;
	for (unsigned event = 0; event < plan->n_events; event++) {
		const struct perf_row *row = &plan->rows[event];
		struct dither dither = { row->attr.sample_period, enabled_ns, now_ns };

		if (row->nominal_ns && plan_is_sampling(plan, event))
			retune->clocks[retune->n_clocks++] =
				(struct clock){ event, dither, INT64_MAX };
	}
	return retune;
}

void retune_free(Retune *retune)
{
	g_free(retune);
}

void retune_begin_window(Retune *retune, int64_t window_end_ns)
{
	retune->window_end_ns = window_end_ns;
	for (struct clock *clock = retune->clocks; clock < retune->clocks + retune->n_clocks;
	     clock++)
		clock->due_ns = window_end_ns < INT64_MAX
					? dither_due_ns(&clock->dither, window_end_ns)
					: INT64_MAX;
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
	uint64_t period_ns = dither_next_period(&clock->dither, &retune->plan->rows[clock->event],
						began_ns, retune->window_end_ns);

	if (!period_ns)
		return;
	counters_set_period(retune->counters, clock->event, period_ns);

	int64_t ended_ns = tally_monotonic_ns();
	uint64_t progress_ns = dither_progress_ns(&clock->dither, began_ns) + ended_ns - began_ns;

	counters_note_restart(retune->counters, clock->event,
			      MIN(progress_ns, clock->dither.period_ns));
	/* No timer that has started again can fire sooner than that. */
	merge_set_period(retune->merge, clock->event, period_ns, began_ns + period_ns);
	clock->dither = (struct dither){ period_ns, began_ns, ended_ns };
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
