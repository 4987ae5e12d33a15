#include "agent/control/job.h"

#include <sys/eventfd.h>
#include <sys/stat.h>

#include "agent/capture/capture.h"
#include "agent/capture/scope.h"
#include "tally/audit/audit.h"
#include "tally/base/list.h"
#include "tally/profile/batches.h"

#define MAX_PROFILE_BYTES (32 * MIB)
/* Uploads are spread over half a window, so that a fleet's do not all come at its end. */
#define MAX_SPREAD_NS (10 * NS_PER_S)

struct Job {
	char *id;
	TallyOrder *order;
	struct job_setup setup;
	GPtrArray *include; /* of TallySelector, NULL-terminated */

	GMutex control; /* over the next five, and never taken by the sink */
	Capture *capture;
	ino_t cgroup_inode;
	double share;
	struct capture_progress progress; /* at the last throttling */
	int64_t progress_ns;

	GMutex lock; /* the rest */
	GCond ended;
	enum job_state state, end_state;
	bool handing_over; /* to a second capture: the first one's end is not the job's */
	char *reason, *event;
	GStrv notes;
	int64_t started_unix_ns, ended_unix_ns;
	uint64_t windows;
	TallyAudit *audit;
	GArray *scalings;      /* one for each reading */
	TallyProfile *profile; /* of a one-shot job; NULL once it has outgrown its limit */
};

Job *job_new(const struct job_setup *setup)
{
	Job *job = g_atomic_rc_box_new0(Job);

	job->setup = *setup;
	job->setup.id = job->id = g_strdup(setup->id);
	job->setup.order = job->order = tally_order_copy(setup->order);
	identity_ref(setup->identity);
	job->include = tally_list_new((GDestroyNotify)tally_selector_free);
	g_mutex_init(&job->control);
	g_mutex_init(&job->lock);
	g_cond_init(&job->ended);
	job->share = 1;
	job->end_state = JOB_DONE;
	job->started_unix_ns = tally_unix_ns();
	job->audit = tally_audit_new();
	job->scalings = g_array_new(false, true, sizeof(struct job_scaling));
	job->profile = setup->origin == JOB_ONE_SHOT ? tally_profile_new() : NULL;
	if (job->profile && setup->order->located)
		tally_profile_set_located(job->profile);
	return job;
}

Job *job_ref(Job *job)
{
	return g_atomic_rc_box_acquire(job);
}

static void job_clear(void *data)
{
	Job *job = data;

	job_stop(job, NULL);
	g_free(job->id);
	tally_order_free(job->order);
	identity_unref(job->setup.identity);
	g_ptr_array_unref(job->include);
	g_mutex_clear(&job->control);
	g_mutex_clear(&job->lock);
	g_cond_clear(&job->ended);
	g_free(job->reason);
	g_free(job->event);
	g_strfreev(job->notes);
	tally_audit_free(job->audit);
	g_array_unref(job->scalings);
	g_clear_pointer(&job->profile, tally_profile_free);
}

void job_unref(Job *job)
{
	if (job)
		g_atomic_rc_box_release_full(job, job_clear);
}

static void add_to_profile(Job *job, const Tally__Batch *message)
{
	g_autoptr(GBytes) packed = tally_batch_pack(message);
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, NULL);

	if (batch && job->event)
		tally_profile_add_batch(job->profile, batch, job->event);
	if (!batch || tally_profile_bytes(job->profile) > MAX_PROFILE_BYTES)
		g_clear_pointer(&job->profile, tally_profile_free);
}

static void add_to_totals(Job *job, const Tally__Batch *batch)
{
	tally_audit_add_batch(job->audit, batch);
	if (!job->event && batch->n_readings)
		job->event = g_strdup(tally_str(batch->readings[0]->event));
	g_array_set_size(job->scalings, batch->n_readings);
	for (size_t i = 0; i < batch->n_readings; i++) {
		struct job_scaling *scaling = &g_array_index(job->scalings, struct job_scaling, i);

		scaling->estimate += batch->readings[i]->estimate;
		scaling->enabled_ns = batch->readings[i]->enabled_ns;
		scaling->running_ns = batch->readings[i]->running_ns;
	}
}

static void take_window(void *context, Tally__Batch *batch)
{
	Job *job = context;
	const struct job_setup *setup = &job->setup;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);

	batch->window = ++job->windows;
	batch->last = batch->last && !job->handing_over;
	identity_stamp(setup->identity, job->order->name, batch);
	if (setup->uplink && setup->origin != JOB_ONE_SHOT)
		uplink_put(setup->uplink, batch,
			   batch->last ? 0 : MIN(setup->flush_ns / 2, MAX_SPREAD_NS));
	add_to_totals(job, batch);
	if (job->profile)
		add_to_profile(job, batch);
	if (batch->last) {
		job->state = job->end_state;
		job->ended_unix_ns = tally_unix_ns();
		g_cond_broadcast(&job->ended);
		eventfd_write(setup->ended_fd, 1);
	}
}

static struct target target_of(const TallyOrder *order)
{
	enum target_kind kind = order->pid	? TARGET_PROCESS
				: order->cpus	? TARGET_CPUS
				: order->cgroup ? TARGET_CGROUP
						: TARGET_HOST;

