#include "collector/fleet/lobby.h"

#include "collector/fleet/reports.h"

#define REFRESH_NS (500 * NS_PER_MS)
#define USUAL_WAIT "45"
#define MAX_WAIT_NS (120 * NS_PER_S)
/* Polls end up to this much early, so that those of a fleet drift apart. */
#define WAIT_JITTER 0.2

struct waiter {
	TallyRequest *request;
	GHashTable *labels;
	char *key; /* RUN AGENT HOST, with no spaces */
	int64_t until_ns;
	bool id_in_use;
};

struct Lobby {
	Store *store;
	GThread *thread;

	GMutex lock;
	GCond changed;
	GHashTable *waiters; /* by key */
	GHashTable *newest;  /* by the key without its run: the last of those waiters to come */
	GPtrArray *arrivals; /* the keys of those not yet looked at */
	int64_t refresh_ns;
	bool closing;

	/* The thread's own. */
	GPtrArray *plans;
	GError *problem; /* why there are none */
	char *digest;
};

static const char *host_key(const struct waiter *waiter)
{
	return waiter->key + PLAN_ID_DIGITS;
}

static void waiter_free(const Lobby *lobby, struct waiter *waiter)
{
	if (g_hash_table_lookup(lobby->newest, host_key(waiter)) == waiter)
		g_hash_table_remove(lobby->newest, host_key(waiter));
	g_hash_table_unref(waiter->labels);
	g_free(waiter->key);
	g_free(waiter);
}

/* Takes `known` and `captures`, and frees the waiter. */
static void answer(const Lobby *lobby, struct waiter *waiter, json_t *known, json_t *captures)
{
	tally_reply_json(waiter->request, 200,
			 json_pack("{so so so*}", "known", known, "captures", captures, "id_in_use",
				   waiter->id_in_use ? json_true() : NULL));
	waiter_free(lobby, waiter);
}

/* Names the plans for a host with `labels`, or all of them without. */
static char *digest_of(const GPtrArray *plans, GHashTable *labels)
{
	g_autoptr(GString) all = g_string_new(NULL);

	for (unsigned i = 0; i < plans->len; i++) {
		const Plan *plan = plans->pdata[i];

		if (!labels || plan_selects(plan, labels))
			g_string_append_printf(all, "%s%c", plan->id, plan->stopped_ns ? '-' : '+');
	}
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all->str, (gssize)all->len);
}

/* The time left, and not the deadline, so that the host's clock does not matter. */
static json_t *offer_of(const Plan *plan, int64_t remaining_ns)
{
	if (plan->stopped_ns)
		return json_pack("{ss sb}", "id", plan->id, "stop", true);
	return json_pack("{ss so ss* sI}", "id", plan->id, "request", tally_order_json(plan->order),
			 "match", plan->match, "remaining_ms",
			 (json_int_t)(remaining_ns / NS_PER_MS));
}

/* Returns whether it has answered, and then frees the waiter. */
static bool attend(const Lobby *lobby, struct waiter *waiter)
{
	bool due = tally_monotonic_ns() >= waiter->until_ns;
	const char *known = tally_request_parameter(waiter->request, "known");

	if (lobby->problem) {
		/* It goes on waiting while it can, and so hears at once when the store is back. */
		if (!due)
			return false;
		tally_reply_error(waiter->request, lobby->problem);
		waiter_free(lobby, waiter);
		return true;
	}

	g_autofree char *digest = digest_of(lobby->plans, waiter->labels);
	if (!due && g_strcmp0(digest, known) == 0)
		return false;

	json_t *offers = json_array();
	for (unsigned i = 0; i < lobby->plans->len; i++) {
		const Plan *plan = lobby->plans->pdata[i];
		int64_t remaining_ns = plan->deadline_ns - tally_unix_ns();

		if (remaining_ns > 0 && plan_selects(plan, waiter->labels))
			json_array_append_new(offers, offer_of(plan, remaining_ns));
	}
	answer(lobby, waiter, json_string(digest), offers);
	return true;
}

/* Returns whether the plans differ from the last reading. */
static bool read_plans(Lobby *lobby)
{
	g_autofree char *before = g_steal_pointer(&lobby->digest);

	g_clear_pointer(&lobby->plans, g_ptr_array_unref);
	g_clear_error(&lobby->problem);
	lobby->plans = plan_load_current(lobby->store, &lobby->problem);
	lobby->digest = lobby->plans ? digest_of(lobby->plans, NULL) : NULL;
	return g_strcmp0(before, lobby->digest) != 0;
}

