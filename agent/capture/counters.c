#include "agent/capture/counters.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/capture/dither.h"
#include "agent/capture/sampling.h"
#include "agent/perf/sysfs.h"

/* An exec writes about 1 KiB. The rings share a budget, and each stays within these sizes. */
#define SIDEBAND_BUDGET_BYTES (2 * MIB)
#define SIDEBAND_MIN_BYTES (32 * KIB)
#define SIDEBAND_MAX_BYTES (256 * KIB)

/* How often a process's events are opened afresh because it started a thread meanwhile. */
#define THREAD_ATTEMPTS 4

struct instance {
	Group *group;
	const struct members *members;
	int cpu;
	bool has_run;
};

struct Counters {
	Plan *plan;
	Scope *scope;
	GPtrArray *groups; /* of struct members */
	GArray *instances;
	Rings *samples, *sideband;
	Walkers *walkers; /* or NULL */
	/* For each row of the plan. */
	size_t *ring_bytes;
	struct total *totals;
	struct cpus *active;
	uint64_t *periods_ns; /* 0 until it is changed */
	struct progress *progress;

	struct cpus opened; /* where the scope is not per task */
	char *hotplug_mark;
};

static struct instance *instance_at(const Counters *counters, unsigned index)
{
	return &g_array_index(counters->instances, struct instance, index);
}

static void clear_instance(void *instance)
{
	group_free(((struct instance *)instance)->group);
}

static bool is_dummy(const Counters *counters, const struct members *members)
{
	return members->index[0] == counters->plan->n_events;
}

static bool fail_open(const Counters *counters, unsigned event, GError **error)
{
	int cause = errno;
	g_autofree char *action = g_strdup_printf("open '%s'", counters->plan->rows[event].name);

	if (cause == ENOSPC)
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "cannot %s: no debug register is free\n  watch fewer addresses",
				  action);
	errno = cause;
	return descriptor_fail(error, action);
}

static void set_period_from(Counters *counters, unsigned first, unsigned event)
{
	for (unsigned i = first; counters->periods_ns[event] && i < counters->instances->len; i++) {
		const struct instance *instance = instance_at(counters, i);

		for (unsigned member = 0; member < instance->members->n; member++)
			if (instance->members->index[member] == event)
				ioctl(group_fd(instance->group, member), PERF_EVENT_IOC_PERIOD,
				      &counters->periods_ns[event]);
	}
}

static void tell_walkers(const Counters *counters, const struct instance *instance, bool is_open)
{
	if (!counters->walkers || is_dummy(counters, instance->members))
		return;
	for (unsigned i = 0; i < instance->members->n; i++) {
		unsigned event = instance->members->index[i];
		int fd = group_fd(instance->group, i);

		if (!is_open)
			walkers_remove_event(counters->walkers, fd);
		else if (plan_is_sampling(counters->plan, event))
			walkers_add_event(counters->walkers, fd, &counters->plan->rows[event].attr);
	}
}

static bool set_filter(const Counters *counters, const struct instance *instance, unsigned member,
		       GError **error)
{
	const struct event *event =
		is_dummy(counters, instance->members)
			? NULL
			: plan_event(counters->plan, instance->members->index[member]);

	return !event || !event->filter ||
	       group_set_filter(instance->group, member, event->filter) ||
	       tally_fail(
		       error, TALLY_ERROR_INVALID,
		       "the kernel refuses the filter of '%s'\n  the tracepoint's `format` file in "
		       "tracefs lists its fields",
		       event->name);
}

static bool open_instance(Counters *counters, const struct members *members, struct place place,
			  GError **error)
{
	g_autofree struct perf_event_attr *attrs = g_new(struct perf_event_attr, members->n);
	struct instance instance = { .members = members, .cpu = place.cpu };
	Rings *rings = is_dummy(counters, members) ? counters->sideband : counters->samples;
	unsigned failed;

	if (!plan_attrs(counters->plan, members, place.cpu, attrs))
		return true;
	instance.group = group_open(attrs, members->n, place, &failed);
	if (!instance.group) {
		/* The thread has ended, the CPU is offline, or its kind of core lacks the event. */
		return errno == ESRCH || errno == ENODEV || errno == ENOENT ||
		       (place.cpu >= 0 && !cpus_has(&counters->scope->online, place.cpu)) ||
		       fail_open(counters, members->index[failed], error);
	}
	g_array_append_val(counters->instances, instance);
	tell_walkers(counters, &instance, true);
	for (unsigned i = 0; i < members->n; i++) {
		size_t bytes = counters->ring_bytes[members->index[i]];

		if (!set_filter(counters, &instance, i, error))
			return false;
		set_period_from(counters, counters->instances->len - 1, members->index[i]);
		if (bytes && !rings_attach(rings, members->index[i], place.cpu, bytes,
					   group_fd(instance.group, i), error))
			return false;
	}
	return true;
}

