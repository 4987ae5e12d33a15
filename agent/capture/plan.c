#include "agent/capture/plan.h"

#include "agent/capture/sampling.h"
#include "agent/capture/split.h"
#include "agent/capture/trial.h"
#include "agent/perf/bts.h"
#include "agent/perf/probe.h"
#include "agent/perf/topdown.h"
#include "tally/base/list.h"

/* What is needed only while the plan is being made. */
struct planner {
	Plan *plan;
	const struct capture_spec *spec;
	const Scope *scope;
	unsigned n_asked_sampled;
	bool kernel_mode, lost_counts;
};

void plan_note(Plan *plan, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *note = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	if (!g_ptr_array_find_with_equal_func(plan->notes, note, g_str_equal, NULL))
		tally_list_add(plan->notes, g_steal_pointer(&note));
}

/* Whether it has perf descriptors. */
static bool is_opened(const Plan *plan, unsigned index)
{
	return plan->rows[index].flags & TALLY_FLAG(OPENED) &&
	       (index == plan->n_events || plan_event(plan, index)->origin != ORIGIN_CGROUP);
}

int plan_find_wall_clock(const Plan *plan)
{
	for (unsigned i = 0; i < plan->n_events; i++)
		if (plan_event(plan, i)->origin == ORIGIN_WALL_CLOCK && plan_is_sampling(plan, i))
			return (int)i;
	return -1;
}

bool plan_is_sampling(const Plan *plan, unsigned index)
{
	return is_opened(plan, index) && plan->rows[index].attr.sample_period;
}

bool plan_next_group(const Plan *plan, unsigned *next, struct members *members)
{
	for (members->n = 0; *next <= plan->n_events; ++*next) {
		if (members->n && plan->rows[*next].group != plan->rows[members->index[0]].group)
			break;
		if (is_opened(plan, *next))
			members->index[members->n++] = *next;
	}
	return members->n;
}

bool plan_attrs(const Plan *plan, const struct members *members, int cpu,
		struct perf_event_attr *attrs)
{
	for (unsigned i = 0; i < members->n; i++) {
		unsigned index = members->index[i];

		attrs[i] = plan->rows[index].attr;
		if (index == plan->n_events)
			continue;

		const struct encoding *encoding = event_encoding(plan_event(plan, index), cpu);

		if (!encoding)
			return false;
		encoding_apply(encoding, &attrs[i]);
		if (i)
			attrs[i].disabled = attrs[i].enable_on_exec = attrs[i].pinned = 0;
	}
	return true;
}

struct place plan_place(const Plan *plan, const Scope *scope, const struct members *members,
			int cpu)
{
	return scope_place(scope, plan_event(plan, members->index[0])->cgroup, cpu);
}

void plan_read_group(const Plan *plan, const struct members *members, Group *group,
		     struct interval *intervals)
{
	group_read(group, intervals);
	for (unsigned i = 0; i < members->n && members->index[i] < plan->n_events; i++) {
		unsigned multiplier = plan_event(plan, members->index[i])->multiplier ?: 1;

		intervals[i].count *= multiplier;
		intervals[i].estimate *= multiplier;
	}
}

/* An inherited event can write to a ring only if it is bound to that ring's CPU. */
bool plan_is_per_cpu(const Plan *plan, const struct members *members)
{
	for (unsigned i = 0; i < members->n; i++) {
		unsigned index = members->index[i];

		if (index == plan->n_events || plan_is_sampling(plan, index) ||
		    plan_event(plan, index)->encodings[0].cpus)
			return true;
	}
	return false;
}

static void refuse(Plan *plan, unsigned index, const char *problem)
{
	plan->rows[index].flags &= ~(TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED));
	plan->refusals[index].problem = g_strdup(problem);
}

static bool inherits(const struct planner *planner)
{
	return planner->scope->per_task && !planner->spec->target.no_inherit;
}

/*
 * The kernel would look for an inherited uprobe's path in the task that forks, and fail the fork.
 */
static bool has_uprobe(const Plan *plan, unsigned group)
{
	for (unsigned i = 0; i < plan->n_events; i++)
		if (plan_event(plan, i)->group == group && plan_event(plan, i)->probed_path)
			return true;
	return false;
}

