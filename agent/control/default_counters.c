#include "agent/control/default_counters.h"

#include "agent/perf/group.h"
#include "agent/perf/topdown.h"

#define SOFTWARE "context-switches,page-faults"
#define ACCOUNTS                                                                                   \
	"cgroup-cpu,cgroup-throttled,cgroup-cpu-pressure,cgroup-io-pressure,"                      \
	"cgroup-memory-pressure,cgroup-memory"

/* Most PMUs fit this beside the NMI watchdog, so that nothing is multiplexed. */
#define FOUR "{cycles,instructions,cache-misses,branch-misses}"
/*
 * These take turns on the others, and each gives a ratio of its own. No event is in two of them,
 * since a collector's series have only an event's first copy.
 */
#define PAIRS "{cycles,instructions}:W,{cache-references,cache-misses}:W,{branches,branch-misses}:W"

/* As in a capture, the group goes on without the events that do not open. */
static bool runs_on(const GArray *events, int cpu)
{
	g_autofree struct perf_event_attr *attrs = g_new(struct perf_event_attr, events->len);
	unsigned n_members = 0;

	for (unsigned i = 0; i < events->len; i++) {
		const struct encoding *encoding = event_encoding(event_at(events, i), cpu);
		struct perf_event_attr *attr = &attrs[n_members];

		*attr = descriptor_dummy();
		if (!encoding)
			continue;
		encoding_apply(encoding, attr);
		/*
		 * The CPU says which PMU is meant, and Arm's driver before Linux 6.6 takes no other
		 * way.
		 */
		attr->config &= PERF_HW_EVENT_MASK;
		n_members += descriptor_opens(attr, (struct place){ .pid = 0, .cpu = cpu });
	}
	return !n_members || group_gets_counters(attrs, n_members, cpu);
}

static bool runs_on_each_kind_of_core(const char *group)
{
	g_autoptr(GArray) events = event_list_new();
	struct cpus online;

	if (!event_list_parse(events, group, EVENT_SYSFS, NULL) ||
	    !cpus_read("online", &online, NULL))
		return true;

	const struct event *leader = event_at(events, 0);

	for (unsigned i = 0; i < leader->n_encodings; i++) {
		int cpu = cpus_next(leader->encodings[i].cpus ?: &online, -1);

		if (cpu >= 0 && !runs_on(events, cpu))
			return false;
	}
	return true;
}

/* A core has one `slots` counter, for which a cgroup's copy would compete with the host's. */
char *default_counters(bool for_services)
{
	g_autofree char *topdown = for_services ? NULL : topdown_free_events(EVENT_SYSFS);

	return g_strjoin(",", SOFTWARE, runs_on_each_kind_of_core(FOUR) ? FOUR : PAIRS, ACCOUNTS,
			 topdown, NULL);
}
