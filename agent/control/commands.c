#include "agent/control/commands.h"

#include "agent/control/started.h"
#include "agent/labels/labeller.h"
#include "agent/labels/table.h"
#include "agent/uplink/backoff.h"
#include "tally/base/log.h"
#include "tally/base/selector.h"
#include "tally/base/thread.h"

/* Under the minute after which load balancers commonly cut an idle request. */
#define POLL_WAIT_S 45
#define POLL_PATIENCE_NS ((POLL_WAIT_S + 10) * NS_PER_S)
#define REPORT_PATIENCE_NS (10 * NS_PER_S)
#define LAST_REPORT_PATIENCE_NS (2 * NS_PER_S)
#define FIRST_RETRY_NS (250 * NS_PER_MS)
/* Brisk for as long as a collector may take to restart, so that captures start on time after. */
#define BRISK_RETRY_NS (1500 * NS_PER_MS)
#define BRISK_RETRIES 60
#define LONGEST_RETRY_NS (15 * NS_PER_S)
/* Between polls that bring nothing, whatever the collector does. */
#define SHORTEST_POLL_NS (500 * NS_PER_MS)
/* A capture is reported as done once its result is stored, which normally takes less than this. */
#define DRAIN_NS NS_PER_S
#define RESULT_POLL_WAIT_S 2
#define MAX_FOLLOWED 64
#define MAX_ID_BYTES 64
#define MAX_REASON_CHARACTERS 500
/* How long past its deadline the collector is still owed a report. */
#define OWED_NS (3600 * NS_PER_S)
/*
 * One "id_in_use" can come from a poll of this agent's own that was held up on its way, so several
 * are needed. The id is kept for a moment longer, in which the other machine gets as many.
 */
#define MIN_ID_CLASHES 3
#define ID_CLASH_GRACE_NS (3 * NS_PER_S)
#define LONGEST_ID_CLASH_NS (600 * NS_PER_S)

struct followed {
	char *id;
	Identity *identity; /* under which it started, and is reported */
	Job *job;	    /* NULL if it was refused */
	char *refusal;	    /* and why */
	const char *reported;
	uint64_t first_batch, last_batch; /* the uplink's marks at its start, and once it is done */
	int64_t deadline_ns;
};

struct Commands {
	Client *client;
	Roster *roster;
	Uplink *uplink;
	char *state_dir;
	TallyThread *thread;
	_Atomic int64_t renew_id_ns; /* monotonic; 0 while no clone is known */

	/* The thread's own. */
	GPtrArray *followed;
	char *known;	   /* names the set that the collector last gave */
	bool result_waits; /* a capture is done, but not all of it has been delivered */
	unsigned id_clashes;
	int64_t first_id_clash_ns;
};

static void followed_free(void *data)
{
	struct followed *followed = data;

	g_free(followed->id);
	identity_unref(followed->identity);
	job_unref(followed->job);
	g_free(followed->refusal);
	g_free(followed);
}

static struct followed *find_followed(const Commands *commands, const char *id)
{
	for (unsigned i = 0; i < commands->followed->len; i++)
		if (strcmp(((struct followed *)commands->followed->pdata[i])->id, id) == 0)
			return commands->followed->pdata[i];
	return NULL;
}

static Job *start_once(Commands *commands, const char *id, const TallyOrder *order, GError **error)
{
	if (!started_add(commands->state_dir, id, error))
		return NULL;

	Job *job = roster_admit(commands->roster, JOB_FLEET, id, order, error);

	if (!job)
		started_remove(commands->state_dir, id);
	return job;
}

/* The labels of a fleet capture's samples. One of the agent's own takes its namesake's place. */
static const char **sample_label_names(const Identity *identity)
{
	const char **names = g_new0(const char *, label_table_size() + 2), **next = names;

	*next++ = TALLY_CPU_LABEL;
	for (unsigned row = 0; row < label_table_size(); row++) {
		g_autofree char *prefix = g_strconcat(label_table[row].name, "=", NULL);
		char **own = identity->label_texts;

		while (*own && !g_str_has_prefix(*own, prefix))
			own++;
		if (!*own)
			*next++ = label_table[row].name;
	}
	return names;
}

