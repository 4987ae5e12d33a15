#include "collector/fleet/reports.h"

#include "collector/store/group_commit.h"
#include "tally/base/text.h"

#define FORMAT_VERSION 1
/* Keys are CAPTURE/AGENT-HOST/STEP, where HOST is a hash. The first release left out -HOST. */
#define KIND "capture-report"
#define HOST_DIGITS 16
#define MAX_REPORTS 64
#define MAX_TEXT_BYTES 2048
/* Past the deadline, for a host's last upload and its report. */
#define OVERDUE_NS (30 * NS_PER_S)

/* Done outranks failed: an agent that restarts after its capture cannot tell that it ended. */
enum step { STEP_PENDING, STEP_RUNNING, STEP_FAILED, STEP_DONE, STEPS };

static const char *const step_names[STEPS] = { "pending", "running", "failed", "done" };

struct Reports {
	Store *store;
	GroupCommit *group_commit; /* a fleet reports all at once */
	int failure_flag;	   /* atomic */
};

static enum step step_of(const char *name)
{
	enum step step = 0;

	while (step < STEPS && g_strcmp0(name, step_names[step]) != 0)
		step++;
	return step;
}

static bool commit(void *store, void *const *requests, size_t n_requests, GError **error)
{
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct store_document));

	for (size_t i = 0; i < n_requests; i++)
		g_array_append_vals(all, ((GArray *)requests[i])->data,
				    ((GArray *)requests[i])->len);
	return store_put_documents(store, (const void *)all->data, all->len, error);
}

Reports *reports_new(Store *store)
{
	Reports *reports = g_new0(Reports, 1);

	reports->store = store;
	reports->group_commit = group_commit_new(commit, store);
	return reports;
}

void reports_free(Reports *reports)
{
	group_commit_free(reports->group_commit);
	g_free(reports);
}

static void document_clear(void *data)
{
	struct store_document *document = data;

	g_free((char *)document->key);
	g_bytes_unref(document->body);
}

static GArray *documents_new(void)
{
	GArray *documents = g_array_new(false, false, sizeof(struct store_document));

	g_array_set_clear_func(documents, document_clear);
	return documents;
}

struct report {
	const char *capture, *agent, *host, *step, *reason, *event;
};

static void add_document(GArray *documents, const struct report *report, int64_t now_unix_ns)
{
	g_autoptr(json_t) body = json_pack("{si so ss* ss*}", "version", FORMAT_VERSION, "host",
					   tally_json_text(report->host), "reason", report->reason,
					   "event", report->event);
	char *text = json_dumps(body, JSON_COMPACT);
	/* As an agent's JSON spells the name. */
	g_autofree char *host = tally_text_utf8(report->host);
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, host, -1);
	struct store_document document = {
		.kind = KIND,
		.key = g_strdup_printf("%s/%s-%.*s/%s", report->capture, report->agent, HOST_DIGITS,
				       hash, report->step),
		.body = g_bytes_new_take(text, strlen(text)),
		/* No earlier than its plan. */
		.expires_unix_ns = now_unix_ns + TALLY_MAX_ORDER_NS + PLAN_GRACE_NS + PLAN_KEPT_NS,
	};

	g_array_append_val(documents, document);
}

bool reports_expect(Reports *reports, const Plan *plan, GHashTable *hosts, GError **error)
{
	g_autoptr(GArray) documents = documents_new();
	void *key = NULL;
	GHashTableIter each;

	for (g_hash_table_iter_init(&each, hosts); g_hash_table_iter_next(&each, &key, NULL);) {
		g_autofree char *agent = g_strndup(key, PLAN_ID_DIGITS);
		const char *host = (const char *)key + PLAN_ID_DIGITS;

		add_document(documents,
			     &(struct report){ plan->id, agent, host, step_names[STEP_PENDING] },
			     plan->created_ns);
	}
	return group_commit_join(reports->group_commit, documents, error);
}

bool reports_is_id(const char *text)
{
	return text && strlen(text) == PLAN_ID_DIGITS &&
	       strspn(text, "0123456789abcdef") == PLAN_ID_DIGITS;
}

static const char *text_of(const json_t *object, const char *field)
{
	const json_t *value = json_object_get(object, field);

	return json_string_length(value) <= MAX_TEXT_BYTES ? json_string_value(value) : NULL;
}

