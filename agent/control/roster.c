#include "agent/control/roster.h"

#include "agent/control/rate.h"
#include <malloc.h>

#include "agent/perf/event.h"
#include "tally/base/log.h"

/* Primes, so that sampling does not fall into step with periodic work. */
#define ALWAYS_ON_HZ 19
#define ON_DEMAND_HZ 99
#define MAX_ENDED_JOBS 32
/* How long a limit that sampling less does not restore may be passed before a capture is ended. */
#define PATIENCE_TICKS 3
/* At the usual max-rate, taking this many times as many samples costs a fifth of the host's CPU. */
#define FLOOD_FACTOR 50
#define RETRY_NS (10 * NS_PER_S)
/* A capture right at the limit must not be thinned for its jitter. */
#define RATE_TOLERANCE 1.1

struct entry {
	Job *job;
	unsigned sampled_events; /* 0 where no rate is enforced */
	unsigned ticks_in_flood;
};

struct Roster {
	Uplink *uplink;
	int ended_fd;

	GMutex lock; /* held while a job starts, so that the limits cannot be raced */
	GArray *entries;
	Identity *identity;
	json_t *always_on; /* all that would make those captures start again */
	GPtrArray *triggered_names;
	int64_t flush_ns, retry_ns;
	bool runtimes;
	struct limits limits;
	struct budget budget;
	unsigned ticks_over_memory;
	struct tally_log_limit thinning, restarts;
	bool closed;
};

static struct entry *entry_at(const Roster *roster, unsigned index)
{
	return &g_array_index(roster->entries, struct entry, index);
}

static void entry_clear(void *data)
{
	job_unref(((struct entry *)data)->job);
}

Roster *roster_new(Uplink *uplink, int ended_fd)
{
	Roster *roster = g_new0(Roster, 1);

	roster->uplink = uplink;
	roster->ended_fd = ended_fd;
	g_mutex_init(&roster->lock);
	roster->entries = g_array_new(false, false, sizeof(struct entry));
	g_array_set_clear_func(roster->entries, entry_clear);
	roster->triggered_names = g_ptr_array_new_with_free_func(g_free);
	return roster;
}

/* Whether someone asked for it over HTTP, and not in the config file. */
static bool is_remote(enum job_origin origin)
{
	return origin != JOB_ALWAYS_ON && origin != JOB_TRIGGERED;
}

static void stop_on_demand(Roster *roster, bool triggered_too, const char *reason)
{
	for (unsigned i = 0; i < roster->entries->len; i++) {
		Job *job = entry_at(roster, i)->job;

		if (is_remote(job_origin(job)) ||
		    (triggered_too && job_origin(job) == JOB_TRIGGERED))
			job_stop(job, reason);
	}
}

static void remove_always_on(Roster *roster)
{
	for (unsigned i = roster->entries->len; i-- > 0;) {
		if (job_origin(entry_at(roster, i)->job) != JOB_ALWAYS_ON)
			continue;
		job_stop(entry_at(roster, i)->job, NULL);
		g_array_remove_index(roster->entries, i);
	}
}

void roster_close(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

	roster->closed = true;
	stop_on_demand(roster, true, "the agent was stopped during the capture");
	remove_always_on(roster);
}

void roster_free(Roster *roster)
{
	if (!roster)
		return;
	roster_close(roster);
	g_array_unref(roster->entries);
	g_ptr_array_unref(roster->triggered_names);
	identity_unref(roster->identity);
	json_decref(roster->always_on);
	g_mutex_clear(&roster->lock);
	g_free(roster);
}

static Job *make_job(const Roster *roster, enum job_origin origin, const char *id,
		     const TallyOrder *order, const char *cause)
{
	bool always_on = origin == JOB_ALWAYS_ON;
	/* Windows are numbered within a name and a run, and a name may be asked for again. */
	g_autoptr(Identity) identity =
		always_on ? identity_ref(roster->identity) : identity_new_run(roster->identity);

	if (cause)
		identity_set_label(identity, TALLY_TRIGGER_LABEL, cause);
	return job_new(&(struct job_setup){
		.id = id,
		.origin = origin,
		.order = order,
		.identity = identity,
		.uplink = roster->uplink,
		.flush_ns = roster->flush_ns,
		.rate_hz = always_on ? ALWAYS_ON_HZ : MIN(ON_DEMAND_HZ, roster->limits.rate_hz),
		.share = 1 - roster->budget.shed,
		.runtimes = roster->runtimes,
		.ended_fd = roster->ended_fd,
	});
}

