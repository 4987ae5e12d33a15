#include "agent/capture/wall_clock.h"

#include <sys/stat.h>

#include "agent/wallclock/sighting.h"

/* With `--call-graph fp` a sample has no copy, but a look has no other way to follow frames. */
#define FRAME_POINTER_STACK_BYTES (32 * KIB)

struct WallClock {
	const Scope *scope;
	unsigned event;
	struct look_settings settings;
	struct sampler_timing timing;
	Iterator *iterator; /* the sampler's */
	Sampler *sampler;
	Waits *waits;
	uint64_t window_start_ns;
	bool awaits_exec; /* a command that has not started is no part of the profile */
};

static size_t stack_bytes_of(const struct perf_event_attr *attr)
{
	if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN))
		return 0;
	return attr->sample_stack_user ?: FRAME_POINTER_STACK_BYTES;
}

static struct look_settings settings_of(const struct capture_spec *spec, const Scope *scope,
					const struct perf_event_attr *attr)
{
	struct look_settings settings = { LOOK_AT_HOST, stack_bytes_of(attr),
					  sighting_sp_register() };
	struct stat status;

	if (scope->per_task)
		settings.scope = scope->kind == TARGET_THREADS || spec->target.no_inherit
					 ? LOOK_AT_THREADS
					 : LOOK_AT_PROCESSES;
	/* As with perf's events, the children that a running process already has are left out. */
	if (scope_is_attached(scope))
		settings.children_since_ns = tally_monotonic_ns();
	if (scope->cgroup_fds->len && fstat(scope_place(scope, 0, 0).pid, &status) == 0) {
		settings.scope = LOOK_AT_CGROUP;
		settings.cgroup_id = status.st_ino;
	}
	return settings;
}

static void add_first_members(WallClock *wall)
{
	const Scope *scope = wall->scope;
	bool by_thread = wall->settings.scope == LOOK_AT_THREADS;

	for (unsigned i = 0; i < (by_thread ? scope->threads : scope->tasks)->len; i++)
		iterator_add_member(wall->iterator,
				    by_thread ? g_array_index(scope->threads, pid_t, i)
					      : scope_task(scope, i)->pid,
				    tally_monotonic_ns());
}

WallClock *wall_clock_open(const struct capture_spec *spec, const Plan *plan, const Scope *scope,
			   Walkers *walkers, GError **error)
{
	unsigned event = plan_find_wall_clock(plan);
	const struct perf_row *row = &plan->rows[event];
	struct look_settings settings = settings_of(spec, scope, &row->attr);
	Iterator *iterator = iterator_load(&settings, walkers, error);

	if (!iterator)
		return NULL;

	WallClock *wall = g_new(WallClock, 1);

	*wall = (WallClock){ scope,
			     event,
			     settings,
			     { (int64_t)(row->nominal_ns ?: row->attr.sample_period),
			       spec->aligned },
			     iterator,
			     sampler_new(iterator),
			     .awaits_exec = plan->starts_at_exec };
	add_first_members(wall);
	return wall;
}

void wall_clock_free(WallClock *wall)
{
	if (!wall)
		return;
	waits_free(wall->waits);
	sampler_free(wall->sampler);
	g_free(wall);
}

void wall_clock_start(WallClock *wall, Window *window, Resolver *resolver, Drain *drain)
{
	if (!wall)
		return;
	wall->window_start_ns = tally_monotonic_ns();
	wall->waits = waits_new(&(struct waits_parts){ window, wall->event, resolver,
						       wall->iterator, wall->settings.stack_bytes },
				wall->window_start_ns);
	wall->timing.wake = (void (*)(void *))drain_wake;
	wall->timing.context = drain;
	sampler_start(wall->sampler, &wall->timing);
}

void wall_clock_set_share(WallClock *wall, double share)
{
	if (wall)
		sampler_set_share(wall->sampler, share);
}

const struct look_step *wall_clock_next_step(WallClock *wall, uint64_t limit_ns)
{
	return wall ? sampler_next(wall->sampler, limit_ns) : NULL;
}

void wall_clock_add_step(WallClock *wall, const struct look_step *step)
{
	if (!wall->awaits_exec)
		waits_add_step(wall->waits, step);
}

static void apply_fork(WallClock *wall, const struct record *record)
{
	/* The records of a cgroup's capture are about the whole host. */
	if (wall->settings.scope == LOOK_AT_CGROUP &&
	    !waits_has_thread(wall->waits, record->task.parent_tid))
		return;
	waits_add_thread(wall->waits, record);
	/* A look finds most children by their parents, but not those whose parent has gone. */
	if (wall->settings.scope == LOOK_AT_THREADS ||
	    (wall->settings.scope == LOOK_AT_PROCESSES && record->pid == record->tid))
		iterator_add_member(wall->iterator, record->tid, record->time_ns);
}

static void apply_comm(WallClock *wall, const struct record *record)
{
	waits_rename_thread(wall->waits, record);
	if (wall->awaits_exec)
		waits_add_thread(wall->waits, record);
	wall->awaits_exec = false;
}

void wall_clock_apply(WallClock *wall, const struct record *record)
{
	/* Every task outside the agent's pid namespace is 0, and no look sees it. */
	if (!wall || !record->pid)
		return;
	if (record->type == PERF_RECORD_FORK)
		apply_fork(wall, record);
	else if (record->type == PERF_RECORD_COMM)
		apply_comm(wall, record);
	else if (record->type == PERF_RECORD_EXIT)
		waits_remove_thread(wall->waits, record);
}

void wall_clock_see_sample(WallClock *wall, unsigned event, const struct record *sample)
{
	if (wall && event == wall->event)
		waits_add_running(wall->waits, sample->tid, sample->sample.period);
}

void wall_clock_end_window(WallClock *wall, const struct cut *cut)
{
	if (!wall)
		return;
	wall->window_start_ns = cut->last ? wall->window_start_ns + cut->duration_ns : cut->time_ns;
	waits_end_window(wall->waits, wall->window_start_ns, wall->timing.period_ns);
	if (cut->last)
		sampler_stop(wall->sampler);
}

struct waits_progress wall_clock_progress(const WallClock *wall)
{
	return wall ? waits_progress(wall->waits) : (struct waits_progress){ 0 };
}
