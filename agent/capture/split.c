#include "agent/capture/split.h"

#include "agent/perf/event.h"

static void add_for_cpu(GArray *parts, const struct event *event, int cpu, unsigned group)
{
	const struct encoding *encoding = event_encoding(event, cpu);
	g_autofree char *suffix = g_strdup_printf("CPU%d", cpu);
	struct event narrowed = *event;
	struct cpus one = { 0 };

	if (!encoding)
		return;
	cpus_add(&one, cpu);
	narrowed.encodings[0] = *encoding;
	narrowed.encodings[0].cpus = &one;
	narrowed.n_encodings = 1;
	event_list_add_copy(parts, &narrowed, suffix)->group = group;
}

static void add_for_cgroup(GArray *parts, const struct event *event, const struct target *target,
			   unsigned cgroup, unsigned group)
{
	struct event *part = event_list_add_copy(parts, event, target->cgroups[cgroup]);

	part->cgroup = cgroup;
	part->group = group;
}

/* The events from `first` to `end` are one group. Each copy of it is numbered by its place. */
static void add_group(GArray *parts, const GArray *events, unsigned first, unsigned end,
		      const struct capture_spec *spec, const Scope *scope)
{
	struct cpus cpus = scope->cpus;

	cpus_intersect(&cpus, &scope->online);
	if (spec->split == SPLIT_BY_CPU) {
		CPUS_FOREACH (cpu, &cpus)
			for (unsigned i = first, group = parts->len; i < end; i++)
				add_for_cpu(parts, event_at(events, i), cpu, group);
		return;
	}
	for (unsigned cgroup = 0; cgroup < scope->cgroup_fds->len; cgroup++)
		if (spec->split == SPLIT_BY_CGROUP || cgroup == first)
			for (unsigned i = first, group = parts->len; i < end; i++)
				add_for_cgroup(parts, event_at(events, i), &spec->target, cgroup,
					       group);
}

static bool check_pairs(const GArray *events, const char *const *cgroups, GError **error)
{
	unsigned n_cgroups = g_strv_length((char **)cgroups);

	if (n_cgroups != events->len)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"-G names %u cgroups for %u events\n  as in perf, give one for each "
			"event or one for all; --for-each-cgroup counts every event in each",
			n_cgroups, events->len);
	for (unsigned i = 1; i < events->len; i++)
		if (event_at(events, i)->group == event_at(events, i - 1)->group &&
		    !g_str_equal(cgroups[i], cgroups[i - 1]))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the events of a group must have the same cgroup");
	return true;
}

bool split_events(GArray **events, const struct capture_spec *spec, const Scope *scope,
		  GError **error)
{
	if (spec->split == SPLIT_NONE)
		return true;
	if (spec->split == SPLIT_AMONG_CGROUPS &&
	    !check_pairs(*events, spec->target.cgroups, error))
		return false;
	g_autoptr(GArray) whole = g_steal_pointer(events);

	*events = event_list_new();
	for (unsigned first = 0, end = 0; first < whole->len; first = end) {
		while (end < whole->len &&
		       event_at(whole, end)->group == event_at(whole, first)->group)
			end++;
		add_group(*events, whole, first, end, spec, scope);
		if ((*events)->len > TALLY_MAX_READINGS)
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"that makes over %d counts\n  choose fewer events, CPUs or cgroups",
				TALLY_MAX_READINGS);
	}
	for (unsigned i = 0; i < (*events)->len; i++)
		if (strlen(event_at(*events, i)->name) + strlen(":u") > TALLY_MAX_LABEL_BYTES)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "a cgroup's name is too long to be part of an event's");
	return true;
}
