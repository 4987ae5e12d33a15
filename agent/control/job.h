/*
 * A job: one order at work on this host, and what came of it. It stamps each window, hands it to
 * the uplink, and keeps a running audit. Counted references; any thread.
 */
#pragma once

#include "agent/uplink/identity.h"
#include "agent/uplink/uplink.h"
#include "tally/profile/profile.h"
#include "tally/wire/order.h"

typedef struct Job Job;

enum job_origin {
	JOB_ALWAYS_ON,
	JOB_FLEET,
	JOB_LOCAL,
	JOB_ONE_SHOT, /* its result goes to the caller, and not to the collector */
	JOB_TRIGGERED,
};

enum job_state { JOB_RUNNING, JOB_DONE, JOB_STOPPED, JOB_FAILED };

struct job_setup {
	const char *id;
	enum job_origin origin;
	const TallyOrder *order; /* with a name */
	Identity *identity;
	Uplink *uplink; /* or NULL */
	int64_t flush_ns;
	uint64_t rate_hz; /* where the order has no period or frequency */
	double share;
	bool runtimes;
	int ended_fd; /* an eventfd, written when its last window is out */
};

Job *job_new(const struct job_setup *setup);
Job *job_ref(Job *job);
/* The last reference stops it. */
void job_unref(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_unref)

/* Once. A job that fails here is JOB_FAILED, and keeps the reason. */
bool job_start(Job *job, GError **error);
/*
 * Ends it, if it still runs, after its last window, and releases its descriptors and rings. It is
 * then JOB_STOPPED, or JOB_FAILED if there is a `reason`.
 */
void job_stop(Job *job, const char *reason);
/*
 * For a job with no duration. A service that restarts gets a new cgroup of the same name, and
 * events on the old one would count nothing for ever. This moves the job over.
 */
void job_follow_cgroup(Job *job);
/*
 * Keeps `share` of its samples, and fewer if more than `most_per_s` came; 0 for no such limit.
 * Returns how many times that limit the kernel has taken since the last call.
 */
double job_throttle(Job *job, double share, double most_per_s);
/* The samples that have reached it since then, whether it kept them or not. */
uint64_t job_fresh_samples(Job *job);

const char *job_id(const Job *job);
const TallyOrder *job_order(const Job *job);
enum job_origin job_origin(const Job *job);
enum job_state job_state(Job *job);

/* As /v1/captures shows it. */
json_t *job_json(Job *job, bool with_audit);

struct job_scaling {
	u128 estimate; /* the sum of each window's, which never goes down as a whole run's may */
	uint64_t enabled_ns, running_ns; /* of the last window */
};

/* What it has measured so far. */
struct job_totals {
	const char *id; /* the job's own */
	TallyAuditResult *audit;
	GArray *scalings; /* struct job_scaling, one for each of the audit's events */
};

struct job_totals job_totals(Job *job);
void job_totals_clear(struct job_totals *totals);

/* Whether it has ended, after waiting up to `patience_ns` for that. */
bool job_wait(Job *job, int64_t patience_ns);
/* The profile of a one-shot job that has ended. Once. */
GBytes *job_render(Job *job, const struct tally_format *format, enum tally_value value,
		   GError **error);
