#include "agent/capture/ring_source.h"

#include "agent/capture/apportion.h"
#include "agent/capture/perf_source.h"
#include "agent/capture/sideband.h"
#include "agent/files/proc.h"

/* Within a long window, the resolver is still told to let go this often. */
#define TRIM_NS (10 * NS_PER_S)
/* Tasks whose exits were lost stay in the set of sampled ones, so it starts afresh at this size. */
#define MAX_SAMPLED_TASKS 65536

/* Of one row of the plan, since the capture began. */
struct history {
	struct total unfiled; /* read, and in no window yet */
	uint64_t lost;
	uint64_t unread; /* what a member of a group read has counted since the leader's samples */
	GHashTable *sampled_tasks; /* the live ones that have had a sample, where it is per task */
	uint64_t exited_sampled;   /* those of them that exited in this window */
};

typedef struct {
	struct source source; /* first, so that a pointer to it is one to the whole */
	struct ring_source_parts parts;
	PerfSource *perf;
	Sideband *sideband;
	struct history *histories;
	bool began, has_items; /* taken from the queue, and not yet handled */
	int64_t next_trim_ns;
	bool began_in_read; /* the open window has the rest of a read that an earlier one shared */

	/* The target's own process always counts as one live task: its remainder is pending. */
	uint64_t live_tasks, exited_tasks;
} RingSource;

static void note_sample(RingSource *rings, unsigned event, uint32_t tid)
{
	GHashTable **tasks = &rings->histories[event].sampled_tasks;

	*tasks = *tasks ?: g_hash_table_new(NULL, NULL);
	if (g_hash_table_size(*tasks) >= MAX_SAMPLED_TASKS)
		g_hash_table_remove_all(*tasks);
	g_hash_table_add(*tasks, GUINT_TO_POINTER(tid));
}

static void note_exit(RingSource *rings, uint32_t tid)
{
	rings->live_tasks -= rings->live_tasks > 1;
	rings->exited_tasks++;
	for (unsigned event = 0; event < rings->parts.plan->n_events; event++) {
		struct history *history = &rings->histories[event];

		if (history->sampled_tasks &&
		    g_hash_table_remove(history->sampled_tasks, GUINT_TO_POINTER(tid)))
			history->exited_sampled++;
	}
}

static void apply_sideband(RingSource *rings, uint64_t limit_ns)
{
	const Scope *scope = rings->parts.scope;
	const struct record *record;

	while (rings->sideband && (record = sideband_next(rings->sideband, limit_ns))) {
		rings->live_tasks += record->type == PERF_RECORD_FORK;
		if (record->type == PERF_RECORD_EXIT &&
		    (!scope->per_task || record->tid != (uint32_t)scope_task(scope, 0)->id))
			note_exit(rings, record->tid);
		wall_clock_apply(rings->parts.wall, record);
		perf_source_apply(rings->perf, record);
	}
}

/* Takes the records about tasks and the looks at them, together in order of time. */
static void catch_up(RingSource *rings, uint64_t limit_ns)
{
	for (const struct look_step *step;
	     (step = wall_clock_next_step(rings->parts.wall, limit_ns));) {
		apply_sideband(rings, step->time_ns);
		wall_clock_add_step(rings->parts.wall, step);
	}
	apply_sideband(rings, limit_ns);
}

static uint64_t bound(uint64_t counters, uint64_t period)
{
	return MIN((u128)counters * (period - 1), INT64_MAX);
}

/*
 * Each counter is somewhere short of its next sample. A task has one for each CPU, and which of
 * them it used is not known, so every CPU on which the event has counted is allowed for.
 */
static void set_bounds(RingSource *rings, unsigned event, const struct cut *cut)
{
	const struct total *total = &cut->totals[event];
	Tally__Reading *reading = window_reading(rings->parts.window, event);
	uint64_t period = perf_source_longest_period(rings->perf, event);
	/* Any record that was lost may have been a task's exit. */
	uint64_t exits = rings->exited_tasks + cut->totals[rings->parts.plan->n_events].sum.lost;

	if (rings->parts.scope->per_task) {
		reading->exited_tasks = rings->exited_tasks;
		reading->exited_sampled = rings->histories[event].exited_sampled;
		rings->histories[event].exited_sampled = 0;
		reading->exited_bound = bound(exits * total->active_cpus, period);
		reading->closed_bound = total->restart_bound;
		reading->pending_bound = bound(rings->live_tasks * total->active_cpus, period);
	} else {
		reading->closed_bound = bound(total->closed_cpus, period) + total->restart_bound;
		reading->pending_bound = bound(total->active_cpus, period);
	}
}

static void set_follower_bound(Tally__Reading *reading, struct history *history, uint64_t read)
{
	history->unread += reading->count;
	history->unread -= MIN(read, history->unread);
	reading->pending_bound = history->unread;
}