GArray *reports_parse(const json_t *body, int64_t now_unix_ns, GError **error)
{
	g_autoptr(GArray) documents = documents_new();
	const json_t *captures = json_object_get(body, "captures");
	struct report report = { .agent = text_of(body, "agent"), .host = text_of(body, "host") };
	bool valid = reports_is_id(report.agent) && report.host && json_is_array(captures) &&
		     json_array_size(captures) <= MAX_REPORTS;

	for (size_t i = 0; valid && i < json_array_size(captures); i++) {
		const json_t *capture = json_array_get(captures, i);

		report.capture = text_of(capture, "id");
		report.step = text_of(capture, "state");
		report.reason = text_of(capture, "reason");
		report.event = text_of(capture, "event");
		valid = report.capture && tally_capture_name_check(report.capture, NULL) &&
			step_of(report.step) != STEPS;
		if (valid)
			add_document(documents, &report, now_unix_ns);
	}
	if (valid)
		return g_steal_pointer(&documents);
	tally_error_set(
		error, TALLY_ERROR_INVALID,
		"a report has an agent, a host and at most %d captures, each with an id and "
		"a state",
		MAX_REPORTS);
	return NULL;
}

bool reports_take(Reports *reports, const json_t *body, GError **error)
{
	g_autoptr(GArray) documents = reports_parse(body, tally_unix_ns(), error);

	if (!documents || !group_commit_join(reports->group_commit, documents, error))
		return false;
	for (unsigned i = 0; i < documents->len; i++) {
		const char *key = g_array_index(documents, struct store_document, i).key;

		if (step_of(strrchr(key, '/') + 1) == STEP_FAILED)
			g_atomic_int_set(&reports->failure_flag, true);
	}
	return true;
}

bool reports_take_failure_flag(Reports *reports)
{
	return g_atomic_int_compare_and_exchange(&reports->failure_flag, true, false);
}

struct host_status {
	char agent[PLAN_ID_DIGITS + 1], host_hash[HOST_DIGITS + 1];
	enum step step;
	GBytes *body;
};

static void host_status_clear(void *data)
{
	g_bytes_unref(((struct host_status *)data)->body);
}

/* Keys come in order, so those of one host are together. */
static bool add_status(void *context, const struct store_document *document, GError **error)
{
	GArray *statuses = context;
	const char *agent = strchr(document->key, '/') + 1, *slash = strrchr(document->key, '/');
	struct host_status read = { .step = step_of(slash + 1) };

	if (read.step == STEPS || slash - agent < (ptrdiff_t)PLAN_ID_DIGITS)
		return true;
	memcpy(read.agent, agent, PLAN_ID_DIGITS);
	if (slash - agent == PLAN_ID_DIGITS + 1 + HOST_DIGITS)
		memcpy(read.host_hash, slash - HOST_DIGITS, HOST_DIGITS);

	unsigned count = statuses->len;
	const struct host_status *last =
		count ? &g_array_index(statuses, struct host_status, count - 1) : NULL;
	if (last && strcmp(last->agent, read.agent) == 0 &&
	    (!*read.host_hash || strcmp(last->host_hash, read.host_hash) == 0)) {
		if (last->step > read.step)
			return true;
		g_array_set_size(statuses, count - 1);
	}
	read.body = g_bytes_new(g_bytes_get_data(document->body, NULL),
				g_bytes_get_size(document->body));
	g_array_append_val(statuses, read);
	return true;
}

/* Of struct host_status: each host's furthest step. */
static GArray *read_statuses(const Reports *reports, const Plan *plan, GError **error)
{
	g_autoptr(GArray) statuses = g_array_new(false, false, sizeof(struct host_status));
	g_autofree char *prefix = g_strconcat(plan->id, "/", NULL);

	g_array_set_clear_func(statuses, host_status_clear);
	if (!store_documents(reports->store, KIND, prefix, add_status, statuses, error))
		return NULL;
	return g_steal_pointer(&statuses);
}

static bool stop_if_failed(const Reports *reports, Plan *plan, GError **error)
{
	g_autoptr(GArray) statuses = read_statuses(reports, plan, error);
	unsigned failed = 0;

	if (!statuses)
		return false;
	for (unsigned i = 0; i < statuses->len; i++)
		failed += g_array_index(statuses, struct host_status, i).step == STEP_FAILED;
	if (!failed || failed < statuses->len)
		return true;
	plan->stopped_ns = tally_unix_ns();
	plan->failed = true;
	return plan_save(plan, reports->store, error);
}