static bool open_thread(Counters *counters, unsigned thread, GError **error)
{
	const Scope *scope = counters->scope;

	for (unsigned i = 0; i < counters->groups->len; i++) {
		const struct members *members = counters->groups->pdata[i];

		if (!plan_is_per_cpu(counters->plan, members)) {
			if (!open_instance(counters, members, scope_place(scope, thread, -1),
					   error))
				return false;
			continue;
		}
		CPUS_FOREACH (cpu, &scope->cpus)
			if (!open_instance(counters, members, scope_place(scope, thread, cpu),
					   error))
				return false;
	}
	return true;
}

/* The dummy sees all tasks on all CPUs: one may map a file elsewhere, and be sampled here. */
static bool open_cpu(Counters *counters, int cpu, GError **error)
{
	for (unsigned i = 0; i < counters->groups->len; i++) {
		const struct members *members = counters->groups->pdata[i];
		struct place place = { .pid = -1, .cpu = cpu };

		if (!is_dummy(counters, members)) {
			if (!cpus_has(&counters->scope->cpus, cpu))
				continue;
			place = plan_place(counters->plan, counters->scope, members, cpu);
		}
		if (!open_instance(counters, members, place, error))
			return false;
		if (is_dummy(counters, members))
			cpus_add(&counters->opened, cpu);
	}
	return true;
}

static void close_all(Counters *counters)
{
	g_array_set_size(counters->instances, 0);
	g_clear_pointer(&counters->samples, rings_free);
	g_clear_pointer(&counters->sideband, rings_free);
}

static bool open_all(Counters *counters, GError **error)
{
	const Scope *scope = counters->scope;
	struct cpus possible;

	close_all(counters);
	if (!cpus_read("possible", &possible, error))
		return false;
	counters->samples =
		rings_new(cpus_count(&possible) * counters->plan->n_sampling, false, error);
	counters->sideband =
		counters->samples ? rings_new(cpus_count(&possible), true, error) : NULL;
	if (!counters->sideband)
		return false;
	for (unsigned thread = 0; thread < scope->threads->len; thread++)
		if (!open_thread(counters, thread, error))
			return false;
	if (!scope->per_task)
		CPUS_FOREACH (cpu, &scope->online)
			if (!open_cpu(counters, cpu, error))
				return false;
	return true;
}

static bool size_rings(Counters *counters, unsigned ring_pages, GError **error)
{
	Plan *plan = counters->plan;
	unsigned n_cpus = cpus_count(&counters->scope->online);
	size_t page = getpagesize();
	size_t asked = ring_pages < 2 ? page * ring_pages : page << g_bit_storage(ring_pages - 1);
	size_t sideband = CLAMP(SIDEBAND_BUDGET_BYTES >> (g_bit_storage(n_cpus) - 1),
				SIDEBAND_MIN_BYTES, SIDEBAND_MAX_BYTES);

	if (!plan->n_sampling)
		return true;
	if (asked != page * ring_pages)
		plan_note(plan, "rings have %zu pages, the next power of two", asked / page);
	counters->ring_bytes[plan->n_events] = MAX(sideband, page);
	for (unsigned i = 0; i < plan->n_events; i++) {
		const struct perf_row *row = &plan->rows[i];
		size_t least = sampling_least_ring_bytes(row);

		if (!plan_is_sampling(plan, i))
			continue;
		if (asked && asked < least && row->uses_bts)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "a ring of %zu KiB is too small for one burst from the "
					  "branch trace store\n  use -m %zu or more",
					  asked / KIB, least / page);
		if (asked && asked < least)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "a ring of %zu KiB is too small for one sample with its "
					  "stack\n  use -m %zu or more, or --call-graph fp or none",
					  asked / KIB, least / page);
		counters->ring_bytes[i] =
			asked ? asked : sampling_ring_bytes(row, n_cpus * plan->n_sampling);
	}
	return true;
}