	return (struct target){ kind, (pid_t)order->pid, order->cpus, order->cgroup };
}

static enum call_graph call_graph_of(const TallyOrder *order)
{
	if (g_strcmp0(order->call_graph, "none") == 0)
		return CALL_GRAPH_NONE;
	return g_strcmp0(order->call_graph, "fp") == 0 ? CALL_GRAPH_FP : CALL_GRAPH_AUTO;
}

static bool parse_include(Job *job, GError **error)
{
	for (char **text = job->order->include; text && *text; text++) {
		/*
		 * A fleet's order may hold the selector that chose this host, and was checked
		 * before.
		 */
		if (job->setup.origin != JOB_FLEET &&
		    !labeller_check_include(*text, job->setup.origin == JOB_ALWAYS_ON, error))
			return false;

		TallySelector *selector = tally_selector_parse(*text, error);

		if (!selector)
			return false;
		tally_list_add(job->include, selector);
	}
	return true;
}

/* Of the cgroup that has the order's path now; 0 if there is none. */
static ino_t cgroup_inode(const TallyOrder *order)
{
	const struct target target = target_of(order);
	g_autoptr(Scope) scope = order->cgroup ? scope_open(&target, NULL) : NULL;
	struct stat status;

	return scope && fstat(scope_place(scope, 0, 0).pid, &status) == 0 ? status.st_ino : 0;
}

static Capture *open_capture(Job *job, GError **error)
{
	const TallyOrder *order = job->order;
	g_autoptr(GStrvBuilder) counted = g_strv_builder_new();

	if (!tally_order_samples(order))
		tally_strv_add_all(counted, (const char *const *)tally_order_events(order));
	tally_strv_add_all(counted, (const char *const *)order->counters);

	g_auto(GStrv) counted_lists = g_strv_builder_end(counted);
	const struct capture_spec spec = {
		.sampled = tally_order_samples(order) ? tally_order_events(order) : NULL,
		.counted = counted_lists[0] ? (const char *const *)counted_lists : NULL,
		.service_counters = order->service_counters,
		.target = target_of(order),
		.period = order->period,
		.frequency_hz = order->frequency,
		.rate_hz = job->setup.rate_hz,
		.call_graph = call_graph_of(order),
		.runtimes = job->setup.runtimes,
		.labels = { .always_on = job->setup.origin == JOB_ALWAYS_ON,
			    .source_labels = job->setup.identity->label_texts,
			    .include = (const TallySelector *const *)job->include->pdata },
		.window_ns = job->setup.flush_ns,
		.aligned = job->setup.origin == JOB_ALWAYS_ON,
		.duration_ns = order->duration_ns,
	};
	return capture_start(&spec, take_window, job, error);
}

bool job_start(Job *job, GError **error)
{
	g_autoptr(GError) problem = NULL;
	ino_t inode = cgroup_inode(job->order);
	Capture *capture = parse_include(job, &problem) ? open_capture(job, &problem) : NULL;

	g_mutex_lock(&job->lock);
	if (capture) {
		job->notes = g_strdupv((GStrv)capture_notes(capture));
	} else {
		job->state = JOB_FAILED;
		job->reason = g_strdup(problem->message);
		job->ended_unix_ns = tally_unix_ns();
	}
	g_mutex_unlock(&job->lock);
	if (!capture) {
		g_propagate_error(error, g_steal_pointer(&problem));
		return false;
	}
	g_mutex_lock(&job->control);
	job->capture = capture;
	job->cgroup_inode = inode;
	g_mutex_unlock(&job->control);
	job_throttle(job, job->setup.share, 0);
	return true;
}

void job_stop(Job *job, const char *reason)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) control = g_mutex_locker_new(&job->control);

	if (!job->capture)
		return;
	g_mutex_lock(&job->lock);
	if (job->state == JOB_RUNNING) {
		job->end_state = reason ? JOB_FAILED : JOB_STOPPED;
		job->reason = g_strdup(reason);
	}
	g_mutex_unlock(&job->lock);
	capture_stop(job->capture);
	g_clear_pointer(&job->capture, capture_free);
}

static void set_handing_over(Job *job, bool handing_over)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);

	job->handing_over = handing_over;
}

void job_follow_cgroup(Job *job)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) control = g_mutex_locker_new(&job->control);
	ino_t inode = job->capture ? cgroup_inode(job->order) : 0;
	Capture *successor = inode && inode != job->cgroup_inode ? open_capture(job, NULL) : NULL;

	if (!successor)
		return;
	set_handing_over(job, true);
	capture_stop(job->capture);
	capture_free(job->capture);
	set_handing_over(job, false);
	job->capture = successor;
	job->cgroup_inode = inode;
	job->share = 1;
	job->progress = (struct capture_progress){ 0 };
}

uint64_t job_fresh_samples(Job *job)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) control = g_mutex_locker_new(&job->control);

	if (!job->capture)
		return 0;

	struct capture_progress now = capture_progress(job->capture);

	return now.kept + now.dropped + now.waits -
	       (job->progress.kept + job->progress.dropped + job->progress.waits);
}