static void attend_all(Lobby *lobby, bool news)
{
	int64_t now_ns = tally_monotonic_ns();
	GHashTableIter each;
	void *value = NULL;

	for (g_hash_table_iter_init(&each, lobby->waiters);
	     g_hash_table_iter_next(&each, NULL, &value);) {
		struct waiter *waiter = value;

		if ((news || now_ns >= waiter->until_ns) && attend(lobby, waiter))
			g_hash_table_iter_remove(&each);
	}
}

static void attend_arrivals(Lobby *lobby)
{
	for (unsigned i = 0; i < lobby->arrivals->len; i++) {
		const char *key = lobby->arrivals->pdata[i];
		struct waiter *waiter = g_hash_table_lookup(lobby->waiters, key);

		if (waiter && attend(lobby, waiter))
			g_hash_table_remove(lobby->waiters, key);
	}
	g_ptr_array_set_size(lobby->arrivals, 0);
}

static void *watch(void *context)
{
	Lobby *lobby = context;

	g_mutex_lock(&lobby->lock);
	while (!lobby->closing) {
		if (!g_hash_table_size(lobby->waiters)) {
			g_cond_wait(&lobby->changed, &lobby->lock);
		} else if (tally_monotonic_ns() >= lobby->refresh_ns) {
			lobby->refresh_ns = tally_monotonic_ns() + REFRESH_NS;
			g_mutex_unlock(&lobby->lock);

			bool news = read_plans(lobby);
			g_mutex_lock(&lobby->lock);
			attend_all(lobby, news);
			attend_arrivals(lobby);
		} else if (lobby->arrivals->len) {
			attend_arrivals(lobby);
		} else {
			g_cond_wait_until(&lobby->changed, &lobby->lock,
					  lobby->refresh_ns / NS_PER_US + 1);
		}
	}
	g_mutex_unlock(&lobby->lock);
	return NULL;
}

Lobby *lobby_open(Store *store)
{
	Lobby *lobby = g_new0(Lobby, 1);

	lobby->store = store;
	g_mutex_init(&lobby->lock);
	g_cond_init(&lobby->changed);
	lobby->waiters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	lobby->newest = g_hash_table_new(g_str_hash, g_str_equal);
	lobby->arrivals = g_ptr_array_new_with_free_func(g_free);
	lobby->thread = g_thread_new("tally-lobby", watch, lobby);
	return lobby;
}

/* With the set that it already knows. */
static void dismiss(void *key, void *value, void *lobby)
{
	struct waiter *waiter = value;
	json_t *known = tally_json_text(tally_request_parameter(waiter->request, "known"));

	answer(lobby, waiter, known, json_array());
}

void lobby_close(Lobby *lobby)
{
	g_mutex_lock(&lobby->lock);
	lobby->closing = true;
	g_cond_signal(&lobby->changed);
	g_mutex_unlock(&lobby->lock);
	g_thread_join(lobby->thread);

	g_hash_table_foreach(lobby->waiters, dismiss, lobby);
	g_hash_table_unref(lobby->newest);
	g_hash_table_unref(lobby->waiters);
	g_ptr_array_unref(lobby->arrivals);
	g_clear_pointer(&lobby->plans, g_ptr_array_unref);
	g_clear_error(&lobby->problem);
	g_free(lobby->digest);
	g_cond_clear(&lobby->changed);
	g_mutex_clear(&lobby->lock);
	g_free(lobby);
}

static GHashTable *labels_of(const TallyRequest *request, GError **error)
{
	g_autoptr(GHashTable) labels =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	const char *const *texts = tally_request_parameters(request, "label");
	const char *agent = tally_request_parameter(request, "agent");
	const char *host = tally_request_parameter(request, "host");

	if (!reports_is_id(agent) || !reports_is_id(tally_request_parameter(request, "run")) ||
	    !host || strlen(host) > TALLY_MAX_LABEL_BYTES ||
	    (texts && g_strv_length((char **)texts) > TALLY_MAX_LABELS)) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"a poll has an agent and a run in hex, a host, and at most %d labels",
			TALLY_MAX_LABELS);
		return NULL;
	}
	for (; texts && *texts; texts++) {
		size_t length = strcspn(*texts, "=");
		const char *value = *texts + length + ((*texts)[length] != '\0');
		g_autofree char *name = g_strndup(*texts, length);

		if (!tally_label_check(name, value, error))
			return NULL;
		g_hash_table_insert(labels, g_steal_pointer(&name), g_strdup(value));
	}
	g_hash_table_insert(labels, g_strdup("agent"), g_strdup(agent));
	g_hash_table_insert(labels, g_strdup("host"), g_strdup(host));
	return g_steal_pointer(&labels);
}