/* Halves the largest ring that may be halved. False if there is none. */
static bool shrink_rings(Counters *counters, bool samples_too)
{
	const Plan *plan = counters->plan;
	size_t *largest = NULL;

	for (unsigned i = samples_too ? 0 : plan->n_events; i <= plan->n_events; i++) {
		size_t least = i < plan->n_events ? sampling_least_ring_bytes(&plan->rows[i])
						  : MAX(SIDEBAND_MIN_BYTES, (size_t)getpagesize());
		size_t *bytes = &counters->ring_bytes[i];

		if (*bytes > least && (!largest || *bytes > *largest))
			largest = bytes;
	}
	if (!largest)
		return false;
	*largest /= 2;
	if (largest != &counters->ring_bytes[plan->n_events])
		plan_note(counters->plan, "rings are smaller than usual, to fit `ulimit -l`");
	return true;
}

static bool open_within_limits(Counters *counters, bool shrink_samples, GError **error)
{
	for (;;) {
		g_autoptr(GError) cause = NULL;

		if (open_all(counters, &cause))
			return true;
		if (cause->code != TALLY_ERROR_TOO_LARGE ||
		    !shrink_rings(counters, shrink_samples)) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return false;
		}
	}
}

/* Each hotplug sends a uevent, so this changes even if a CPU has gone and come back. */
static char *read_hotplug_mark(void)
{
	return sysfs_text("/sys/kernel/uevent_seqnum")
		       ?: sysfs_text("/sys/devices/system/cpu/online");
}

Counters *counters_open(Plan *plan, Scope *scope, unsigned ring_pages, GError **error)
{
	g_autoptr(Counters) counters = g_new(Counters, 1);
	struct members members;

	*counters = (Counters){ .plan = plan,
				.scope = scope,
				.groups = g_ptr_array_new_with_free_func(g_free),
				.instances = g_array_new(false, false, sizeof(struct instance)),
				.ring_bytes = g_new0(size_t, plan->n_events + 1),
				.totals = g_new0(struct total, plan->n_events + 1),
				.active = g_new0(struct cpus, plan->n_events + 1),
				.periods_ns = g_new0(uint64_t, plan->n_events + 1),
				.progress = g_new0(struct progress, plan->n_events + 1),
				.hotplug_mark = read_hotplug_mark() };
	g_array_set_clear_func(counters->instances, clear_instance);
	for (unsigned next = 0; plan_next_group(plan, &next, &members);)
		g_ptr_array_add(counters->groups, g_memdup2(&members, sizeof(members)));
	for (unsigned event = 0; scope->per_task && event < plan->n_events; event++)
		if (plan->rows[event].nominal_ns && plan_is_sampling(plan, event))
			counters->periods_ns[event] = dither_inherited_period(&plan->rows[event]);
	if (!size_rings(counters, ring_pages, error))
		return NULL;
	/* Whether a thread born meanwhile has inherited events cannot be told, so start again. */
	for (int attempt = 0; attempt < THREAD_ATTEMPTS; attempt++) {
		if (!open_within_limits(counters, !ring_pages, error))
			return NULL;
		g_ptr_array_set_size(plan->trials, 0);
		if (!scope_refresh_threads(scope))
			return g_steal_pointer(&counters);
	}
	plan_note(plan, "threads that started while the events were being opened may be missed");
	return g_steal_pointer(&counters);
}

void counters_free(Counters *counters)
{
	if (!counters)
		return;
	close_all(counters);
	g_array_unref(counters->instances);
	g_ptr_array_unref(counters->groups);
	g_free(counters->ring_bytes);
	g_free(counters->totals);
	g_free(counters->active);
	g_free(counters->periods_ns);
	g_free(counters->progress);
	g_free(counters->hotplug_mark);
	g_free(counters);
}

void counters_set_walkers(Counters *counters, Walkers *walkers)
{
	counters->walkers = walkers;
	for (unsigned i = 0; i < counters->instances->len; i++)
		tell_walkers(counters, instance_at(counters, i), true);
}

Rings *counters_sample_rings(const Counters *counters)
{
	return counters->samples;
}

Rings *counters_sideband_rings(const Counters *counters)
{
	return counters->sideband;
}

/* Dummies go first and last, so that no sample comes from a mapping that was not seen. */
static void switch_from(Counters *counters, unsigned first, bool dummies, void (*turn)(Group *))
{
	for (unsigned i = first; i < counters->instances->len; i++)
		if (is_dummy(counters, instance_at(counters, i)->members) == dummies)
			turn(instance_at(counters, i)->group);
}

static void enable_from(Counters *counters, unsigned first)
{
	switch_from(counters, first, true, group_enable);
	switch_from(counters, first, false, group_enable);
}

void counters_enable(Counters *counters)
{
	if (!counters->plan->starts_at_exec)
		enable_from(counters, 0);
}