double job_throttle(Job *job, double share, double most_per_s)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) control = g_mutex_locker_new(&job->control);

	if (!job->capture)
		return 0;

	struct capture_progress now = capture_progress(job->capture), last = job->progress;
	int64_t now_ns = tally_monotonic_ns();
	/* At least a second's worth, so that a burst at the start is not taken for a rate. */
	double allowed = most_per_s * (double)MAX(now_ns - job->progress_ns, NS_PER_S) / NS_PER_S;
	double offered = (double)(now.kept + now.dropped) - (double)(last.kept + last.dropped);
	double lost = (double)now.lost - (double)last.lost;

	if (most_per_s > 0 && offered > allowed)
		share = MIN(share, allowed / offered);
	job->progress = now;
	job->progress_ns = now_ns;
	if (share != job->share)
		capture_set_share(job->capture, share);
	job->share = share;
	return most_per_s > 0 ? (offered + lost) / allowed : 0;
}

const char *job_id(const Job *job)
{
	return job->id;
}

const TallyOrder *job_order(const Job *job)
{
	return job->order;
}

enum job_origin job_origin(const Job *job)
{
	return job->setup.origin;
}

enum job_state job_state(Job *job)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);

	return job->state;
}

json_t *job_json(Job *job, bool with_audit)
{
	static const char *const origins[] = { "config", "fleet", "local", "profile", "trigger" };
	static const char *const states[] = { "running", "done", "stopped", "failed" };
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
	const struct job_setup *setup = &job->setup;
	bool sent = setup->uplink && setup->origin != JOB_ONE_SHOT;
	json_t *notes = json_array();

	for (char **note = job->notes; note && *note; note++)
		json_array_append_new(notes, tally_json_text(*note));

	json_t *object = json_pack(
		"{ss ss ss ss so so so so sI so}", "id", job->id, "name", job->order->name,
		"origin", origins[setup->origin], "state", states[job->state], "reason",
		tally_json_text(job->reason), "request", tally_order_json(job->order), "started",
		tally_json_time(job->started_unix_ns), "ended",
		job->ended_unix_ns ? tally_json_time(job->ended_unix_ns) : json_null(), "windows",
		(json_int_t)job->windows, "notes", notes);
	if (setup->origin == JOB_TRIGGERED)
		json_object_set_new(
			object, "trigger",
			tally_json_text(identity_label(setup->identity, TALLY_TRIGGER_LABEL)));

	int64_t end_ns = job->order->duration_ns ? job->started_unix_ns + job->order->duration_ns
						 : tally_unix_ns();
	tally_order_add_links(job->order, sent ? uplink_url(setup->uplink) : NULL, job->event,
			      job->started_unix_ns, end_ns,
			      setup->origin == JOB_TRIGGERED ? TALLY_TRIGGER_MARGIN_NS
							     : TALLY_LINK_MARGIN_NS,
			      object);
	if (with_audit) {
		g_autoptr(TallyAuditResult) audit =
			job->windows ? tally_audit_evaluate(job->audit) : NULL;

		json_object_set_new(object, "audit",
				    audit ? tally_audit_write_json(audit) : json_null());
	}
	return object;
}

struct job_totals job_totals(Job *job)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);

	return (struct job_totals){ job->id, tally_audit_evaluate(job->audit),
				    g_array_copy(job->scalings) };
}

void job_totals_clear(struct job_totals *totals)
{
	tally_audit_result_free(totals->audit);
	g_array_unref(totals->scalings);
}

bool job_wait(Job *job, int64_t patience_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);

	if (job->state == JOB_RUNNING)
		g_cond_wait_until(&job->ended, &job->lock,
				  (tally_monotonic_ns() + patience_ns) / NS_PER_US);
	return job->state != JOB_RUNNING;
}

GBytes *job_render(Job *job, const struct tally_format *format, enum tally_value value,
		   GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&job->lock);
	g_autoptr(TallyProfile) profile = g_steal_pointer(&job->profile);

	if (job->state == JOB_FAILED) {
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "%s", job->reason);
		return NULL;
	}
	if (!profile) {
		tally_error_set(error, TALLY_ERROR_MEMORY_LIMIT,
				"the profile outgrew the %zu MiB that the agent gives one\n"
				"  ask for fewer seconds, or send it to the collector with POST "
				"/v1/captures",
				MAX_PROFILE_BYTES / MIB);
		return NULL;
	}

	g_autoptr(TallyAuditResult) audit = tally_audit_evaluate(job->audit);
	g_autoptr(GString) note = g_string_new(NULL);

	tally_profile_note_missing_lines(note, profile);

	const struct tally_render render = {
		.note = note->str,
		.event = job->event,
		.value = value,
		.unit = audit->n_events ? audit->events[0].weight_unit : NULL,
		.audit = audit,
		.from_ns = job->started_unix_ns,
		.to_ns = job->ended_unix_ns,
		.duration_ns = job->ended_unix_ns - job->started_unix_ns,
	};
	return tally_profile_render(profile, format, &render);
}