static void set_facts(RingSource *rings, unsigned event, const struct cut *cut)
{
	const Plan *plan = rings->parts.plan;
	const struct total *total = &cut->totals[event];
	Tally__Reading *reading = window_reading(rings->parts.window, event);

	reading->problem = tally_bytes(plan->refusals[event].problem);
	reading->unit = tally_bytes(plan_event(plan, event)->unit);
	reading->unit_scale = plan_event(plan, event)->unit_scale;
	reading->count = total->sum.count;
	reading->enabled_ns = total->sum.enabled_ns;
	reading->running_ns = total->sum.running_ns;
	reading->estimate = total->sum.estimate;
	reading->unscheduled_ns = total->sum.unscheduled_ns;
	reading->throttled_weight = total->sum.throttled;
	reading->instances = total->instances;
	if (plan_event(plan, event)->origin == ORIGIN_DURATION) {
		reading->weight_unit = tally_bytes(TALLY_UNIT_NS);
		reading->count = reading->estimate = cut->duration_ns;
		reading->enabled_ns = reading->running_ns = cut->duration_ns;
		reading->unscheduled_ns = 0;
	}
	if (cut->part < 1 || rings->began_in_read)
		reading->flags |= TALLY_FLAG(INTERPOLATED);
	/* The host has such an event, so it is a counter that was wanted and never ran. */
	if (plan->refusals[event].unfit) {
		reading->flags |= TALLY_FLAG(OPENED);
		reading->enabled_ns = reading->unscheduled_ns = cut->duration_ns;
	}
	if (plan_is_sampling(plan, event))
		set_bounds(rings, event, cut);
	else if (reading->flags & TALLY_FLAG(GROUP_READ))
		set_follower_bound(reading, &rings->histories[event],
				   perf_source_seen_weight(rings->perf, event));
}

static void set_unlabelled(RingSource *rings)
{
	struct unlabelled unlabelled = tasks_take_unlabelled(rings->parts.tasks);

	for (unsigned event = 0; event < rings->parts.plan->n_events; event++) {
		Tally__Reading *reading = window_reading(rings->parts.window, event);

		reading->unlabelled = MIN(unlabelled.samples, reading->kept + reading->dropped);
		if (reading->unlabelled && unlabelled.were_filtered)
			reading->flags |= TALLY_FLAG(BY_LATE_LABEL);
	}
}

static struct interval take_part(RingSource *rings, unsigned event, double part)
{
	const Plan *plan = rings->parts.plan;
	const Scope *scope = rings->parts.scope;
	const struct perf_row *row = &plan->rows[event];
	struct interval *unfiled = &rings->histories[event].unfiled.sum;

	/* Records about tasks that were lost at any time in a stall may matter from its start. */
	if (event == plan->n_events)
		return apportion_count(unfiled, 1);
	if (!(row->flags & TALLY_FLAG(SAMPLED)))
		return apportion_count(unfiled, part);

	bool is_steady = event_is_clock(row->attr.type, row->attr.config) && !scope->per_task &&
			 !scope->cgroup_fds->len;
	const struct sampled_part samples = {
		.weight = perf_source_seen_weight(rings->perf, event),
		.period = MAX(perf_source_weigh_lost(rings->perf, event, 1), 1),
		.leads = !is_steady && row->attr.read_format & PERF_FORMAT_LOST,
	};

	return apportion_sampled(unfiled, part, &samples);
}

/* Replaces the cut's totals, which may span several windows, with this window's own. */
static void narrow_totals(RingSource *rings, struct cut *cut)
{
	for (unsigned i = 0; i <= rings->parts.plan->n_events; i++) {
		struct total *unfiled = &rings->histories[i].unfiled;

		if (cut->has_totals) {
			interval_add(&cut->totals[i].sum, &unfiled->sum);
			*unfiled = cut->totals[i];
		}
		cut->totals[i] = *unfiled;
		cut->totals[i].sum = take_part(rings, i, cut->part);
		*unfiled = (struct total){ .sum = unfiled->sum,
					   .instances = unfiled->instances,
					   .active_cpus = unfiled->active_cpus };
	}
}

static void end_window(RingSource *rings, struct cut *cut, struct window_end *end)
{
	const Plan *plan = rings->parts.plan;

	narrow_totals(rings, cut);
	for (unsigned i = 0; i <= plan->n_events; i++) {
		rings->histories[i].lost += cut->totals[i].sum.lost;
		perf_source_set_lost(rings->perf, i, rings->histories[i].lost);
	}
	for (unsigned i = 0; i < plan->n_events; i++)
		set_facts(rings, i, cut);
	perf_source_pass_time(rings->perf, MIN(cut->time_ns, (uint64_t)tally_monotonic_ns()));
	perf_source_end_window(rings->perf);
	wall_clock_end_window(rings->parts.wall, cut);
	if (rings->parts.tasks)
		set_unlabelled(rings);
	services_end_window(rings->parts.services, cut->duration_ns);
	*end = (struct window_end){ cut->start_unix_ns, cut->duration_ns, cut->last, cut->state };
	rings->began_in_read = cut->part < 1;
	rings->exited_tasks = 0;
	rings->next_trim_ns = 0;
}