static void log_start(Job *job)
{
	g_autoptr(json_t) shown = job_json(job, false);
	g_autofree char *request = json_dumps(json_object_get(shown, "request"), JSON_COMPACT);
	const json_t *notes = json_object_get(shown, "notes");

	g_message("started capture %s: %s", job_id(job), request);
	for (size_t i = 0; i < json_array_size(notes); i++)
		g_message("%s: %s", job_id(job), json_string_value(json_array_get(notes, i)));
}

static json_t *describe_always_on(const Settings *settings, const Identity *identity)
{
	json_t *all = json_pack("[Iso]", (json_int_t)settings->flush_ns, identity->agent,
				tally_json_text(identity->host));

	for (char **label = identity->label_texts; *label; label++)
		json_array_append_new(all, tally_json_text(*label));
	for (unsigned i = 0; i < settings->captures->len; i++)
		json_array_append_new(all, tally_order_json(settings->captures->pdata[i]));
	return all;
}

static bool start_always_on(Roster *roster, const GPtrArray *orders, GError **error)
{
	bool has_default = true;

	for (unsigned i = 0; i < orders->len; i++) {
		const TallyOrder *order = orders->pdata[i];
		struct entry entry = { make_job(roster, JOB_ALWAYS_ON, order->name, order, NULL) };
		g_autoptr(GError) problem = NULL;

		g_array_append_val(roster->entries, entry);
		if (job_start(entry.job, &problem)) {
			log_start(entry.job);
		} else if (strcmp(order->name, TALLY_DEFAULT_CAPTURE) == 0) {
			g_propagate_error(error, g_steal_pointer(&problem));
			has_default = false;
		} else {
			g_warning("capture %s will be tried again: %s", order->name,
				  problem->message);
		}
	}
	roster->retry_ns = tally_monotonic_ns() + RETRY_NS;
	return has_default;
}

static bool is_always_on(const Roster *roster, const char *name)
{
	for (unsigned i = 0; i < roster->entries->len; i++)
		if (job_origin(entry_at(roster, i)->job) == JOB_ALWAYS_ON &&
		    strcmp(job_id(entry_at(roster, i)->job), name) == 0)
			return true;
	return strcmp(name, TALLY_DEFAULT_CAPTURE) == 0;
}

static void stop_namesakes(Roster *roster)
{
	for (unsigned i = 0; i < roster->entries->len; i++) {
		Job *job = entry_at(roster, i)->job;

		if (job_origin(job) != JOB_ALWAYS_ON && is_always_on(roster, job_order(job)->name))
			job_stop(job, "an always-on capture has taken its name");
	}
}

bool roster_configure(Roster *roster, const Settings *settings, Identity *identity, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
	g_autoptr(json_t) always_on = describe_always_on(settings, identity);

	roster->limits = settings->limits;
	roster->budget.cpu_share = settings->cpu_budget_percent / 100;
	roster->budget.memory_bytes = settings->memory_bytes;
	g_ptr_array_set_size(roster->triggered_names, 0);
	for (unsigned i = 0; i < settings->triggers->len; i++)
		g_ptr_array_add(roster->triggered_names,
				g_strdup(((struct trigger *)settings->triggers->pdata[i])->name));
	if (!roster->limits.remote_control)
		stop_on_demand(roster, false, "remote control was turned off on this host");
	if (json_equal(always_on, roster->always_on))
		return true;

	/* The old ones end first: an overlap would count the same work twice. */
	remove_always_on(roster);
	json_decref(roster->always_on);
	roster->always_on = g_steal_pointer(&always_on);
	identity_unref(roster->identity);
	roster->identity = identity_ref(identity);
	roster->flush_ns = settings->flush_ns;
	roster->runtimes = g_str_equal(settings->runtimes, "auto");

	bool has_default = start_always_on(roster, settings->captures, error);
	stop_namesakes(roster);
	return has_default;
}

