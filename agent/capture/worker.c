#include "agent/capture/worker.h"

#include "agent/capture/perf_source.h"
#include "agent/capture/sideband.h"

/* Within a long window, the resolver is still told to let go this often. */
#define TRIM_NS (10 * NS_PER_S)

/* Of one row of the plan, since the capture began. */
struct history {
	uint64_t lost;
	uint64_t unread; /* what a member of a group read has counted since the leader's samples */
};

struct Worker {
	struct worker_parts parts;
	Window *window;
	PerfSource *source;
	Sideband *sideband;
	GThread *thread;
	struct history *histories;
	uint64_t n_windows;
	int64_t trimmed_ns;
	bool cut_asked;

	/* The target's own process always counts as one live task: its remainder is pending. */
	uint64_t live_tasks, exited_tasks;

	struct capture_progress closed; /* in earlier windows */
	uint64_t lost_in_records;
	GMutex lock;
	struct capture_progress progress;
};

static void apply_sideband(Worker *worker, uint64_t limit_ns)
{
	const Scope *scope = worker->parts.scope;
	const struct record *record;

	while (worker->sideband && (record = sideband_next(worker->sideband, limit_ns))) {
		worker->live_tasks += record->type == PERF_RECORD_FORK;
		if (record->type == PERF_RECORD_EXIT && record->tid != (uint32_t)scope->pid) {
			worker->live_tasks -= worker->live_tasks > 1;
			worker->exited_tasks++;
		}
		perf_source_apply(worker->source, record);
	}
}

static uint64_t bound(uint64_t counters, uint64_t period)
{
	return MIN((u128)counters * (period - 1), INT64_MAX);
}

/*
 * Each counter is somewhere short of its next sample. A task has one for each CPU, and which of
 * them it used is not known, so every CPU on which the event has counted is allowed for.
 */
static void set_bounds(Worker *worker, unsigned event, const struct cut *cut)
{
	const struct total *total = &cut->totals[event];
	Tally__Reading *reading = window_reading(worker->window, event);
	uint64_t period = perf_source_longest_period(worker->source, event);
	/* Any record that was lost may have been a task's exit. */
	uint64_t exits = worker->exited_tasks + cut->totals[worker->parts.plan->n_events].sum.lost;

	if (worker->parts.scope->per_task) {
		reading->exited_tasks = worker->exited_tasks;
		reading->exited_bound = bound(exits * total->active_cpus, period);
		reading->pending_bound = bound(worker->live_tasks * total->active_cpus, period);
	} else {
		reading->closed_bound = bound(total->closed_cpus, period);
		reading->pending_bound = bound(total->active_cpus, period);
	}
}

static void set_follower_bound(Tally__Reading *reading, struct history *history)
{
	uint64_t read = reading->kept_weight + reading->dropped_weight + reading->excluded_weight;

	history->unread += reading->count;
	history->unread -= MIN(read, history->unread);
	reading->pending_bound = history->unread;
}

static void set_facts(Worker *worker, unsigned event, const struct cut *cut)
{
	const Plan *plan = worker->parts.plan;
	const struct total *total = &cut->totals[event];
	Tally__Reading *reading = window_reading(worker->window, event);

	reading->problem = tally_bytes(plan->refusals[event].problem);
	reading->unit = tally_bytes(plan_event(plan, event)->unit);
	reading->unit_scale = plan_event(plan, event)->unit_scale;
	reading->count = total->sum.count;
	reading->enabled_ns = total->sum.enabled_ns;
	reading->running_ns = total->sum.running_ns;
	reading->estimate = total->sum.estimate;
	reading->unscheduled_ns = total->sum.unscheduled_ns;
	reading->instances = total->instances;
	/* The host has such an event, so it is a counter that was wanted and never ran. */
	if (plan->refusals[event].unfit) {
		reading->flags |= TALLY_FLAG(OPENED);
		reading->enabled_ns = reading->unscheduled_ns = cut->duration_ns;
	}
	if (plan_is_sampling(plan, event))
		set_bounds(worker, event, cut);
	else if (reading->flags & TALLY_FLAG(GROUP_READ))
		set_follower_bound(reading, &worker->histories[event]);
}

/* The totals of earlier windows and of the open one. Its losses are known only as it ends. */
static struct capture_progress sum_progress(Worker *worker)
{
	struct capture_progress sum = worker->closed;

	for (unsigned i = 0; i < worker->parts.plan->n_events; i++) {
		const Tally__Reading *reading = window_reading(worker->window, i);

		if (!plan_is_sampling(worker->parts.plan, i))
			continue;
		sum.kept += reading->kept;
		sum.lost += reading->lost;
		sum.dropped += reading->dropped;
	}
	return sum;
}

static void publish_progress(Worker *worker, struct capture_progress progress)
{
	progress.lost = MAX(progress.lost, worker->lost_in_records);
	g_mutex_lock(&worker->lock);
	worker->progress = progress;
	g_mutex_unlock(&worker->lock);
}

