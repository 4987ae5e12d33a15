#include "agent/control/status.h"

#include <math.h>

#include "agent/files/reader.h"
#include "agent/perf/probe.h"
#include "tally/base/version.h"
#include "tally/http/http.h"
#include "tally/http/metrics.h"

#define PREFIX "tally_agent"

static json_t *uplink_json(Uplink *uplink)
{
	if (!uplink)
		return json_null();

	struct uplink_status now = uplink_status(uplink);
	return json_pack("{so so so so sI sI sI sI sI}", "url", tally_json_text(uplink_url(uplink)),
			 "last_contact",
			 now.contact_unix_ns ? tally_json_time(now.contact_unix_ns) : json_null(),
			 "clock_skew_ns",
			 now.contact_unix_ns ? json_integer(now.skew_ns) : json_null(), "problem",
			 tally_json_text(now.problem[0] ? now.problem : NULL), "stored",
			 (json_int_t)now.stored, "duplicates", (json_int_t)now.duplicates,
			 "rejected", (json_int_t)now.refused, "failures", (json_int_t)now.failures,
			 "sent_bytes", (json_int_t)now.sent_bytes);
}

static json_t *spool_json(Uplink *uplink)
{
	if (!uplink)
		return json_null();

	struct spool_status now = uplink_status(uplink).spool;
	return json_pack("{sI sI sI sI sI sI sI sI sI sI}", "bytes", (json_int_t)now.bytes,
			 "limit_bytes", (json_int_t)now.max_bytes, "in_memory_bytes",
			 (json_int_t)now.held_bytes, "batches", (json_int_t)now.batches, "stubs",
			 (json_int_t)now.stubs, "set_aside", (json_int_t)now.set_aside, "stubbed",
			 (json_int_t)now.stubbed, "dropped", (json_int_t)now.dropped, "damaged",
			 (json_int_t)now.damaged, "write_failures", (json_int_t)now.write_failures);
}

static json_t *cost_json(const struct agent *agent, const struct budget *budget)
{
	struct usage now = usage_read();
	double capacity_ns = (double)(now.at_ns - agent->started.at_ns) * now.cpus;

	return json_pack(
		"{sI so sf sI sI sf}", "cpu_ns", (json_int_t)now.cpu_ns, "cpu_share",
		tally_json_real((double)(now.cpu_ns - agent->started.cpu_ns) / capacity_ns),
		"cpu_budget", budget->cpu_share, "rss_bytes", (json_int_t)now.rss_bytes,
		"memory_limit_bytes", (json_int_t)budget->memory_bytes, "sampling_share",
		1 - budget->shed);
}

/* Open to any local user, so it leaves out what each capture is aimed at. */
static json_t *captures_json(Roster *roster)
{
	g_autoptr(GPtrArray) jobs = roster_jobs(roster);
	json_t *captures = json_array();

	for (unsigned i = 0; i < jobs->len; i++) {
		if (job_origin(jobs->pdata[i]) != JOB_ALWAYS_ON)
			continue;

		g_autoptr(json_t) job = job_json(jobs->pdata[i], true);
		json_array_append_new(
			captures,
			json_pack("{sO sO sO sO?}", "name", json_object_get(job, "name"), "state",
				  json_object_get(job, "state"), "windows",
				  json_object_get(job, "windows"), "verdict",
				  json_object_get(json_object_get(job, "audit"), "verdict")));
	}
	return captures;
}

json_t *status_json(const struct agent *agent)
{
	g_autoptr(Identity) identity = roster_identity(agent->roster);
	struct roster_status roster = roster_status(agent->roster);
	json_t *labels = json_object();

	for (unsigned i = 0; i < identity->labels->len; i++) {
		const Tally__Label *label = identity->labels->pdata[i];

		json_object_set_new(labels, tally_str(label->name),
				    tally_json_text(tally_str(label->value)));
	}
	return json_pack(
		"{ss so ss ss so so so so s{sb sI sI sI} so si so so s{si sb} so so}", "version",
		TALLY_VERSION, "host", tally_json_text(identity->host), "agent", identity->agent,
		"run", identity->run, "boot_id", tally_json_text(identity->boot_id), "labels",
		labels, "started", tally_json_time(agent->started_unix_ns), "cost",
		cost_json(agent, &roster.budget), "limits", "remote_control",
		roster.limits.remote_control, "max_rate", (json_int_t)roster.limits.rate_hz,
		"max_duration_ns", (json_int_t)roster.limits.duration_ns, "max_captures",
		(json_int_t)roster.limits.captures, "captures", captures_json(agent->roster),
		"on_demand_captures", (int)roster.on_demand, "collector",
		uplink_json(agent->uplink), "spool", spool_json(agent->uplink), "config", "reloads",
		g_atomic_int_get(&agent->reloads), "last_reload_failed",
		g_atomic_int_get(&agent->reload_failed), "kubernetes", pod_watch_json(agent->pods),
		"system", probe_json());
}