/* What is counted for both threads of a core is nobody's own, but adds up over the whole host. */
static bool counts_own_slots(const struct planner *planner, unsigned index)
{
	const struct event *event = plan_event(planner->plan, index);

	if (!event->topdown || event->topdown == TOPDOWN_ABSENT || index < planner->n_asked_sampled)
		return false;
	if (event->topdown != TOPDOWN_OF_CORE ||
	    (planner->scope->kind == TARGET_HOST && planner->spec->split == SPLIT_NONE))
		return true;
	plan_note(planner->plan, "with SMT on, this CPU counts slots for whole cores, so there are "
				 "top-down metrics only for the whole host: measure with -a");
	return false;
}

static void fill_row(const struct planner *planner, unsigned index)
{
	const struct event *event = plan_event(planner->plan, index);
	struct perf_row *row = &planner->plan->rows[index];

	*row = (struct perf_row){ .name = event->name,
				  .group = event->group,
				  .flags = TALLY_FLAG(OPENED),
				  .attr = descriptor_dummy() };
	event_encode(event, &event->encodings[0], &row->attr);
	row->attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	row->attr.pinned = event->pinned;
	row->attr.inherit = inherits(planner) && !has_uprobe(planner->plan, event->group);
	row->attr.enable_on_exec = planner->plan->starts_at_exec;
	if (inherits(planner) && event->probed_path)
		plan_note(planner->plan,
			  "a uprobe cannot follow the threads and children that start from now on; "
			  "to count their calls too, measure with -a or -G");
	row->flags |= (event->pinned ? TALLY_FLAG(PINNED) : 0) |
		      (event->origin == ORIGIN_WALL_CLOCK ? TALLY_FLAG(WALL_CLOCK) : 0) |
		      (counts_own_slots(planner, index) ? TALLY_FLAG(SLOTS) : 0) |
		      (planner->scope->per_task ? TALLY_FLAG(PER_TASK) : 0);
}

static bool is_alone(const Plan *plan, unsigned index)
{
	unsigned group = plan_event(plan, index)->group;

	return (!index || plan_event(plan, index - 1)->group != group) &&
	       (index + 1 == plan->n_events || plan_event(plan, index + 1)->group != group);
}

/* Why one of Tally's own events cannot be measured as it was asked for; or NULL. */
static const char *find_misuse(const struct planner *planner, unsigned index)
{
	const struct event *event = plan_event(planner->plan, index);
	bool is_sampled = index < planner->n_asked_sampled;

	if (event->topdown == TOPDOWN_ABSENT)
		return "this CPU has no top-down events in sysfs";
	if (event->topdown == TOPDOWN_PART && is_sampled)
		return "it can only be counted";
	if (event->origin != ORIGIN_WALL_CLOCK && event->origin != ORIGIN_CGROUP)
		return NULL;
	if (event->exclude_user || event->exclude_kernel || !is_alone(planner->plan, index))
		return "it cannot have :u or :k, or be in a group";
	for (unsigned i = 0; i < index; i++)
		if (g_str_equal(plan_event(planner->plan, i)->name, event->name))
			return "a capture can have it only once";
	if (planner->scope->kind == TARGET_CPUS || planner->spec->split == SPLIT_BY_CPU)
		return "it belongs to no one CPU: measure the host or a cgroup";
	if (event->origin == ORIGIN_WALL_CLOCK)
		return is_sampled ? NULL : "it can only be sampled: use `tally-agent record`";
	if (planner->scope->per_task || planner->scope->cgroup_fds->len > 1)
		return "it is kept for whole cgroups: measure with -a, or with -G and one cgroup";
	return NULL;
}