bool reports_stop_failed(Reports *reports, GPtrArray *plans, GError **error)
{
	for (unsigned i = 0; i < plans->len; i++) {
		Plan *plan = plans->pdata[i];

		if (!plan->stopped_ns && !stop_if_failed(reports, plan, error))
			return false;
	}
	return true;
}

/* Why a host that has not said so must have failed, or NULL. */
static const char *presumed_failure(const Plan *plan, enum step step, int64_t now_ns)
{
	if (step == STEP_PENDING && plan->stopped_ns)
		return "the capture was stopped before this host started it";
	if (step == STEP_PENDING && now_ns > plan->deadline_ns)
		return "the agent did not ask for the capture in time";
	if (step == STEP_RUNNING && now_ns > (plan->stopped_ns ?: plan->deadline_ns) + OVERDUE_NS)
		return "the agent started the capture, and its result has not come";
	return NULL;
}

static const char *overall_state(const Plan *plan, const json_int_t *counts, size_t hosts,
				 int64_t now_ns)
{
	if (plan->stopped_ns && !plan->failed)
		return "stopped";
	if (counts[STEP_PENDING] || counts[STEP_RUNNING] || (!hosts && now_ns <= plan->deadline_ns))
		return "running";
	return counts[STEP_DONE] ? "done" : "failed";
}

static json_t *body_of(const struct host_status *status)
{
	return json_loadb(g_bytes_get_data(status->body, NULL), g_bytes_get_size(status->body), 0,
			  NULL);
}

static json_t *host_json(const struct host_status *status, const char *presumed)
{
	g_autoptr(json_t) body = body_of(status);

	return json_pack("{ss ss? ss ss?}", "agent", status->agent, "host", text_of(body, "host"),
			 "state", step_names[presumed ? STEP_FAILED : status->step], "reason",
			 presumed ?: text_of(body, "reason"));
}

static json_t *result_json(const struct capture_result *result)
{
	if (!result)
		return json_null();
	return json_pack("{so so sb}", "from", tally_json_time(result->from_ns), "to",
			 tally_json_time(result->to_ns), "sampled",
			 g_hash_table_size(result->sampled_events) > 0);
}

static json_t *describe(const Plan *plan, const GArray *statuses,
			const struct capture_result *result, const char *base_url, bool with_hosts)
{
	g_autoptr(json_t) hosts = with_hosts ? json_array() : NULL;
	g_autoptr(json_t) finished = NULL;
	json_int_t counts[STEPS] = { 0 };
	int64_t now_ns = tally_unix_ns();

	for (unsigned i = 0; i < statuses->len; i++) {
		const struct host_status *status = &g_array_index(statuses, struct host_status, i);
		const char *presumed = presumed_failure(plan, status->step, now_ns);

		counts[presumed ? STEP_FAILED : status->step]++;
		if (!finished && status->step == STEP_DONE)
			finished = body_of(status);
		if (hosts)
			json_array_append_new(hosts, host_json(status, presumed));
	}

	json_t *capture = json_pack(
		"{ss ss ss so so so ss? s{sI sI sI sI}}", "id", plan->id, "name", plan->order->name,
		"state", overall_state(plan, counts, statuses->len, now_ns), "request",
		plan_request_json(plan), "created", tally_json_time(plan->created_ns), "deadline",
		tally_json_time(plan->deadline_ns), "note",
		statuses->len ? NULL : "no live host matches; GET /v1/hosts shows their labels",
		"counts", "pending", counts[STEP_PENDING], "running", counts[STEP_RUNNING], "done",
		counts[STEP_DONE], "failed", counts[STEP_FAILED]);
	json_object_set_new(capture, "stopped",
			    plan->stopped_ns ? tally_json_time(plan->stopped_ns) : json_null());
	json_object_set_new(capture, "data", result_json(result));
	tally_order_add_links(plan->order, base_url,
			      result_event(result, plan, text_of(finished, "event")),
			      plan->created_ns, plan->deadline_ns, TALLY_LINK_MARGIN_NS, capture);
	if (hosts)
		json_object_set(capture, "hosts", hosts);
	return capture;
}

json_t *reports_describe(Reports *reports, const Plan *plan, const struct capture_result *result,
			 const char *base_url, bool with_hosts, GError **error)
{
	g_autoptr(GArray) statuses = read_statuses(reports, plan, error);

	return statuses ? describe(plan, statuses, result, base_url, with_hosts) : NULL;
}