static void trim(Worker *worker)
{
	if (worker->parts.resolver) {
		resolver_trim(worker->parts.resolver);
		tasks_trim(worker->parts.tasks);
	}
	worker->trimmed_ns = tally_monotonic_ns();
}

static void end_window(Worker *worker, struct cut *cut)
{
	const Plan *plan = worker->parts.plan;

	for (unsigned i = 0; i <= plan->n_events; i++) {
		worker->histories[i].lost += cut->totals[i].sum.lost;
		perf_source_set_lost(worker->source, i, worker->histories[i].lost);
	}
	for (unsigned i = 0; i < plan->n_events; i++)
		set_facts(worker, i, cut);
	perf_source_end_window(worker->source);

	Tally__Batch *batch = window_finish(worker->window);

	batch->window = ++worker->n_windows;
	batch->start_unix_ns = cut->start_unix_ns;
	batch->duration_ns = cut->duration_ns;
	batch->last = cut->last;
	batch->state = &cut->state;
	worker->closed = sum_progress(worker);
	publish_progress(worker, worker->closed);
	worker->parts.sink(worker->parts.context, batch);

	window_next(worker->window);
	worker->exited_tasks = 0;
	worker->cut_asked = false;
	trim(worker);
}

/* False after the last window. */
static bool handle(Worker *worker, const struct item *item)
{
	g_autofree struct cut *cut = item->cut;

	apply_sideband(worker, item->record.time_ns);
	if (item->record.type == PERF_RECORD_LOST)
		worker->lost_in_records += item->record.lost;
	if (item->kind == ITEM_RECORD)
		perf_source_add(worker->source, item->event, &item->record);
	else if (item->kind == ITEM_SHED)
		perf_source_shed(worker->source, item->event, &item->record);
	else if (cut)
		end_window(worker, cut);
	return !cut || !cut->last;
}

static void *work(void *context)
{
	Worker *worker = context;
	Queue *queue = worker->parts.queue;

	/* Whole CPUs will need them, and it is the longest pause that a worker makes. */
	if (worker->parts.resolver && !worker->parts.scope->per_task)
		resolver_meet_kernel(worker->parts.resolver);
	for (;;) {
		if (queue_take(queue))
			drain_wake(worker->parts.drain);
		/* Whatever a sample depends on was written before it, and so can be read by now. */
		if (worker->sideband)
			sideband_catch_up(worker->sideband);
		for (const struct item *item; (item = queue_next(queue));)
			if (!handle(worker, item))
				return NULL;
		publish_progress(worker, sum_progress(worker));
		if (!worker->cut_asked && window_is_full(worker->window)) {
			worker->cut_asked = true;
			drain_cut_early(worker->parts.drain);
		}
		if (tally_monotonic_ns() - worker->trimmed_ns > TRIM_NS)
			trim(worker);
	}
}

/* A thread is read from /proc at its first sample, and may have ended when that is worked on. */
static void meet_process(const struct worker_parts *parts)
{
	const Scope *scope = parts->scope;
	struct task task;

	resolver_meet_process(parts->resolver, scope->pid);
	for (unsigned i = 0; i < scope->threads->len; i++) {
		struct task_id id = { scope->pid, g_array_index(scope->threads, pid_t, i),
				      tally_monotonic_ns() };

		tasks_find(parts->tasks, &id, &task);
	}
}

Worker *worker_start(const struct worker_parts *parts)
{
	const Plan *plan = parts->plan;
	Worker *worker = g_new(Worker, 1);

	*worker = (Worker){
		.parts = *parts,
		.window = window_new(parts->tasks, parts->labels),
		.histories = g_new0(struct history, plan->n_events + 1),
		.trimmed_ns = tally_monotonic_ns(),
		.live_tasks = parts->scope->threads->len,
	};
	g_mutex_init(&worker->lock);
	worker->source = perf_source_new(plan->rows, plan->n_events, worker->window,
					 parts->resolver, parts->tasks);
	if (parts->resolver)
		worker->sideband = sideband_start(counters_sideband_rings(parts->counters),
						  &plan->rows[plan->n_events].attr, parts->resolver,
						  tasks_lookahead(parts->tasks),
						  counters_sample_rings(parts->counters));
	if (parts->resolver && parts->scope->kind == TARGET_PROCESS)
		meet_process(parts);
	worker->thread = g_thread_new("tally-worker", work, worker);
	return worker;
}

void worker_join(Worker *worker)
{
	g_clear_pointer(&worker->thread, g_thread_join);
}

void worker_free(Worker *worker)
{
	if (!worker)
		return;
	worker_join(worker);
	sideband_free(worker->sideband);
	perf_source_free(worker->source);
	window_free(worker->window);
	g_free(worker->histories);
	g_mutex_clear(&worker->lock);
	g_free(worker);
}

struct capture_progress worker_progress(Worker *worker)
{
	g_mutex_lock(&worker->lock);

	struct capture_progress progress = worker->progress;

	g_mutex_unlock(&worker->lock);
	return progress;
}