static unsigned count_on_demand(const Roster *roster)
{
	unsigned count = 0;

	for (unsigned i = 0; i < roster->entries->len; i++) {
		Job *job = entry_at(roster, i)->job;

		count += job_origin(job) != JOB_ALWAYS_ON && job_state(job) == JOB_RUNNING;
	}
	return count;
}

static bool check_remote(const Roster *roster, const TallyOrder *order, GError **error)
{
	if (!roster->limits.remote_control)
		return tally_fail(error, TALLY_ERROR_DENIED, "remote control is off on this host");
	/* Before its name is looked up, which would tell whoever asked about this host's files. */
	for (const char *const *list = tally_order_events(order); *list; list++)
		if (strstr(*list, "uprobe"))
			return tally_fail(
				error, TALLY_ERROR_DENIED,
				"a uprobe changes a program's code, so it cannot be ordered "
				"from afar\n  use `tally-agent record` on that host, or a "
				"capture in its config file");
	if (is_always_on(roster, order->name))
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"'%s' names an always-on capture, whose totals this one would add to",
			order->name);
	if (g_ptr_array_find_with_equal_func(roster->triggered_names, order->name, g_str_equal,
					     NULL))
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"'%s' names a triggered capture, whose totals this one would add to",
			order->name);
	return true;
}

static bool check_room(const Roster *roster, const TallyOrder *order, GError **error)
{
	const struct limits *limits = &roster->limits;

	if (roster->closed)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "the agent is stopping");
	if (order->duration_ns > limits->duration_ns)
		return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
				  "%s is past this host's max-duration of %s",
				  tally_duration_text(order->duration_ns).text,
				  tally_duration_text(limits->duration_ns).text);
	for (unsigned i = 0; i < roster->entries->len; i++) {
		Job *job = entry_at(roster, i)->job;

		if (job_state(job) == JOB_RUNNING && strcmp(job_order(job)->name, order->name) == 0)
			return tally_fail(error, TALLY_ERROR_CONFLICT,
					  "a capture named '%s' is running", order->name);
	}
	if (count_on_demand(roster) >= limits->captures)
		return tally_fail(error, TALLY_ERROR_OVERLOADED,
				  "this host already runs its max-captures of %s",
				  tally_digits(limits->captures).text);
	if (roster->budget.over_memory)
		return tally_fail(error, TALLY_ERROR_OVERLOADED,
				  "the agent is past its memory-limit");
	return true;
}

static Job *admit(Roster *roster, enum job_origin origin, const char *id, const TallyOrder *order,
		  const char *cause, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
	g_autoptr(TallyOrder) whole = tally_order_copy(order);
	g_autofree char *made =
		id ? NULL : tally_order_make_id(cause ? "trigger" : "local", tally_unix_ns());
	struct entry entry = { 0 };

	id = id ?: made;
	whole->name = whole->name ?: g_strdup(id);
	if (!whole->duration_ns)
		whole->duration_ns = MIN(TALLY_DEFAULT_ORDER_NS, roster->limits.duration_ns);
	if ((is_remote(origin) && !check_remote(roster, whole, error)) ||
	    !check_room(roster, whole, error) ||
	    !rate_check(whole, roster->limits.rate_hz, &entry.sampled_events, error))
		return NULL;

	g_autoptr(Job) job = make_job(roster, origin, id, whole, cause);
	if (!job_start(job, error))
		return NULL;
	log_start(job);
	entry.job = job_ref(job);
	g_array_append_val(roster->entries, entry);
	return g_steal_pointer(&job);
}

Job *roster_admit(Roster *roster, enum job_origin origin, const char *id, const TallyOrder *order,
		  GError **error)
{
	return admit(roster, origin, id, order, NULL, error);
}

Job *roster_admit_triggered(Roster *roster, const TallyOrder *order, const char *cause,
			    GError **error)
{
	Job *job = admit(roster, JOB_TRIGGERED, NULL, order, cause, error);

	if (job)
		g_message("capture %s was set off by %s", job_id(job), cause);
	return job;
}

GPtrArray *roster_jobs(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
	GPtrArray *jobs = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref);

	for (unsigned i = 0; i < roster->entries->len; i++)
		g_ptr_array_add(jobs, job_ref(entry_at(roster, i)->job));
	return jobs;
}

