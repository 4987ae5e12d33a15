#include "agent/capture/services.h"

#include "agent/capture/service_counters.h"
#include "agent/cgroup/accounts.h"
#include "agent/labels/environment.h"
#include "agent/labels/inspect.h"
#include "tally/wire/event.h"

/* A reading that stands for more than this many windows is divided among them, as after a stall. */
#define MAX_WINDOWS_READ 1.5
/* A process keeps the right to name its cgroup until others have run for this much longer. */
#define MAX_LEAD_NS (10 * NS_PER_S)
/* Cgroups that have no samples are named from /proc, but only so many in one window. */
#define MAX_LOOKUPS 64

/* What the samples say of one cgroup. */
struct service {
	/*
	 * Of the process that names it, which is the one that runs most. NULL until there is one.
	 */
	struct environment *environment;
	char comm[TASK_NAME_SIZE];
	int64_t lead_ns;

	/* Of the open window. */
	uint64_t sampled_ns;
	bool is_unsure; /* its samples and its account are not of the same time */
};

struct Services {
	const Plan *plan;
	Window *window;
	Accounts *accounts;
	ServiceCounters *counters; /* or NULL */
	int events[ACCOUNTS];	   /* each one's index in the plan, or -1 */
	int clock;		   /* that of the event whose samples are CPU time, or -1 */
	GHashTable *by_path;	   /* of struct service */
	int64_t read_ns, untaken_ns;
	unsigned lookups;
};

static void service_free(void *service)
{
	environment_unref(((struct service *)service)->environment);
	g_free(service);
}

static struct service *service_at(Services *services, const char *path)
{
	struct service *service = g_hash_table_lookup(services->by_path, path);

	if (!service) {
		service = g_new0(struct service, 1);
		g_hash_table_insert(services->by_path, g_strdup(path), service);
	}
	return service;
}

/* Takes the reference. */
static void set_process(struct service *service, struct environment *environment, const char *comm)
{
	environment_unref(service->environment);
	service->environment = environment;
	g_strlcpy(service->comm, comm, sizeof(service->comm));
}

/* A majority vote in one pass, as Boyer and Moore's. */
static void see_sample(void *context, const struct task *task, uint64_t weight_ns)
{
	struct service *service = task->cgroup ? service_at(context, task->cgroup->text) : NULL;

	if (!service)
		return;
	service->sampled_ns += weight_ns;
	if (!task->environment)
		return;

	bool agrees = g_str_equal(task->comm, service->comm);

	service->lead_ns += agrees ? (int64_t)weight_ns : -(int64_t)weight_ns;
	if (agrees || service->lead_ns <= 0)
		set_process(service, environment_ref((struct environment *)task->environment),
			    task->comm);
	service->lead_ns = MIN(ABS(service->lead_ns), MAX_LEAD_NS);
}

static bool is_whole_clock(const Plan *plan, unsigned index)
{
	const struct perf_row *row = &plan->rows[index];

	return plan_is_sampling(plan, index) && event_is_clock(row->attr.type, row->attr.config) &&
	       !(row->flags & (TALLY_FLAG(WALL_CLOCK) | TALLY_FLAG(EXCLUDED_UNKNOWN))) &&
	       !row->skip_user && !row->skip_kernel;
}

Services *services_open(Plan *plan, const Scope *scope, unsigned n_busiest, Window *window)
{
	g_autofree Services *services = g_new(Services, 1);
	bool is_wanted = false;

	*services = (Services){ plan, window, .clock = -1 };
	memset(services->events, -1, sizeof(services->events));
	for (int i = (int)plan->n_events; i--;) {
		if (plan_event(plan, i)->origin == ORIGIN_CGROUP && !plan->refusals[i].problem) {
			services->events[account_of_event(plan->rows[i].name)] = i;
			is_wanted = true;
		}
		if (is_whole_clock(plan, i))
			services->clock = i;
	}
	services->counters = service_counters_new(plan, scope, n_busiest);
	if (!is_wanted && !services->counters)
		return NULL;
	services->accounts = accounts_new(NULL, scope->cgroup_path ?: "/");
	services->read_ns = tally_monotonic_ns();
	services->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, service_free);
	if (services->clock >= 0)
		window_watch(window,
			     &(struct window_watcher){ services->clock, see_sample, services });
	return g_steal_pointer(&services);
}