/* True if the item ends the window. */
static bool handle(RingSource *rings, const struct item *item, struct window_end *end)
{
	g_autofree struct cut *cut = item->cut;

	catch_up(rings, item->record.time_ns);
	if (item->record.type == PERF_RECORD_SAMPLE)
		wall_clock_see_sample(rings->parts.wall, item->event, &item->record);
	if (item->record.type == PERF_RECORD_LOST)
		rings->source.lost += item->record.lost;
	if (item->record.type == PERF_RECORD_SAMPLE && rings->parts.scope->per_task)
		note_sample(rings, item->event, item->record.tid);
	if (item->period_ns)
		perf_source_set_period(rings->perf, item->event, item->period_ns);
	if (item->kind == ITEM_RECORD && item->chance)
		perf_source_add_thinned(rings->perf, item->event, &item->record, item->chance);
	else if (item->kind == ITEM_RECORD)
		perf_source_add(rings->perf, item->event, &item->record);
	else if (item->kind == ITEM_SHED)
		perf_source_shed(rings->perf, item->event, &item->record);
	else if (cut)
		end_window(rings, cut, end);
	if ((cut || item->kind == ITEM_TIME) && rings->parts.resolver)
		resolver_release_files(rings->parts.resolver, item->record.time_ns);
	rings->source.waits = wall_clock_progress(rings->parts.wall);
	return cut;
}

static void tend(RingSource *rings)
{
	/* Whole CPUs will need the kernel's symbols, and reading them is the longest pause. */
	if (!rings->began && !rings->parts.scope->per_task)
		resolver_meet_kernel(rings->parts.resolver);
	rings->began = true;
	if (tally_monotonic_ns() < rings->next_trim_ns)
		return;
	resolver_trim(rings->parts.resolver);
	tasks_trim(rings->parts.tasks);
	rings->next_trim_ns = tally_monotonic_ns() + TRIM_NS;
}

static bool fill(struct source *source, struct window_end *end)
{
	RingSource *rings = (RingSource *)source;
	Queue *queue = rings->parts.queue;

	if (rings->parts.resolver)
		tend(rings);
	if (!rings->has_items) {
		if (queue_take(queue))
			drain_wake(rings->parts.drain);
		/* Whatever a sample depends on was written before it, and so can be read by now. */
		if (rings->sideband)
			sideband_catch_up(rings->sideband);
	}
	rings->has_items = true;
	for (const struct item *item; (item = queue_next(queue));)
		if (handle(rings, item, end))
			return true;
	rings->has_items = false;
	return false;
}

static void end_early(struct source *source)
{
	drain_cut_early(((RingSource *)source)->parts.drain);
}

/* A thread is read from /proc at its first sample, and may have ended when that is worked on. */
static void meet_process(const struct ring_source_parts *parts, const struct scope_task *named)
{
	g_autoptr(GArray) threads = proc_threads(named->pid);
	struct task task;

	resolver_meet_process(parts->resolver, named->pid);
	/* The first thread comes last: it may have left, and then says nothing of the process. */
	for (unsigned i = threads->len; i-- > 0;) {
		struct task_id id = { named->pid, g_array_index(threads, pid_t, i),
				      tally_monotonic_ns() };

		if (parts->scope->kind == TARGET_PROCESS || (pid_t)id.tid == named->id)
			tasks_find(parts->tasks, &id, &task);
	}
}

struct source *ring_source_new(const struct ring_source_parts *parts)
{
	const Plan *plan = parts->plan;
	RingSource *rings = g_new(RingSource, 1);

	*rings = (RingSource){
		.source = { fill, end_early },
		.parts = *parts,
		.perf = perf_source_new(plan->rows, plan->n_events, parts->window, parts->resolver,
					parts->tasks),
		.histories = g_new0(struct history, plan->n_events + 1),
		.next_trim_ns = tally_monotonic_ns() + TRIM_NS,
		.live_tasks = parts->scope->threads->len,
	};
	if (parts->resolver)
		rings->sideband = sideband_start(counters_sideband_rings(parts->counters),
						 &plan->rows[plan->n_events].attr, parts->resolver,
						 tasks_lookahead(parts->tasks),
						 counters_sample_rings(parts->counters));
	for (unsigned i = 0; i < parts->scope->tasks->len; i++)
		if (parts->resolver && scope_is_attached(parts->scope))
			meet_process(parts, scope_task(parts->scope, i));
	return &rings->source;
}

void ring_source_free(struct source *source)
{
	RingSource *rings = (RingSource *)source;

	if (!rings)
		return;
	sideband_free(rings->sideband);
	perf_source_free(rings->perf);
	for (unsigned event = 0; event < rings->parts.plan->n_events; event++)
		g_clear_pointer(&rings->histories[event].sampled_tasks, g_hash_table_unref);
	g_free(rings->histories);
	g_free(rings);
}
