#include "collector/fleet/polls.h"

#include "collector/fleet/poll_host.h"

#define REFRESH_NS (500 * NS_PER_MS)
#define USUAL_WAIT "45"
#define MAX_WAIT_NS (120 * NS_PER_S)
/* Polls end up to this much early, so that those of a fleet drift apart. */
#define WAIT_JITTER 0.2

struct waiter {
	TallyRequest *request;
	struct plan_host host;
	char *key; /* RUN AGENT HOST, with no spaces */
	int64_t until_ns;
	bool id_in_use;
};

struct Polls {
	Store *store;
	Reports *reports;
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

static void waiter_free(const Polls *polls, struct waiter *waiter)
{
	if (g_hash_table_lookup(polls->newest, host_key(waiter)) == waiter)
		g_hash_table_remove(polls->newest, host_key(waiter));
	poll_host_clear(&waiter->host);
	g_free(waiter->key);
	g_free(waiter);
}

/* Takes `known` and `captures`, and frees the waiter. */
static void answer(const Polls *polls, struct waiter *waiter, json_t *known, json_t *captures)
{
	tally_reply_json(waiter->request, 200,
			 json_pack("{so so so*}", "known", known, "captures", captures, "id_in_use",
				   waiter->id_in_use ? json_true() : NULL));
	waiter_free(polls, waiter);
}

/* Names the plans for a host, or all of them if it is NULL. */
static char *digest_of(const GPtrArray *plans, const struct plan_host *host)
{
	g_autoptr(GString) all = g_string_new(NULL);

	for (unsigned i = 0; i < plans->len; i++) {
		const Plan *plan = plans->pdata[i];

		if (!host || plan_selects(plan, host))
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
static bool answer_if_due(const Polls *polls, struct waiter *waiter)
{
	bool due = tally_monotonic_ns() >= waiter->until_ns;
	const char *known = tally_request_parameter(waiter->request, "known");

	if (polls->problem) {
		/* It goes on waiting while it can, and so hears at once when the store is back. */
		if (!due)
			return false;
		tally_reply_error(waiter->request, polls->problem);
		waiter_free(polls, waiter);
		return true;
	}

	g_autofree char *digest = digest_of(polls->plans, &waiter->host);
	if (!due && g_strcmp0(digest, known) == 0)
		return false;

	json_t *offers = json_array();
	for (unsigned i = 0; i < polls->plans->len; i++) {
		const Plan *plan = polls->plans->pdata[i];
		int64_t remaining_ns = plan->deadline_ns - tally_unix_ns();

		if (remaining_ns > 0 && plan_selects(plan, &waiter->host))
			json_array_append_new(offers, offer_of(plan, remaining_ns));
	}
	answer(polls, waiter, json_string(digest), offers);
	return true;
}

/* Returns whether the plans differ from the last reading. */
static bool read_plans(Polls *polls)
{
	g_autofree char *before = g_steal_pointer(&polls->digest);
	g_autoptr(GError) failure = NULL;

	g_clear_pointer(&polls->plans, g_ptr_array_unref);
	g_clear_error(&polls->problem);
	polls->plans = plan_load_current(polls->store, &polls->problem);
	if (polls->plans && reports_take_failure_flag(polls->reports) &&
	    !reports_stop_failed(polls->reports, polls->plans, &failure))
		g_message("cannot stop the fleet captures that have failed: %s", failure->message);
	polls->digest = polls->plans ? digest_of(polls->plans, NULL) : NULL;
	return g_strcmp0(before, polls->digest) != 0;
}

static void answer_all_that_are_due(Polls *polls, bool plans_changed)
{
	int64_t now_ns = tally_monotonic_ns();
	GHashTableIter each;
	void *value = NULL;

	for (g_hash_table_iter_init(&each, polls->waiters);
	     g_hash_table_iter_next(&each, NULL, &value);) {
		struct waiter *waiter = value;

		if ((plans_changed || now_ns >= waiter->until_ns) && answer_if_due(polls, waiter))
			g_hash_table_iter_remove(&each);
	}
}

static void answer_new_polls(Polls *polls)
{
	for (unsigned i = 0; i < polls->arrivals->len; i++) {
		const char *key = polls->arrivals->pdata[i];
		struct waiter *waiter = g_hash_table_lookup(polls->waiters, key);

		if (waiter && answer_if_due(polls, waiter))
			g_hash_table_remove(polls->waiters, key);
	}
	g_ptr_array_set_size(polls->arrivals, 0);
}

static void *watch(void *context)
{
	Polls *polls = context;

	g_mutex_lock(&polls->lock);
	while (!polls->closing) {
		if (!g_hash_table_size(polls->waiters)) {
			g_cond_wait(&polls->changed, &polls->lock);
		} else if (tally_monotonic_ns() >= polls->refresh_ns) {
			polls->refresh_ns = tally_monotonic_ns() + REFRESH_NS;
			g_mutex_unlock(&polls->lock);

			bool plans_changed = read_plans(polls);
			g_mutex_lock(&polls->lock);
			answer_all_that_are_due(polls, plans_changed);
			answer_new_polls(polls);
		} else if (polls->arrivals->len) {
			answer_new_polls(polls);
		} else {
			g_cond_wait_until(&polls->changed, &polls->lock,
					  polls->refresh_ns / NS_PER_US + 1);
		}
	}
	g_mutex_unlock(&polls->lock);
	return NULL;
}

Polls *polls_new(Store *store, Reports *reports)
{
	Polls *polls = g_new0(Polls, 1);

	polls->store = store;
	polls->reports = reports;
	g_mutex_init(&polls->lock);
	g_cond_init(&polls->changed);
	polls->waiters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	polls->newest = g_hash_table_new(g_str_hash, g_str_equal);
	polls->arrivals = g_ptr_array_new_with_free_func(g_free);
	polls->thread = g_thread_new("fleet-polls", watch, polls);
	return polls;
}

/* With the set that it already knows. */
static void answer_unchanged(void *key, void *value, void *polls)
{
	struct waiter *waiter = value;
	json_t *known = tally_json_text(tally_request_parameter(waiter->request, "known"));

	answer(polls, waiter, known, json_array());
}

void polls_free(Polls *polls)
{
	g_mutex_lock(&polls->lock);
	polls->closing = true;
	g_cond_signal(&polls->changed);
	g_mutex_unlock(&polls->lock);
	g_thread_join(polls->thread);

	g_hash_table_foreach(polls->waiters, answer_unchanged, polls);
	g_hash_table_unref(polls->newest);
	g_hash_table_unref(polls->waiters);
	g_ptr_array_unref(polls->arrivals);
	g_clear_pointer(&polls->plans, g_ptr_array_unref);
	g_clear_error(&polls->problem);
	g_free(polls->digest);
	g_cond_clear(&polls->changed);
	g_mutex_clear(&polls->lock);
	g_free(polls);
}

/* Called as another poll comes with the agent id and host name of `earlier`. */
static void flag_id_in_use(Polls *polls, struct waiter *earlier)
{
	earlier->id_in_use = true;
	/* Two agents that ignore the flag would only end each other's polls for ever. */
	if (tally_request_header(earlier->request, "tally-version")) {
		earlier->until_ns = 0;
		g_ptr_array_add(polls->arrivals, g_strdup(earlier->key));
	}
}

bool polls_add(Polls *polls, TallyRequest *request, GError **error)
{
	struct plan_host host;
	int64_t wait_ns = 0;

	if (!tally_parse_duration(tally_request_parameter(request, "wait") ?: USUAL_WAIT, &wait_ns,
				  error) ||
	    !poll_host_read(&host, request, error))
		return false;

	struct waiter *waiter = g_new0(struct waiter, 1);
	waiter->key = g_strconcat(tally_request_parameter(request, "run"),
				  tally_request_parameter(request, "agent"),
				  tally_request_parameter(request, "host"), NULL);
	waiter->request = request;
	waiter->host = host;
	waiter->until_ns =
		tally_monotonic_ns() + (int64_t)((double)MIN(wait_ns, MAX_WAIT_NS) *
						 g_random_double_range(1 - WAIT_JITTER, 1));
	tally_request_defer(request);

	g_mutex_lock(&polls->lock);

	struct waiter *earlier = g_hash_table_lookup(polls->newest, host_key(waiter));
	if (earlier)
		flag_id_in_use(polls, earlier);

	/* An agent hangs up on its poll when it has something to report. */
	struct waiter *abandoned = g_hash_table_lookup(polls->waiters, waiter->key);
	if (abandoned)
		answer_unchanged(NULL, abandoned, polls);
	g_ptr_array_add(polls->arrivals, g_strdup(waiter->key));
	g_hash_table_insert(polls->waiters, g_strdup(waiter->key), waiter);
	g_hash_table_replace(polls->newest, (char *)host_key(waiter), waiter);
	g_cond_signal(&polls->changed);
	g_mutex_unlock(&polls->lock);
	return true;
}

void polls_refresh(Polls *polls)
{
	g_mutex_lock(&polls->lock);
	polls->refresh_ns = 0;
	g_cond_signal(&polls->changed);
	g_mutex_unlock(&polls->lock);
}

static gboolean answer_if_disconnected(void *key, void *value, void *polls)
{
	bool gone = tally_request_client_disconnected(((struct waiter *)value)->request);

	if (gone)
		answer_unchanged(key, value, polls);
	return gone;
}

/* An agent that has stopped, or changed its labels, leaves a poll that nobody listens to. */
static void lock_and_sweep(Polls *polls)
{
	g_mutex_lock(&polls->lock);
	g_hash_table_foreach_remove(polls->waiters, answer_if_disconnected, polls);
}

bool polls_each_host(Polls *polls, polls_host_fn each, void *context, GError **error)
{
	GHashTableIter waiters;
	void *value = NULL;
	bool valid = true;

	lock_and_sweep(polls);
	g_hash_table_iter_init(&waiters, polls->waiters);
	while (valid && g_hash_table_iter_next(&waiters, NULL, &value)) {
		const struct waiter *waiter = value;

		valid = each(context, &waiter->host, tally_request_unix_ns(waiter->request), error);
	}
	g_mutex_unlock(&polls->lock);
	return valid;
}

unsigned polls_count(Polls *polls)
{
	lock_and_sweep(polls);

	unsigned size = g_hash_table_size(polls->waiters);
	g_mutex_unlock(&polls->lock);
	return size;
}