/* First as a counter, so that a refusal to sample can be told from a lack of the event. */
static void settle_counting(const struct planner *planner, unsigned index)
{
	Plan *plan = planner->plan;
	struct event *event = plan_event(plan, index);
	const struct capture_spec *spec = planner->spec;
	const char *misuse = find_misuse(planner, index);

	if (misuse || event->origin == ORIGIN_CGROUP) {
		fill_row(planner, index);
		if (misuse)
			refuse(plan, index, misuse);
		return;
	}
	if ((spec->only_user || spec->only_kernel) && !event->exclude_user &&
	    !event->exclude_kernel && event->origin == ORIGIN_PERF)
		event_set_modes(event, spec->only_user, spec->only_kernel, false);
	/* The time that passes has no mode, but its stand-in must open for any user. */
	event->exclude_kernel |= event->origin == ORIGIN_DURATION;

	bool needs_kernel = !planner->kernel_mode && !event->exclude_kernel;
	bool may_restrict =
		!event->exclude_user && !event->kernel_only && event->origin != ORIGIN_WALL_CLOCK;
	int cause;

	if (needs_kernel && may_restrict) {
		event_set_modes(event, true, false, false);
		plan_note(plan, "this user may not measure the kernel, so :u was added to events");
	}
	fill_row(planner, index);
	if (needs_kernel && !may_restrict)
		refuse(plan, index,
		       event->origin == ORIGIN_WALL_CLOCK
			       ? "threads wait in the kernel, which this user may not measure: run "
				 "as root, or grant CAP_BPF and CAP_PERFMON"
			       : "it happens in the kernel, which this user may not measure");
	else if (event->whole_cpus && (planner->scope->per_task || planner->scope->cgroup_fds->len))
		refuse(plan, index, "its PMU counts for the whole machine: measure with -a");
	else if ((cause = trial_event(plan, planner->scope, index)) == EINVAL && needs_kernel &&
		 event->encodings[0].type >= PERF_TYPE_MAX)
		refuse(plan, index,
		       "its PMU refuses it with :u, and this user may not measure more");
	else if (cause)
		refuse(plan, index, trial_explain(event, cause));
}

/*
 * Why an event that goes to the branch trace store cannot be sampled as it was asked for; or NULL.
 */
static const char *find_bts_misuse(const struct planner *planner, const struct event *event)
{
	if (!planner->scope->per_task)
		return "at period 1 it uses the branch trace store, which cannot tell tasks apart: "
		       "measure a command or a process, or use a longer period";
	if (!event->exclude_kernel || event->precise || event->group_read)
		return "at period 1 it uses the branch trace store, which needs :u, and cannot "
		       "have :p or :S";
	return NULL;
}

static const char *explain_sampling(const struct perf_row *row, const struct event *event,
				    int cause)
{
	if (row->uses_bts && (cause == EOPNOTSUPP || cause == EBUSY))
		return "at period 1 it needs the branch trace store, which this host lacks or "
		       "another tracer holds: use a longer period";
	if (cause != EINVAL && cause != EOPNOTSUPP)
		return trial_explain(event, cause);
	return event->precise ? "it cannot be sampled at that precision; :P takes the best"
			      : "it can be counted, but its PMU cannot sample it this way";
}

static void settle_sampling(const struct planner *planner, unsigned index)
{
	Plan *plan = planner->plan;
	const struct event *event = plan_event(plan, index);
	struct perf_row *row = &plan->rows[index];
	g_autofree char *note = sampling_set_period(row, event, planner->spec);

	if (note)
		plan_note(plan, "%s", note);
	row->uses_bts = bts_claims(&row->attr);

	const char *misuse = event->origin == ORIGIN_DURATION ? "it can only be counted"
			     : row->uses_bts		      ? find_bts_misuse(planner, event)
							      : NULL;

	if (misuse) {
		refuse(plan, index, misuse);
		return;
	}
	sampling_set_fields(row, event, planner->spec, plan->cgroup_ids);
	sampling_set_exclusions(row, planner->kernel_mode);
	row->attr.precise_ip = event->most_precise ? EVENT_MAX_PRECISE : event->precise;
	if (planner->lost_counts)
		row->attr.read_format |= PERF_FORMAT_LOST;

	int cause = trial_event(plan, planner->scope, index);

	if (cause)
		refuse(plan, index, explain_sampling(row, event, cause));
	else if (row->uses_bts)
		plan_note(plan,
			  "'%s' is sampled by the branch trace store, which has only the branches "
			  "that are taken, and no callers",
			  row->name);
}