/* Called as another poll comes with the agent id and host name of `earlier`. */
static void flag_id_in_use(Lobby *lobby, struct waiter *earlier)
{
	earlier->id_in_use = true;
	/* Two agents that ignore the flag would only end each other's polls for ever. */
	if (tally_request_header(earlier->request, "tally-version")) {
		earlier->until_ns = 0;
		g_ptr_array_add(lobby->arrivals, g_strdup(earlier->key));
	}
}

bool lobby_admit(Lobby *lobby, TallyRequest *request, GError **error)
{
	g_autoptr(GHashTable) labels = labels_of(request, error);
	int64_t wait_ns = 0;

	if (!labels || !tally_parse_duration(tally_request_parameter(request, "wait") ?: USUAL_WAIT,
					     &wait_ns, error))
		return false;

	struct waiter *waiter = g_new0(struct waiter, 1);
	waiter->key = g_strconcat(tally_request_parameter(request, "run"),
				  tally_request_parameter(request, "agent"),
				  tally_request_parameter(request, "host"), NULL);
	waiter->request = request;
	waiter->labels = g_steal_pointer(&labels);
	waiter->until_ns =
		tally_monotonic_ns() + (int64_t)((double)MIN(wait_ns, MAX_WAIT_NS) *
						 g_random_double_range(1 - WAIT_JITTER, 1));
	tally_request_defer(request);

	g_mutex_lock(&lobby->lock);

	struct waiter *earlier = g_hash_table_lookup(lobby->newest, host_key(waiter));
	if (earlier)
		flag_id_in_use(lobby, earlier);

	/* An agent hangs up on its poll when it has something to report. */
	struct waiter *abandoned = g_hash_table_lookup(lobby->waiters, waiter->key);
	if (abandoned)
		dismiss(NULL, abandoned, lobby);
	g_ptr_array_add(lobby->arrivals, g_strdup(waiter->key));
	g_hash_table_insert(lobby->waiters, g_strdup(waiter->key), waiter);
	g_hash_table_replace(lobby->newest, (char *)host_key(waiter), waiter);
	g_cond_signal(&lobby->changed);
	g_mutex_unlock(&lobby->lock);
	return true;
}

void lobby_refresh(Lobby *lobby)
{
	g_mutex_lock(&lobby->lock);
	lobby->refresh_ns = 0;
	g_cond_signal(&lobby->changed);
	g_mutex_unlock(&lobby->lock);
}

static gboolean dismiss_if_gone(void *key, void *value, void *lobby)
{
	bool gone = tally_request_client_disconnected(((struct waiter *)value)->request);

	if (gone)
		dismiss(key, value, lobby);
	return gone;
}

/* An agent that has stopped, or changed its labels, leaves a poll that nobody listens to. */
static void lock_and_sweep(Lobby *lobby)
{
	g_mutex_lock(&lobby->lock);
	g_hash_table_foreach_remove(lobby->waiters, dismiss_if_gone, lobby);
}

void lobby_add_hosts(Lobby *lobby, const TallySelector *selector, GHashTable *hosts)
{
	GHashTableIter each;
	void *value = NULL;

	lock_and_sweep(lobby);
	for (g_hash_table_iter_init(&each, lobby->waiters);
	     g_hash_table_iter_next(&each, NULL, &value);) {
		GHashTable *labels = ((struct waiter *)value)->labels;

		if (tally_selector_accepts_source(selector, labels))
			plan_add_host(hosts, g_hash_table_lookup(labels, "agent"),
				      g_hash_table_lookup(labels, "host"));
	}
	g_mutex_unlock(&lobby->lock);
}

unsigned lobby_size(Lobby *lobby)
{
	lock_and_sweep(lobby);

	unsigned size = g_hash_table_size(lobby->waiters);
	g_mutex_unlock(&lobby->lock);
	return size;
}
