#include "agent/capture/service_counters.h"

#include "agent/perf/group.h"

/* A service keeps its counters until another is this much busier, since moving them has a cost. */
#define HOLDER_ADVANTAGE 2

struct copy {
	Group *group;
	const struct members *members;
};

struct counted {
	struct cgroup
		*cgroup; /* its own, since the tree's may be gone by the time of the last read */
	GArray *copies;
};

struct ServiceCounters {
	const Plan *plan;
	GArray *groups; /* of struct members */
	unsigned n_busiest;
	struct cpus cpus;    /* on which the copies were opened */
	GHashTable *counted; /* by path */
};

struct candidate {
	const struct cgroup *cgroup;
	uint64_t score;
};

static void copy_clear(void *copy)
{
	group_free(((struct copy *)copy)->group);
}

static void counted_free(void *pointer)
{
	struct counted *counted = pointer;

	g_array_unref(counted->copies);
	cgroup_path_unref(counted->cgroup->path);
	g_free(counted->cgroup);
	g_free(counted);
}

static GHashTable *new_counted_table(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, counted_free);
}

static bool can_follow_cgroup(const Plan *plan, const struct members *members)
{
	for (unsigned i = 0; i < members->n; i++) {
		unsigned index = members->index[i];

		if (index == plan->n_events || plan->rows[index].flags & TALLY_FLAG(SAMPLED) ||
		    plan_event(plan, index)->origin != ORIGIN_PERF ||
		    plan_event(plan, index)->topdown == TOPDOWN_OF_CORE ||
		    plan_event(plan, index)->whole_cpus)
			return false;
	}
	return true;
}

ServiceCounters *service_counters_new(Plan *plan, const Scope *scope, unsigned n_busiest)
{
	g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct members));
	unsigned per_service = 0;
	struct members members;

	for (unsigned next = 0; n_busiest && plan_next_group(plan, &next, &members);) {
		if (!can_follow_cgroup(plan, &members))
			continue;
		g_array_append_val(groups, members);
		per_service += members.n * cpus_count(&scope->online);
	}
	if (!per_service || scope->per_task || scope->kind == TARGET_CPUS) {
		if (n_busiest)
			plan_note(plan, "service-counters needs counters, and the host or a cgroup "
					"as its target");
		return NULL;
	}

	ServiceCounters *counters = g_new(ServiceCounters, 1);

	*counters =
		(ServiceCounters){ plan, g_steal_pointer(&groups),
				   MIN(n_busiest, SERVICE_COUNTERS_MAX_DESCRIPTORS / per_service),
				   .counted = new_counted_table() };
	if (counters->n_busiest < n_busiest)
		plan_note(plan,
			  "only %u services have counters of their own, to stay within %d "
			  "descriptors",
			  counters->n_busiest, SERVICE_COUNTERS_MAX_DESCRIPTORS);
	return counters;
}

void service_counters_free(ServiceCounters *counters)
{
	if (!counters)
		return;
	g_hash_table_unref(counters->counted);
	g_array_unref(counters->groups);
	g_free(counters);
}

static void read_service(const ServiceCounters *counters, const struct counted *counted,
			 Window *window, uint32_t label_set)
{
	g_autofree struct interval *sums = g_new0(struct interval, counters->plan->n_events);
	g_autofree struct interval *read = g_new(struct interval, counters->plan->n_events);

	for (unsigned i = 0; i < counted->copies->len; i++) {
		const struct copy *copy = &g_array_index(counted->copies, struct copy, i);

		plan_read_group(counters->plan, copy->members, copy->group, read);
		for (unsigned member = 0; member < copy->members->n; member++)
			interval_add(&sums[copy->members->index[member]], &read[member]);
	}
	for (unsigned event = 0; event < counters->plan->n_events; event++)
		if (sums[event].enabled_ns)
			window_add_count(window, event,
					 &(struct tally_count){ label_set, sums[event].count,
								sums[event].enabled_ns,
								sums[event].running_ns,
								sums[event].estimate,
								sums[event].unscheduled_ns });
}

void service_counters_read(ServiceCounters *counters, Window *window, cgroup_labeller label_set_of,
			   void *context)
{
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, counters->counted);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		const struct counted *counted = value;

		read_service(counters, counted, window, label_set_of(context, counted->cgroup));
	}
}