/* Two values of an event that only its job knows, beside those of enum tally_figure. */
enum { FIGURE_ESTIMATE = TALLY_FIGURES, FIGURE_RUNNING_RATIO };

/* A family with one figure of each event, or with a range of them that a label tells apart. */
static const struct event_family {
	const char *name;
	int first, last;
	const char *label;
	double unit;
	const char *help;
} event_families[] = {
	{ PREFIX "_events_total", FIGURE_COUNT, FIGURE_COUNT, NULL, 1,
	  "Events counted, unscaled. Clocks count ns." },
	{ PREFIX "_events_scaled_total", FIGURE_ESTIMATE, FIGURE_ESTIMATE, NULL, 1,
	  "Events, scaled up for the time that they were not running." },
	{ PREFIX "_event_enabled_seconds_total", FIGURE_ENABLED_NS, FIGURE_ENABLED_NS, NULL, 1e9,
	  "Time that the event was enabled." },
	{ PREFIX "_event_running_seconds_total", FIGURE_RUNNING_NS, FIGURE_RUNNING_NS, NULL, 1e9,
	  "Time that the event was really counted." },
	{ PREFIX "_event_running_ratio", FIGURE_RUNNING_RATIO, FIGURE_RUNNING_RATIO, NULL, 1,
	  "Running over enabled time in the last window. Below 1, the event is multiplexed." },
	{ PREFIX "_samples_total", FIGURE_KEPT, FIGURE_DROPPED, "outcome", 1,
	  "Samples kept, lost and dropped." },
	{ PREFIX "_stacks_total", FIGURE_COMPLETE, FIGURE_MISSING, "state", 1,
	  "Samples kept, by how whole their stack is." },
	{ PREFIX "_ledger", FIGURE_LEDGER, TALLY_FIGURES - 1, "term", 1,
	  "Where the count has gone since the capture began, in the event's unit." },
};

/* NaN, which writes no line, for what is unknown. */
static double figure_of(const struct job_totals *totals, size_t index, int figure)
{
	const struct tally_event_result *event = &totals->audit->events[index];

	if (figure < TALLY_FIGURES)
		return event->figures[figure].known ? (double)event->figures[figure].value : NAN;
	if (index >= totals->scalings->len)
		return NAN;

	const struct job_scaling *scaling =
		&g_array_index(totals->scalings, struct job_scaling, index);

	if (figure == FIGURE_RUNNING_RATIO)
		return (double)scaling->running_ns / (double)scaling->enabled_ns;
	return event->figures[FIGURE_SCALED].known ? (double)scaling->estimate : NAN;
}

/* An event may be asked for twice, and a series must be unique. */
static bool is_repeat(const TallyAuditResult *audit, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (g_str_equal(audit->events[i].event, audit->events[index].event))
			return true;
	return false;
}

/* A level, such as memory in use, has no total to export. */
static void write_events(GString *out, const struct event_family *family,
			 const struct job_totals *totals)
{
	for (size_t i = 0; i < totals->audit->n_events; i++) {
		if (is_repeat(totals->audit, i) || totals->audit->events[i].is_level)
			continue;
		/* A family with no label ends the list of labels there. */
		for (int figure = family->first; figure <= family->last; figure++)
			tally_metric_value(out, family->name,
					   figure_of(totals, i, figure) / family->unit, "capture",
					   totals->id, "event", totals->audit->events[i].event,
					   family->label,
					   family->label ? tally_figure_name(figure) : NULL, NULL);
	}
}

static void write_family(GString *out, const struct event_family *family, const GArray *jobs)
{
	tally_metric_family(out, family->name,
			    g_str_has_suffix(family->name, "_total") ? "counter" : "gauge",
			    family->help);
	for (size_t i = 0; i < jobs->len; i++)
		write_events(out, family, &g_array_index(jobs, struct job_totals, i));
}