/* The selector that chose this host may be about processes too. Its other terms are ignored. */
static bool add_sample_terms(TallyOrder *order, const char *match, const Identity *identity,
			     GError **error)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(match, error);
	g_autofree const char **names = sample_label_names(identity);

	if (!selector)
		return false;
	for (char **text = order->include; text && *text; text++)
		if (!labeller_check_include(*text, false, error))
			return false;
	if (!tally_selector_narrows_samples(selector, names))
		return true;
	if (order->include || !tally_order_samples(order))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"match filters this host's samples, which cannot go with include or "
			"with counting");
	order->include = g_strdupv((char *[]){ (char *)match, NULL });
	return true;
}

static void begin(Commands *commands, const char *id, const json_t *offer)
{
	json_int_t remaining_ms = json_integer_value(json_object_get(offer, "remaining_ms"));
	int64_t remaining_ns = CLAMP(remaining_ms, 1, TALLY_MAX_ORDER_NS / NS_PER_MS) * NS_PER_MS;
	struct followed *followed = g_new0(struct followed, 1);
	g_autoptr(GError) error = NULL;
	g_autoptr(TallyOrder) order =
		tally_order_from_json(json_object_get(offer, "request"), &error);

	followed->id = g_strdup(id);
	followed->identity = roster_identity(commands->roster);
	followed->first_batch = uplink_mark(commands->uplink);
	followed->deadline_ns = tally_monotonic_ns() + remaining_ns;
	g_ptr_array_add(commands->followed, followed);
	if (order) {
		order->duration_ns = MIN(order->duration_ns ?: remaining_ns, remaining_ns);
		if (add_sample_terms(order, json_string_value(json_object_get(offer, "match")),
				     followed->identity, &error))
			followed->job = start_once(commands, id, order, &error);
	}
	if (!followed->job) {
		g_message("refused fleet capture %s: %s", id, error->message);
		followed->refusal = g_strdup(error->message);
	}
}

/* The id becomes a file's name. */
static bool is_id(const char *id)
{
	return id && g_ascii_isalnum(id[0]) && strlen(id) <= MAX_ID_BYTES &&
	       tally_capture_name_check(id, NULL);
}

/*
 * A capture that is absent from the set is left alone, since behind a load balancer the next
 * collector may not have seen it yet. It ends by itself.
 */
static void follow(Commands *commands, const json_t *offers)
{
	for (size_t i = 0; i < json_array_size(offers); i++) {
		const json_t *offer = json_array_get(offers, i);
		const char *id = json_string_value(json_object_get(offer, "id"));
		bool stop = json_is_true(json_object_get(offer, "stop"));

		if (!is_id(id))
			continue;

		struct followed *followed = find_followed(commands, id);
		if (!followed && !stop && commands->followed->len < MAX_FOLLOWED)
			begin(commands, id, offer);
		if (!followed || !stop)
			continue;
		if (followed->job)
			job_stop(followed->job, NULL);
		followed->deadline_ns = MIN(followed->deadline_ns, tally_monotonic_ns());
	}
}

static const char *state_of(const struct followed *followed)
{
	enum job_state state = followed->job ? job_state(followed->job) : JOB_FAILED;

	return state == JOB_RUNNING ? "running" : state == JOB_FAILED ? "failed" : "done";
}

static json_t *report_of(const struct followed *followed, const char *state)
{
	g_autoptr(json_t) job = followed->job ? job_json(followed->job, false) : NULL;
	g_autoptr(json_t) refusal = tally_json_text(followed->refusal);
	const char *reason = json_string_value(job ? json_object_get(job, "reason") : refusal);
	g_autofree char *cut = NULL;

	if (reason)
		cut = g_utf8_substring(reason, 0,
				       MIN(g_utf8_strlen(reason, -1), MAX_REASON_CHARACTERS));
	return json_pack("{ss ss ss? sO?}", "id", followed->id, "state", state, "reason", cut,
			 "event", json_object_get(job, "event"));
}

