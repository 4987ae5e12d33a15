#include "agent/control/triggers.h"

#include <math.h>

#include "agent/capture/host.h"
#include "agent/capture/scope.h"
#include "tally/base/log.h"

/* A spike that starts in mid-interval shows in the next, and its capture starts within a second. */
#define CHECK_NS (400 * NS_PER_MS)
/* After a refusal, and while a cgroup does not exist. */
#define RETRY_NS (2 * NS_PER_S)

struct watch {
	TallyOrder *order;
	struct condition condition;
	int64_t cooldown_ns;
	AccountMeter *meter; /* of a cgroup, once that has been found */
	int64_t rest_until_ns;
	struct tally_log_limit problems;

	/* The latest reading of a total. */
	int64_t read_ns; /* 0 if there is none */
	uint64_t total_ns, whole_ns;
};

struct Triggers {
	Roster *roster;
	GArray *watches;
	int64_t due_ns;
};

static void watch_clear(void *data)
{
	struct watch *watch = data;

	tally_order_free(watch->order);
	g_clear_pointer(&watch->meter, account_meter_free);
}

static GArray *new_watches(void)
{
	GArray *watches = g_array_new(false, false, sizeof(struct watch));

	g_array_set_clear_func(watches, watch_clear);
	return watches;
}

Triggers *triggers_new(Roster *roster)
{
	return g_memdup2(&(Triggers){ roster, new_watches() }, sizeof(Triggers));
}

void triggers_free(Triggers *triggers)
{
	if (triggers)
		g_array_unref(triggers->watches);
	g_free(triggers);
}

void triggers_configure(Triggers *triggers, const Settings *settings)
{
	g_autoptr(GArray) old = g_steal_pointer(&triggers->watches);

	triggers->watches = new_watches();
	for (unsigned i = 0; i < settings->triggers->len; i++) {
		const struct trigger *trigger = settings->triggers->pdata[i];
		struct watch watch = { tally_order_copy(trigger->order), trigger->condition,
				       trigger->cooldown_ns };

		for (unsigned j = 0; j < old->len; j++)
			if (g_str_equal(g_array_index(old, struct watch, j).order->name,
					watch.order->name))
				watch.rest_until_ns =
					g_array_index(old, struct watch, j).rest_until_ns;
		g_array_append_val(triggers->watches, watch);
	}
}

/* How much `total_ns` has gained for each nanosecond of `whole_ns`. NaN at a first reading. */
static double rate_of(struct watch *watch, uint64_t total_ns, uint64_t whole_ns, int64_t now_ns)
{
	bool follows = watch->read_ns && total_ns >= watch->total_ns && whole_ns > watch->whole_ns;
	double rate = follows ? (double)(total_ns - watch->total_ns) /
					(double)(whole_ns - watch->whole_ns)
			      : NAN;

	watch->read_ns = now_ns;
	watch->total_ns = total_ns;
	watch->whole_ns = whole_ns;
	return rate;
}

/* Time that a hypervisor stole was wanted, so it counts as busy. */
static double measure_host(struct watch *watch, int64_t now_ns)
{
	struct host_totals host = host_cpu_times();
	uint64_t busy_ns = host.busy_ns + host.steal_ns;

	return rate_of(watch, busy_ns, busy_ns + host.idle_ns, now_ns);
}

static void rest_after(struct watch *watch, const char *problem, int64_t now_ns)
{
	tally_warn_limited(&watch->problems, "capture %s cannot be triggered for now: %s",
			   watch->order->name, problem);
	watch->rest_until_ns = now_ns + RETRY_NS;
}

static double measure_cgroup(struct watch *watch, int64_t now_ns)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Scope) scope =
		watch->meter ? NULL
			     : scope_open(&(struct target){ TARGET_CGROUP,
							    .cgroup = watch->order->cgroup },
					  &error);
	uint64_t value;

	if (scope)
		watch->meter = account_meter_new(scope->cgroup_path, watch->condition.account);
	if (!watch->meter || !account_meter_read(watch->meter, &value)) {
		rest_after(watch,
			   error ? error->message : "its cgroup has gone, or lacks that account",
			   now_ns);
		return NAN;
	}
	return watch->condition.account == ACCOUNT_MEMORY ? (double)value
							  : rate_of(watch, value, now_ns, now_ns);
}

static void check(Triggers *triggers, struct watch *watch, int64_t now_ns)
{
	if (now_ns < watch->rest_until_ns) {
		watch->read_ns = 0;
		return;
	}

	double value = (watch->condition.of_cgroup ? measure_cgroup : measure_host)(watch, now_ns);

	if (!condition_holds(&watch->condition, value))
		return;

	g_autofree char *cause = condition_describe(&watch->condition, value);
	g_autoptr(GError) error = NULL;
	g_autoptr(Job) job = roster_admit_triggered(triggers->roster, watch->order, cause, &error);

	if (job)
		watch->rest_until_ns = now_ns + job_order(job)->duration_ns + watch->cooldown_ns;
	else
		rest_after(watch, error->message, now_ns);
}

int64_t triggers_check(Triggers *triggers)
{
	int64_t now_ns = tally_monotonic_ns();

	if (!triggers->watches->len)
		return INT64_MAX;
	if (now_ns < triggers->due_ns)
		return triggers->due_ns;
	for (unsigned i = 0; i < triggers->watches->len; i++)
		check(triggers, &g_array_index(triggers->watches, struct watch, i), now_ns);
	return triggers->due_ns = now_ns + CHECK_NS;
}