Job *roster_find(Roster *roster, const char *id, GError **error)
{
	g_autoptr(GPtrArray) jobs = roster_jobs(roster);

	for (unsigned i = 0; i < jobs->len; i++)
		if (strcmp(job_id(jobs->pdata[i]), id) == 0)
			return job_ref(jobs->pdata[i]);
	tally_error_set(error, TALLY_ERROR_NOT_FOUND,
			"there is no capture '%.100s'\n  GET /v1/captures lists them", id);
	return NULL;
}

Identity *roster_identity(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

	return identity_ref(roster->identity);
}

void roster_reap(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
	unsigned ended = 0;

	for (unsigned i = roster->entries->len; i-- > 0;) {
		Job *job = entry_at(roster, i)->job;

		if (job_state(job) == JOB_RUNNING)
			continue;
		job_stop(job, NULL);
		if (job_origin(job) != JOB_ALWAYS_ON && ++ended > MAX_ENDED_JOBS)
			g_array_remove_index(roster->entries, i);
	}
	malloc_trim(0);
}

static void retry_always_on(Roster *roster)
{
	roster->retry_ns = tally_monotonic_ns() + RETRY_NS;
	for (unsigned i = 0; i < roster->entries->len; i++) {
		struct entry *entry = entry_at(roster, i);

		if (job_origin(entry->job) != JOB_ALWAYS_ON || job_state(entry->job) != JOB_FAILED)
			continue;

		g_autoptr(Job) failed = entry->job;
		entry->job =
			make_job(roster, JOB_ALWAYS_ON, job_id(failed), job_order(failed), NULL);
		if (job_start(entry->job, NULL))
			tally_warn_limited(&roster->restarts,
					   "capture %s had failed, and runs again", job_id(failed));
	}
}

/* Sampling less frees no ring, queue or cache of a capture. Ending it does. */
static void free_memory(Roster *roster)
{
	if (++roster->ticks_over_memory > PATIENCE_TICKS) {
		for (unsigned i = roster->entries->len; i-- > 0;) {
			Job *job = entry_at(roster, i)->job;

			if (job_origin(job) != JOB_ALWAYS_ON && job_state(job) == JOB_RUNNING) {
				job_stop(job, "the agent stayed past its memory-limit");
				break;
			}
		}
	}
	malloc_trim(0);
}

/*
 * A dropped sample has still cost its task the kernel's work. Only ending the capture saves that.
 */
static void hold_to_rate(struct entry *entry, double share, double most_per_s)
{
	if (job_throttle(entry->job, share, most_per_s * entry->sampled_events) < FLOOD_FACTOR)
		entry->ticks_in_flood = 0;
	else if (++entry->ticks_in_flood > PATIENCE_TICKS)
		job_stop(entry->job, "its samples kept coming far past this host's max-rate\n"
				     "  give it a longer period");
}

void roster_tick(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);
	struct usage usage = usage_read();

	for (unsigned i = 0; i < roster->entries->len; i++)
		usage.samples += job_fresh_samples(entry_at(roster, i)->job);

	double last_shed = roster->budget.shed;
	double share = budget_update(&roster->budget, usage);
	double most_per_s = RATE_TOLERANCE * (double)roster->limits.rate_hz * usage.cpus;

	if (share < 1 && roster->budget.shed >= last_shed)
		tally_warn_limited(
			&roster->thinning,
			"past its %s, the agent keeps fewer samples, and scales their weights up",
			roster->budget.over_memory ? "memory-limit" : "cpu-budget");
	else if (share == 1 && tally_log_limit_reset(&roster->thinning))
		g_message("the agent keeps every sample again");
	if (roster->budget.over_memory)
		free_memory(roster);
	else
		roster->ticks_over_memory = 0;
	for (unsigned i = 0; i < roster->entries->len; i++) {
		struct entry *entry = entry_at(roster, i);

		if (job_origin(entry->job) == JOB_ALWAYS_ON)
			job_follow_cgroup(entry->job);
		hold_to_rate(entry, share, most_per_s);
	}
	if (usage.at_ns >= roster->retry_ns)
		retry_always_on(roster);
}

struct roster_status roster_status(Roster *roster)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&roster->lock);

	return (struct roster_status){ roster->limits, roster->budget, count_on_demand(roster) };
}