static void settle_group_read(const struct planner *planner, const struct members *members)
{
	Plan *plan = planner->plan;
	struct perf_row *leader = &plan->rows[members->index[0]];
	bool inherit = leader->attr.inherit && probe_has(PROBE_INHERITED_READS);

	if (leader->attr.inherit && !inherit)
		plan_note(plan, "before Linux 6.12, :S does not follow new threads or children");
	leader->attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_ID;
	leader->attr.read_format |= PERF_FORMAT_GROUP;
	leader->followers = members->index[members->n - 1] - members->index[0];
	for (unsigned i = 0; i < members->n; i++) {
		struct perf_row *row = &plan->rows[members->index[i]];

		row->attr.inherit = inherit;
		if (i)
			row->flags |= TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ);
	}
}

/* Finds how many of the members fit together, and refuses them all. */
static void refuse_group(const struct planner *planner, const struct members *members, int cause)
{
	struct members fitting = *members;

	do
		fitting.n--;
	while (fitting.n > 1 && trial_group(planner->plan, planner->scope, &fitting));

	const struct perf_row *rows = planner->plan->rows;
	const struct perf_row *first = &rows[members->index[0]];
	const struct perf_row *extra = &rows[members->index[fitting.n]];
	g_autofree char *problem =
		fitting.n == 1 && (cause == ENXIO || extra->attr.type != first->attr.type)
			? g_strdup("its group mixes PMUs that cannot count together: split it")
			: g_strdup_printf(
				  "its group is too large for the PMU, which fits the first "
				  "%u of its %u events: split it",
				  fitting.n, members->n);

	for (unsigned i = 0; i < members->n; i++) {
		refuse(planner->plan, members->index[i], problem);
		planner->plan->refusals[members->index[i]].unfit = true;
	}
}

/* The parts of `slots` take no counter, and stay with it. */
static void dissolve_group(Plan *plan, const struct members *members)
{
	unsigned last_kept = members->index[0], last = members->index[members->n - 1];

	while (last_kept < last && plan_event(plan, last_kept + 1)->topdown == TOPDOWN_PART)
		last_kept++;
	if (last_kept == last)
		return;
	if (last_kept == members->index[0])
		plan->rows[last_kept].attr.read_format &= ~PERF_FORMAT_GROUP;
	plan_note(plan, "the group of '%s' does not fit the PMU, so its events take turns",
		  plan->rows[members->index[0]].name);
	/* The later groups have not been settled yet, and move up. */
	for (unsigned i = last_kept + 1; i < plan->n_events; i++)
		plan->rows[i].group += MIN(i, last) - last_kept;
}

static void settle_group(const struct planner *planner, const struct members *asked)
{
	Plan *plan = planner->plan;
	bool sampled = asked->index[0] < planner->n_asked_sampled;
	bool group_read = sampled && plan_event(plan, asked->index[0])->group_read;
	struct members members = { 0 };

	for (unsigned i = 0; i < asked->n; i++) {
		if (sampled && !(group_read && members.n))
			settle_sampling(planner, asked->index[i]);
		if (is_opened(plan, asked->index[i]))
			members.index[members.n++] = asked->index[i];
	}
	if (members.n < 2)
		return;
	/* Sampled members are read one by one, because a group read misstates their losses. */
	if (!sampled)
		plan->rows[members.index[0]].attr.read_format |= PERF_FORMAT_GROUP;
	else if (group_read)
		settle_group_read(planner, &members);

	int cause = trial_group(plan, planner->scope, &members);

	if (plan_event(plan, members.index[0])->weak && !group_read &&
	    (cause || (!sampled && !trial_gets_counters(plan, planner->scope, &members))))
		dissolve_group(plan, &members);
	else if (cause)
		refuse_group(planner, &members, cause);
}

/* On whole CPUs it is opened even with nothing to write, to tell when a CPU has been offline. */
static void settle_dummy(const struct planner *planner)
{
	Plan *plan = planner->plan;
	struct perf_row *row = &plan->rows[plan->n_events];
	struct perf_event_attr *attr = &row->attr;

	*row = (struct perf_row){ .name = "dummy", .group = UINT_MAX, .attr = descriptor_dummy() };
	if (plan->n_sampling || !planner->scope->per_task)
		row->flags = TALLY_FLAG(OPENED);
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			    (planner->lost_counts ? PERF_FORMAT_LOST : 0);
	attr->inherit = inherits(planner);
	attr->enable_on_exec = plan->starts_at_exec;
	if (!plan->n_sampling)
		return;
	attr->sample_id_all = attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = 1;
	attr->task = 1;
	attr->ksymbol = planner->kernel_mode;
	attr->cgroup = plan->cgroup_ids;
	attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
}