void counters_disable(Counters *counters)
{
	switch_from(counters, 0, false, group_disable);
	switch_from(counters, 0, true, group_disable);
}

static void read_instance(Counters *counters, struct instance *instance)
{
	struct interval intervals[TALLY_MAX_READINGS];

	plan_read_group(counters->plan, instance->members, instance->group, intervals);

	bool first_run = !instance->has_run && intervals[0].running_ns;

	instance->has_run |= first_run;
	for (unsigned i = 0; i < instance->members->n; i++) {
		unsigned event = instance->members->index[i];

		interval_add(&counters->totals[event].sum, &intervals[i]);
		counters->progress[event].count += intervals[i].count;
		counters->progress[event].instances += first_run;
		if (intervals[i].count && instance->cpu >= 0)
			cpus_add(&counters->active[event], instance->cpu);
	}
}

static void close_cpu(Counters *counters, int cpu)
{
	for (unsigned i = counters->instances->len; i--;) {
		if (instance_at(counters, i)->cpu != cpu)
			continue;
		group_disable(instance_at(counters, i)->group);
		read_instance(counters, instance_at(counters, i));
		tell_walkers(counters, instance_at(counters, i), false);
		g_array_remove_index(counters->instances, i);
	}
	for (unsigned event = 0; event < counters->plan->n_events; event++) {
		counters->totals[event].closed_cpus += cpus_has(&counters->active[event], cpu);
		cpus_remove(&counters->active[event], cpu);
	}
	cpus_remove(&counters->opened, cpu);
}

/* A CPU counts as open only while its dummy lives. */
static void close_dead_cpus(Counters *counters)
{
	struct cpus alive = { 0 }, opened = counters->opened;

	for (unsigned i = 0; i < counters->instances->len; i++) {
		const struct instance *instance = instance_at(counters, i);

		if (is_dummy(counters, instance->members) && !group_is_dead(instance->group))
			cpus_add(&alive, instance->cpu);
	}
	CPUS_FOREACH (cpu, &opened)
		if (!cpus_has(&alive, cpu))
			close_cpu(counters, cpu);
}

struct progress counters_progress(const Counters *counters, unsigned event)
{
	return counters->progress[event];
}

void counters_set_period(Counters *counters, unsigned event, uint64_t period_ns)
{
	counters->periods_ns[event] = period_ns;
	set_period_from(counters, 0, event);
}

void counters_note_restart(Counters *counters, unsigned event, uint64_t progress_ns)
{
	struct cpus running = counters->opened;

	cpus_intersect(&running, &counters->scope->cpus);

	unsigned timers = counters->scope->per_task ? counters->progress[event].instances
						    : cpus_count(&running);

	counters->totals[event].restart_bound += timers * progress_ns;
}

/* Events do not come back with their CPU. */
static void follow_cpus(Counters *counters)
{
	g_autofree char *previous = g_steal_pointer(&counters->hotplug_mark);

	counters->hotplug_mark = read_hotplug_mark();
	if (g_strcmp0(previous, counters->hotplug_mark) == 0 ||
	    !cpus_read("online", &counters->scope->online, NULL))
		return;
	close_dead_cpus(counters);
	CPUS_FOREACH (cpu, &counters->scope->online) {
		g_autoptr(GError) error = NULL;
		unsigned first = counters->instances->len;

		if (cpus_has(&counters->opened, cpu))
			continue;
		if (open_cpu(counters, cpu, &error)) {
			enable_from(counters, first);
		} else {
			g_warning("CPU %d came online, but is not measured: %s", cpu,
				  error->message);
			close_cpu(counters, cpu);
		}
	}
}

void counters_tend(Counters *counters)
{
	if (!counters->scope->per_task)
		follow_cpus(counters);
	for (unsigned i = 0; i < counters->instances->len; i++) {
		struct instance *instance = instance_at(counters, i);

		if (counters->plan->rows[instance->members->index[0]].attr.pinned)
			read_instance(counters, instance);
	}
}

void counters_take(Counters *counters, struct total *totals)
{
	for (unsigned i = 0; i < counters->instances->len; i++) {
		struct instance *instance = instance_at(counters, i);

		read_instance(counters, instance);
		for (unsigned member = 0; member < instance->members->n; member++)
			counters->totals[instance->members->index[member]].instances++;
	}
	for (unsigned event = 0; event <= counters->plan->n_events; event++) {
		totals[event] = counters->totals[event];
		totals[event].active_cpus = cpus_count(&counters->active[event]);
		counters->totals[event] = (struct total){ 0 };
	}
}