static bool send_report(Commands *commands, const struct followed *followed, const char *state,
			int64_t patience_ns, struct client_refusal *refusal, GError **error)
{
	const Identity *identity = followed->identity;
	g_autoptr(json_t) all =
		json_pack("{ss so s[o]}", "agent", identity->agent, "host",
			  tally_json_text(identity->host), "captures", report_of(followed, state));
	GString *text = g_string_new(NULL);

	tally_json_dump(text, all, false);

	g_autoptr(GBytes) body = g_string_free_to_bytes(text);
	const struct client_request request = {
		.path = "/v1/commands",
		.content_type = "application/json",
		.body = body,
		.patience_ns = patience_ns,
	};
	g_autoptr(json_t) reply = client_send_json(commands->client, &request, refusal, error);
	return reply != NULL;
}

/* After a short wait. For a capture that is done. */
static bool is_delivered(Commands *commands, struct followed *followed)
{
	followed->last_batch = followed->last_batch ?: uplink_mark(commands->uplink);
	return uplink_drain(commands->uplink, followed->first_batch, followed->last_batch,
			    DRAIN_NS);
}

/* The last report, as the agent stops, does not wait for results to be delivered. */
static bool report(Commands *commands, bool is_last, struct client_refusal *refusal, GError **error)
{
	int64_t patience_ns = is_last ? LAST_REPORT_PATIENCE_NS : REPORT_PATIENCE_NS;

	commands->result_waits = false;
	for (unsigned i = 0; i < commands->followed->len; i++) {
		struct followed *followed = commands->followed->pdata[i];
		const char *state = state_of(followed);

		if (g_strcmp0(state, followed->reported) == 0)
			continue;
		if (!is_last && strcmp(state, "done") == 0 && !is_delivered(commands, followed)) {
			state = "running";
			commands->result_waits = true;
		}
		if (g_strcmp0(state, followed->reported) != 0 &&
		    !send_report(commands, followed, state, patience_ns, refusal, error))
			return false;
		followed->reported = state;
	}
	return true;
}

static void forget_old(Commands *commands)
{
	for (unsigned i = commands->followed->len; i-- > 0;) {
		const struct followed *followed = commands->followed->pdata[i];
		const char *state = state_of(followed);
		bool owed = g_strcmp0(state, followed->reported) != 0;

		if (strcmp(state, "running") != 0 &&
		    tally_monotonic_ns() > followed->deadline_ns + (owed ? OWED_NS : 0))
			g_ptr_array_remove_index(commands->followed, i);
	}
}

static void add_parameter(GString *path, const char *name, const char *value)
{
	g_string_append_printf(path, "&%s=", name);
	g_string_append_uri_escaped(path, value, NULL, false);
}

static void note_id_clash(Commands *commands)
{
	int64_t now_ns = tally_monotonic_ns();

	if (!commands->id_clashes || now_ns - commands->first_id_clash_ns > LONGEST_ID_CLASH_NS) {
		commands->id_clashes = 0;
		commands->first_id_clash_ns = now_ns;
	}
	if (!commands->renew_id_ns && ++commands->id_clashes >= MIN_ID_CLASHES) {
		commands->id_clashes = 0;
		commands->renew_id_ns = now_ns + ID_CLASH_GRACE_NS;
	}
}

/* Sets `news` if the set differs from the last one. */
static bool poll_once(Commands *commands, bool *news, struct client_refusal *refusal,
		      GError **error)
{
	g_autoptr(Identity) identity = roster_identity(commands->roster);
	g_autoptr(GString) path = g_string_new(NULL);

	g_string_printf(path, "/v1/commands?wait=%d",
			commands->result_waits ? RESULT_POLL_WAIT_S : POLL_WAIT_S);
	add_parameter(path, "agent", identity->agent);
	add_parameter(path, "run", identity->run);
	add_parameter(path, "host", identity->host);
	for (char **label = identity->label_texts; *label; label++)
		add_parameter(path, "label", *label);
	if (commands->known)
		add_parameter(path, "known", commands->known);

	g_autofree const char **names = sample_label_names(identity);
	g_autofree char *sample_labels = g_strjoinv(",", (char **)names);
	const struct client_request request = { path->str, .patience_ns = POLL_PATIENCE_NS,
						.sample_labels = sample_labels };
	g_autoptr(json_t) reply = client_send_json(commands->client, &request, refusal, error);
	if (!reply)
		return false;

	if (json_is_true(json_object_get(reply, "id_in_use")))
		note_id_clash(commands);

	const char *known = json_string_value(json_object_get(reply, "known"));
	*news = g_strcmp0(known, commands->known) != 0;
	g_free(commands->known);
	commands->known = g_strndup(known, MAX_ID_BYTES);
	forget_old(commands);
	follow(commands, json_object_get(reply, "captures"));
	return true;
}