static bool parse_lists(GArray *events, const char *const *lists, GError **error)
{
	for (unsigned first = events->len; lists && *lists; lists++) {
		bool is_filter = g_str_has_prefix(*lists, SPEC_FILTER) && first < events->len;

		if (!is_filter)
			first = events->len;
		if (is_filter
			    ? !event_list_filter(events, first, *lists + strlen(SPEC_FILTER), error)
			    : !event_list_parse(events, *lists, EVENT_SYSFS, error))
			return false;
	}
	return true;
}

/* A capture goes on without some of its events, unless it was to sample and cannot. */
static bool check_sampled(const struct planner *planner, GError **error)
{
	Plan *plan = planner->plan;

	for (unsigned i = 0; i < planner->n_asked_sampled; i++) {
		const char *problem = plan->refusals[i].problem;

		/* Beside a sampled event, an account is simply counted. */
		if (!problem && !plan->n_sampling)
			problem = "it can only be counted";
		if (!plan->n_sampling)
			return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
					  "cannot sample '%s': %s\n"
					  "  `tally-agent list` shows the events that open here",
					  plan->rows[i].name, problem);
		if (problem)
			plan_note(plan, "'%s' is not sampled: %s", plan->rows[i].name, problem);
	}
	return true;
}

static bool settle(struct planner *planner, GError **error)
{
	Plan *plan = planner->plan;
	struct members members;

	planner->kernel_mode = probe_has(PROBE_KERNEL_MODE);
	planner->lost_counts = probe_has(PROBE_LOST_COUNTS);
	plan->cgroup_ids = planner->n_asked_sampled && probe_has(PROBE_CGROUP_IDS);
	for (unsigned i = 0; i < plan->n_events; i++)
		settle_counting(planner, i);
	for (unsigned next = 0; plan_next_group(plan, &next, &members);)
		settle_group(planner, &members);
	for (unsigned i = 0; i < plan->n_events; i++)
		plan->n_sampling += plan_is_sampling(plan, i);
	settle_dummy(planner);
	return check_sampled(planner, error);
}

Plan *plan_make(const struct capture_spec *spec, const Scope *scope, GError **error)
{
	g_autoptr(Plan) plan = g_new0(Plan, 1);
	struct planner planner = { plan, spec, scope };

	plan->events = event_list_new();
	plan->starts_at_exec = scope->kind == TARGET_COMMAND && !spec->wait;
	plan->trials = g_ptr_array_new_with_free_func((GDestroyNotify)group_free);
	plan->notes = tally_list_new(g_free);
	if (!sampling_check(spec, error) || !parse_lists(plan->events, spec->sampled, error))
		return NULL;
	planner.n_asked_sampled = plan->events->len;
	if (!parse_lists(plan->events, spec->counted, error))
		return NULL;
	topdown_arrange(&plan->events, planner.n_asked_sampled, EVENT_SYSFS);
	if (plan->events->len > TALLY_MAX_READINGS) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"a capture may have at most %d events, with the `slots` that top-down "
			"events need",
			TALLY_MAX_READINGS);
		return NULL;
	}
	if (!split_events(&plan->events, spec, scope, error))
		return NULL;
	if (!plan->events->len) {
		tally_error_set(error, TALLY_ERROR_INVALID, "a capture needs at least one event");
		return NULL;
	}
	plan->n_events = plan->events->len;
	plan->rows = g_new0(struct perf_row, plan->n_events + 1);
	plan->refusals = g_new0(struct refusal, plan->n_events);
	return settle(&planner, error) ? g_steal_pointer(&plan) : NULL;
}

void plan_free(Plan *plan)
{
	if (!plan)
		return;
	for (unsigned i = 0; i < plan->n_events; i++)
		g_free(plan->refusals[i].problem);
	g_free(plan->refusals);
	g_free(plan->rows);
	g_array_unref(plan->events);
	g_ptr_array_unref(plan->notes);
	g_ptr_array_unref(plan->trials);
	g_free(plan);
}