void services_free(Services *services)
{
	if (!services)
		return;
	service_counters_free(services->counters);
	accounts_free(services->accounts);
	g_hash_table_unref(services->by_path);
	g_free(services);
}

static const struct cgroup *with_cpu_account(const struct cgroup *cgroup)
{
	while (cgroup && !account_is_known(cgroup, ACCOUNT_CPU))
		cgroup = cgroup->parent;
	return cgroup;
}

/*
 * A cgroup that has gone, or that has no account of its own, is in its ancestor's. So go its
 * samples.
 */
static void move_samples_to_accounts(Services *services)
{
	const CgroupTree *tree = accounts_tree(services->accounts);
	g_autoptr(GList) paths = g_hash_table_get_keys(services->by_path);

	for (const GList *path = paths; path; path = path->next) {
		struct service *service = service_at(services, path->data);
		const struct cgroup *nearest = cgroup_tree_nearest(tree, path->data);
		const struct cgroup *owner = with_cpu_account(nearest);
		uint64_t sampled_ns = service->sampled_ns;

		service->sampled_ns = 0;
		if (owner)
			service_at(services, owner->path->text)->sampled_ns += sampled_ns;
		if (!nearest || !g_str_equal(nearest->path->text, path->data))
			g_hash_table_remove(services->by_path, path->data);
	}
}

static void look_up_process(Services *services, const struct cgroup *cgroup,
			    struct service *service)
{
	char comm[TASK_NAME_SIZE] = "";

	if (services->lookups++ >= MAX_LOOKUPS)
		return;

	uint32_t pid = accounts_first_process(services->accounts, cgroup);

	if (pid)
		inspect_name(pid, comm);
	set_process(service,
		    (pid ? inspect_environment(pid) : NULL) ?: environment_parse("", 0, true),
		    comm);
}

static uint32_t label_set_of(Services *services, const struct cgroup *cgroup)
{
	struct service *service = service_at(services, cgroup->path->text);
	struct task task = { .comm = service->comm,
			     .cgroup = cgroup->path,
			     .is_in_pod = cgroup->path->pod };

	/* The root holds the kernel's threads and whatever belongs to no service. */
	if (cgroup->path->text[1]) {
		if (!service->environment)
			look_up_process(services, cgroup, service);
		task.environment = service->environment;
	}
	return window_cgroup_label_set(services->window, &task);
}

/* Whether the clock's samples stand for all of the window's CPU time. */
static bool samples_are_whole(Services *services)
{
	const Tally__Reading *clock =
		services->clock >= 0 ? window_reading(services->window, services->clock) : NULL;

	return clock && !clock->lost && !clock->throttles && !clock->sideband_lost &&
	       !clock->unlabelled && clock->dropped == clock->shed + clock->filtered &&
	       !(clock->flags & TALLY_FLAG(INTERPOLATED));
}

/* An idle cgroup has only its memory, since most of a host's are idle. Returns its CPU time. */
static uint64_t add_counts(Services *services, struct cgroup *cgroup, double part, bool is_checked)
{
	struct service *service = service_at(services, cgroup->path->text);
	uint32_t label_set = TALLY_NO_LABEL_SET;
	uint64_t values[ACCOUNTS];
	bool is_active = service->sampled_ns;

	for (enum account account = 0; account < ACCOUNTS; account++) {
		values[account] = account_take(cgroup, account, part);
		is_active |= account != ACCOUNT_MEMORY && values[account];
	}
	for (enum account account = 0; account < ACCOUNTS; account++) {
		struct tally_count count = { .count = values[account] };

		if (services->events[account] < 0 || !account_is_known(cgroup, account))
			continue;

		Tally__Reading *reading =
			window_reading(services->window, services->events[account]);

		reading->instances++;
		reading->count += count.count;
		if (!is_active && !count.count)
			continue;
		if (label_set == TALLY_NO_LABEL_SET)
			label_set = label_set_of(services, cgroup);
		count.label_set = label_set;
		if (account == ACCOUNT_CPU && services->clock >= 0)
			count.sampled_ns = is_checked && !service->is_unsure ? service->sampled_ns
									     : count.count;
		window_add_count(services->window, services->events[account], &count);
	}
	service->sampled_ns = service->is_unsure = 0;
	return values[ACCOUNT_CPU];
}