static bool open_copies(const ServiceCounters *counters, const struct members *members, int fd,
			GArray *copies)
{
	g_autofree struct perf_event_attr *attrs = g_new(struct perf_event_attr, members->n);
	unsigned failed;

	CPUS_FOREACH (cpu, &counters->cpus) {
		if (!plan_attrs(counters->plan, members, cpu, attrs))
			continue;

		struct copy copy = { group_open(attrs, members->n, (struct place){ fd, cpu, true },
						&failed),
				     members };

		if (!copy.group)
			return false;
		g_array_append_val(copies, copy);
		for (unsigned i = 0; i < members->n; i++) {
			const char *filter = plan_event(counters->plan, members->index[i])->filter;

			if (filter && !group_set_filter(copy.group, i, filter))
				return false;
		}
		group_enable(copy.group);
	}
	return true;
}

/* NULL unless all of its copies open, since a part of a count would pass for the whole. */
static struct counted *open_service(const ServiceCounters *counters, const struct cgroup *cgroup)
{
	struct counted *counted = g_new(struct counted, 1);
	int fd = scope_open_cgroup(cgroup->path->text);
	bool opened = fd >= 0;

	*counted = (struct counted){ g_memdup2(cgroup, sizeof(*cgroup)),
				     g_array_new(false, false, sizeof(struct copy)) };
	cgroup_path_ref(cgroup->path);
	g_array_set_clear_func(counted->copies, copy_clear);
	for (unsigned i = 0; opened && i < counters->groups->len; i++)
		opened = open_copies(counters, &g_array_index(counters->groups, struct members, i),
				     fd, counted->copies);
	descriptor_close(&fd);
	if (!opened)
		g_clear_pointer(&counted, counted_free);
	return counted;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->score < b->score) - (a->score > b->score);
}

/* A copy counts its cgroup's descendants too, so only those that have none can be told apart. */
static GArray *rank(const ServiceCounters *counters, const GPtrArray *cgroups,
		    const uint64_t *cpu_ns)
{
	GArray *candidates = g_array_new(false, false, sizeof(struct candidate));

	for (unsigned i = 0; i < cgroups->len; i++) {
		const struct cgroup *cgroup = cgroups->pdata[i];
		bool holds = !cgroup->is_replaced &&
			     g_hash_table_contains(counters->counted, cgroup->path->text);
		struct candidate candidate = { cgroup, holds ? (cpu_ns[i] + 1) * HOLDER_ADVANTAGE
							     : cpu_ns[i] };

		if (candidate.score && cgroup->parent && !cgroup->has_children)
			g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_candidates);
	return g_array_set_size(candidates, MIN(candidates->len, counters->n_busiest));
}

void service_counters_choose(ServiceCounters *counters, const GPtrArray *cgroups,
			     const uint64_t *cpu_ns)
{
	g_autoptr(GArray) chosen = rank(counters, cgroups, cpu_ns);
	GHashTable *kept = new_counted_table();
	struct cpus before = counters->cpus;
	bool same_cpus = !cpus_read("online", &counters->cpus, NULL) ||
			 memcmp(&before, &counters->cpus, sizeof(before)) == 0;

	for (unsigned i = 0; same_cpus && i < chosen->len; i++) {
		const struct cgroup *cgroup = g_array_index(chosen, struct candidate, i).cgroup;
		void *path, *counted;

		if (!cgroup->is_replaced &&
		    g_hash_table_steal_extended(counters->counted, cgroup->path->text, &path,
						&counted))
			g_hash_table_insert(kept, path, counted);
	}
	/* The others are closed first, to stay within the limit on descriptors. */
	g_hash_table_unref(counters->counted);
	counters->counted = kept;
	for (unsigned i = 0; i < chosen->len; i++) {
		const struct cgroup *cgroup = g_array_index(chosen, struct candidate, i).cgroup;
		struct counted *counted = g_hash_table_contains(kept, cgroup->path->text)
						  ? NULL
						  : open_service(counters, cgroup);

		if (counted)
			g_hash_table_insert(kept, counted->cgroup->path->text, counted);
	}
}
