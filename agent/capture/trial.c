#include "agent/capture/trial.h"

#include "agent/perf/probe.h"

static bool is_same_kind(const Plan *plan, const struct members *members, int cpu, int other)
{
	for (unsigned i = 0; i < members->n; i++) {
		const struct event *event = plan_event(plan, members->index[i]);

		if (event_encoding(event, cpu) != event_encoding(event, other))
			return false;
	}
	return true;
}

/* The first of the target's online CPUs of each kind, as far as this group tells them apart. */
static struct cpus one_of_each_kind(const Plan *plan, const Scope *scope,
				    const struct members *members)
{
	struct cpus chosen = scope->cpus;

	cpus_intersect(&chosen, &scope->online);
	CPUS_FOREACH (cpu, &chosen)
		CPUS_FOREACH (other, &chosen)
			if (other > cpu && is_same_kind(plan, members, cpu, other))
				cpus_remove(&chosen, other);
	return chosen;
}

/* Opens the group there, and closes it. Returns 0 or an errno. */
static int try_group_on(Plan *plan, const Scope *scope, const struct members *members, int cpu)
{
	g_autofree struct perf_event_attr *attrs = g_new(struct perf_event_attr, members->n);
	unsigned failed;

	if (!plan_attrs(plan, members, cpu, attrs))
		return ENXIO;

	/* It is never started, and no child gets a copy. */
	bool stays =
		members->n == 1 && attrs->type == PERF_TYPE_TRACEPOINT && !attrs->sample_period;

	if (stays)
		attrs->enable_on_exec = attrs->inherit = 0;
	Group *group =
		group_open(attrs, members->n, plan_place(plan, scope, members, cpu), &failed);

	/* A thread that has just ended says nothing about the event. */
	if (!group)
		return errno == ESRCH ? 0 : errno;
	if (stays)
		g_ptr_array_add(plan->trials, group);
	else
		group_free(group);
	return 0;
}

int trial_group(Plan *plan, const Scope *scope, const struct members *members)
{
	struct cpus cpus = one_of_each_kind(plan, scope, members);
	int result = ENXIO, lacking_cpu = -1;

	CPUS_FOREACH (cpu, &cpus) {
		int cause = try_group_on(plan, scope, members, cpu);

		if (cause && cause != ENXIO && cause != ENOENT)
			return cause;
		if (cause == ENOENT)
			lacking_cpu = cpu;
		if (result && cause != ENXIO)
			result = cause;
	}
	if (!result && lacking_cpu >= 0)
		plan_note(plan, "%s'%s' is not counted on cores like CPU %d, which lack it",
			  members->n > 1 ? "the group of " : "", plan->rows[members->index[0]].name,
			  lacking_cpu);
	return result;
}

bool trial_gets_counters(const Plan *plan, const Scope *scope, const struct members *members)
{
	g_autofree struct perf_event_attr *attrs = g_new(struct perf_event_attr, members->n);
	struct cpus cpus = one_of_each_kind(plan, scope, members);
	bool takes_counters = false;

	for (unsigned i = 0; i < members->n; i++)
		takes_counters |= !event_is_software(plan->rows[members->index[i]].attr.type);
	CPUS_FOREACH (cpu, &cpus)
		if (takes_counters && plan_attrs(plan, members, cpu, attrs) &&
		    !group_gets_counters(attrs, members->n, cpu))
			return false;
	return true;
}

/* The event alone, but for the leader that it cannot do without. */
static struct members least_group(const Plan *plan, unsigned index)
{
	unsigned leader = index;

	while (leader && plan_event(plan, leader)->topdown == TOPDOWN_PART)
		leader--;
	return leader == index ? (struct members){ 1, { index } }
			       : (struct members){ 2, { leader, index } };
}

int trial_event(Plan *plan, const Scope *scope, unsigned index)
{
	struct perf_event_attr *attr = &plan->rows[index].attr;
	struct members alone = least_group(plan, index);
	int cause = trial_group(plan, scope, &alone);

	if (cause && !attr->sample_period && event_unname_pmus(plan_event(plan, index)))
		cause = trial_group(plan, scope, &alone);
	while (cause && attr->precise_ip && plan_event(plan, index)->most_precise) {
		attr->precise_ip--;
		cause = trial_group(plan, scope, &alone);
	}
	return cause;
}

const char *trial_explain(const struct event *event, int cause)
{
	switch (cause) {
	case ENXIO:
		return "its PMU is on none of the CPUs that are measured";
	case EACCES:
	case EPERM:
		return "this user may not open it: run as root, or grant CAP_PERFMON";
	case EBUSY:
		return "another program has the PMU to itself";
	case ENOSPC:
		return "no debug register is free";
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
	case EINVAL:
		if (event->encodings[0].type == PERF_TYPE_BREAKPOINT)
			return "this CPU cannot watch that address with that length and access; "
			       "the address must be a multiple of the length";
		if (cause == EINVAL)
			return "its PMU refuses this encoding or these modifiers";
		return event_is_software(event->encodings[0].type) || probe_has(PROBE_HARDWARE)
			       ? "this CPU or kernel does not have it"
			       : "this host has no hardware counters";
	default:
		return g_strerror(cause);
	}
}