/* Only always-on captures, whose names are few. */
static void write_captures(GString *out, Roster *roster)
{
	g_autoptr(GPtrArray) jobs = roster_jobs(roster);
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct job_totals));

	g_array_set_clear_func(all, (GDestroyNotify)job_totals_clear);
	tally_metric_family(out, PREFIX "_capture_running", "gauge",
			    "Whether an always-on capture runs.");
	for (unsigned i = 0; i < jobs->len; i++) {
		Job *job = jobs->pdata[i];

		if (job_origin(job) != JOB_ALWAYS_ON)
			continue;
		tally_metric_value(out, PREFIX "_capture_running", job_state(job) == JOB_RUNNING,
				   "capture", job_id(job), NULL);

		struct job_totals totals = job_totals(job);

		g_array_append_val(all, totals);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(event_families); i++)
		write_family(out, &event_families[i], all);
}

static void write_uplink(GString *out, Uplink *uplink)
{
	struct uplink_status now = uplink_status(uplink);
	const struct {
		const char *name, *help;
		double value;
	} metrics[] = {
		{ PREFIX "_spool_bytes", "Size of the spool.", now.spool.bytes },
		{ PREFIX "_spool_limit_bytes", "Its limit.", now.spool.max_bytes },
		{ PREFIX "_spool_in_memory_bytes", "What waits in memory to be written.",
		  now.spool.held_bytes },
		{ PREFIX "_spool_batches", "Batches not yet acknowledged.", now.spool.batches },
		{ PREFIX "_spool_set_aside_batches", "Those that were refused, and are kept whole.",
		  now.spool.set_aside },
		{ PREFIX "_spool_stubbed_batches_total", "Batches that gave up their stacks.",
		  now.spool.stubbed },
		{ PREFIX "_spool_dropped_batches_total", "Batches discarded with their ledger.",
		  now.spool.dropped },
		{ PREFIX "_spool_damaged_total", "Stretches of the spool that could not be read.",
		  now.spool.damaged },
		{ PREFIX "_spool_write_failures_total", "Failed writes to the spool.",
		  now.spool.write_failures },
		{ PREFIX "_upload_failures_total", "Uploads that must be tried again.",
		  now.failures },
		{ PREFIX "_upload_bytes_total", "Bytes of uploads that got receipts.",
		  now.sent_bytes },
		{ PREFIX "_upload_last_contact_timestamp_seconds", "When receipts last came.",
		  now.contact_unix_ns ? (double)now.contact_unix_ns / NS_PER_S : NAN },
		{ PREFIX "_clock_skew_seconds", "This host's clock less the collector's.",
		  now.contact_unix_ns ? (double)now.skew_ns / NS_PER_S : NAN },
	};
	const char *receipts = PREFIX "_upload_batches_total";

	for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
		tally_metric(out, metrics[i].name, metrics[i].help, metrics[i].value);
	tally_metric_family(out, receipts, "counter", "Batches, by the collector's receipt.");
	tally_metric_value(out, receipts, now.stored, "outcome", "stored", NULL);
	tally_metric_value(out, receipts, now.duplicates, "outcome", "duplicate", NULL);
	tally_metric_value(out, receipts, now.refused, "outcome", "rejected", NULL);
}

void status_metrics(const struct agent *agent, GString *out)
{
	struct roster_status roster = roster_status(agent->roster);
	struct usage usage = usage_read();
	struct reader_totals readers = reader_totals();

	tally_metric_family(out, PREFIX "_build_info", "gauge", "The agent's version.");
	tally_metric_value(out, PREFIX "_build_info", 1, "version", TALLY_VERSION, NULL);
	tally_metric(out, PREFIX "_cpu_seconds_total", "The agent's own CPU time.",
		     (double)usage.cpu_ns / NS_PER_S);
	tally_metric(out, PREFIX "_resident_memory_bytes", "The agent's resident memory.",
		     usage.rss_bytes);
	tally_metric(out, PREFIX "_sampling_share_ratio",
		     "The share of samples that its budgets let it keep.", 1 - roster.budget.shed);
	tally_metric(out, PREFIX "_on_demand_captures", "Captures running on request.",
		     roster.on_demand);
	tally_metric(out, PREFIX "_config_last_reload_successful",
		     "Whether the config was good when it was last read.",
		     !g_atomic_int_get(&agent->reload_failed));
	tally_metric(
		out, PREFIX "_abandoned_reads_total",
		"Reads of programs' files that were given up, or not tried, because one hangs.",
		readers.abandoned);
	tally_metric(out, PREFIX "_stuck_readers", "Abandoned reads that have not returned yet.",
		     readers.stuck);
	write_captures(out, agent->roster);
	if (agent->uplink)
		write_uplink(out, agent->uplink);
	pod_watch_metrics(agent->pods, out);
	tally_server_metrics(agent->server, out, PREFIX);
}