static void complete_reading(Services *services, enum account account, int64_t duration_ns)
{
	const struct perf_row *clock =
		services->clock >= 0 ? &services->plan->rows[services->clock] : NULL;
	Tally__Reading *reading = window_reading(services->window, services->events[account]);

	reading->weight_unit =
		tally_bytes(account == ACCOUNT_MEMORY ? TALLY_UNIT_BYTES : TALLY_UNIT_NS);
	if (account == ACCOUNT_MEMORY)
		reading->aggregation = TALLY_AGGREGATION(LEVEL);
	if (!reading->instances) {
		reading->flags &= ~TALLY_FLAG(OPENED);
		reading->problem = tally_bytes("no mounted cgroup file system has this account");
		return;
	}
	reading->estimate = reading->count;
	reading->enabled_ns = reading->running_ns = duration_ns;
	reading->cgroups_merged = cgroup_tree_left_out(accounts_tree(services->accounts));
	if (account == ACCOUNT_CPU && clock)
		reading->period_max =
			MAX(window_reading(services->window, services->clock)->period_max,
			    clock->attr.sample_period);
}

/* What the one before it used at its end is in its parent's account, but in its own samples. */
static void doubt_replaced(Services *services, const struct cgroup *cgroup)
{
	const struct cgroup *parent = with_cpu_account(cgroup->parent);

	service_at(services, cgroup->path->text)->is_unsure = true;
	if (parent)
		service_at(services, parent->path->text)->is_unsure = true;
}

static uint32_t label_set_for_counters(void *services, const struct cgroup *cgroup)
{
	return label_set_of(services, cgroup);
}

/* Reads the accounts, and returns the part of all that is not yet taken that is this window's. */
static double read_accounts(Services *services, int64_t duration_ns, bool *is_timely)
{
	int64_t now_ns = tally_monotonic_ns();
	double whole_ns;

	*is_timely = !services->untaken_ns &&
		     ABS(now_ns - services->read_ns - duration_ns) < duration_ns / 2;
	if (!accounts_read(services->accounts)) {
		*is_timely = false;
		return 0;
	}
	services->untaken_ns += now_ns - services->read_ns;
	services->read_ns = now_ns;
	whole_ns = (double)services->untaken_ns;
	services->untaken_ns = whole_ns > MAX_WINDOWS_READ * (double)MAX(duration_ns, NS_PER_S)
				       ? services->untaken_ns - duration_ns
				       : 0;
	return services->untaken_ns ? (double)duration_ns / whole_ns : 1;
}

void services_end_window(Services *services, int64_t duration_ns)
{
	if (!services)
		return;

	bool is_timely;
	double part = read_accounts(services, duration_ns, &is_timely);
	bool is_checked = is_timely && samples_are_whole(services);
	const GPtrArray *all = cgroup_tree_all(accounts_tree(services->accounts));
	g_autofree uint64_t *cpu_ns = g_new(uint64_t, all->len + 1);

	services->lookups = 0;
	move_samples_to_accounts(services);
	for (unsigned i = 0; i < all->len; i++)
		if (((struct cgroup *)all->pdata[i])->is_replaced)
			doubt_replaced(services, all->pdata[i]);
	for (unsigned i = 0; i < all->len; i++)
		cpu_ns[i] = add_counts(services, all->pdata[i], part, is_checked);
	for (enum account account = 0; account < ACCOUNTS; account++)
		if (services->events[account] >= 0)
			complete_reading(services, account, duration_ns);
	if (!services->counters)
		return;
	service_counters_read(services->counters, services->window, label_set_for_counters,
			      services);
	service_counters_choose(services->counters, all, cpu_ns);
}