static int64_t retry_wait(struct backoff *backoff, const struct client_refusal *refusal)
{
	/* A collector that stops says 503 to every waiting poll, and may be back at once. */
	bool dismissed = refusal->status == 503 && !backoff->failures;

	backoff->longest_ns = backoff->failures < BRISK_RETRIES ? BRISK_RETRY_NS : LONGEST_RETRY_NS;
	return backoff_next(backoff, dismissed ? 0 : refusal->retry_after_ns);
}

static void keep_polling(TallyThread *thread, void *context)
{
	Commands *commands = context;
	struct backoff backoff = { FIRST_RETRY_NS };
	struct tally_log_limit failures = { 0 };
	int64_t next_ns = 0;

	while (tally_thread_sleep_until(thread, next_ns)) {
		int64_t start_ns = tally_monotonic_ns();
		struct client_refusal refusal = { 0 };
		g_autoptr(GError) error = NULL;
		bool news = false;

		/* A collector that cannot take reports, as on a full disk, can still say stop. */
		bool reported = report(commands, false, &refusal, &error);
		if (!reported)
			g_clear_pointer(&commands->known, g_free);
		if (reported || refusal.status)
			poll_once(commands, &news, reported ? &refusal : NULL,
				  reported ? &error : NULL);

		if (!error) {
			/* The collector is back, and someone waits for that result. */
			if (backoff.failures && commands->result_waits)
				uplink_hurry(commands->uplink);
			backoff.failures = 0;
			tally_log_limit_reset(&failures);
			next_ns = start_ns + SHORTEST_POLL_NS / (news ? 10 : 1);
		} else if (error->code != TALLY_ERROR_EXPIRED) {
			tally_warn_limited(&failures,
					   "fleet captures cannot reach this host for now: %s",
					   error->message);
			next_ns = tally_monotonic_ns() + retry_wait(&backoff, &refusal);
		}
	}
}

Commands *commands_start(const struct client_options *collector, const char *state_dir,
			 Roster *roster, Uplink *uplink, GError **error)
{
	Client *client = client_new(collector, error);

	if (!client)
		return NULL;

	Commands *commands = g_new0(Commands, 1);
	commands->client = client;
	commands->roster = roster;
	commands->uplink = uplink;
	commands->state_dir = g_strdup(state_dir);
	started_open(state_dir);
	commands->followed = g_ptr_array_new_with_free_func(followed_free);
	commands->thread = tally_thread_start("tally-commands", keep_polling, commands);
	return commands;
}

void commands_wake(Commands *commands)
{
	client_interrupt(commands->client);
}

bool commands_found_clone(Commands *commands)
{
	if (!commands->renew_id_ns || tally_monotonic_ns() < commands->renew_id_ns)
		return false;
	commands->renew_id_ns = 0;
	return true;
}

void commands_stop(Commands *commands)
{
	if (!commands)
		return;
	tally_thread_ask_to_stop(commands->thread);
	client_interrupt(commands->client);
	tally_thread_join(commands->thread);

	/* The interruption may not have met a request, and then it fails the first of these. */
	g_autoptr(GError) error = NULL;
	if (!report(commands, true, NULL, &error) && error->code == TALLY_ERROR_EXPIRED)
		report(commands, true, NULL, NULL);

	g_ptr_array_unref(commands->followed);
	client_free(commands->client);
	g_free(commands->state_dir);
	g_free(commands->known);
	g_free(commands);
}
