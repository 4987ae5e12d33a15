#include "collector/fleet/candidates.h"

#include "collector/query/coverage.h"

struct candidates {
	const Plan *plan;
	GHashTable *hosts;
	GHashTable *silent_since; /* by a host's key: when its next window was or is overdue */
};

/* By the collector's clock. */
static int64_t overdue_ns(const struct store_span *span)
{
	const struct run run = { span->first_start_ns, span->last_end_ns, span->window_ns };
	/* An old window is no sign of life: a clone may have sent it from a copied spool. */
	i128 seen_ns = MIN(span->received_unix_ns, (i128)span->last_end_ns - span->skew_ns);

	return (int64_t)CLAMP(seen_ns + run_patience_ns(&run), 0, INT64_MAX);
}

static bool add_sender(void *context, const struct store_span *span, GError **error)
{
	const struct candidates *candidates = context;
	const Plan *plan = candidates->plan;
	const struct plan_host host = { span->source->labels, span->source->sample_labels };
	int64_t due_ns = overdue_ns(span);

	/* It may be always on somewhere, and then hosts that lack it would add to its totals. */
	if (strcmp(span->source->capture, plan->order->name) == 0)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "a capture named '%s' already has data, which this one would add "
				  "to\n  choose another name, or none",
				  plan->order->name);
	if (span->ended)
		return true;

	g_autofree char *key = plan_host_key(&host);
	const int64_t *known_ns = g_hash_table_lookup(candidates->silent_since, key);

	if (!known_ns || *known_ns < due_ns)
		g_hash_table_insert(candidates->silent_since, g_steal_pointer(&key),
				    g_memdup2(&due_ns, sizeof(due_ns)));
	return due_ns < plan->created_ns ||
	       plan_add_if_matching(plan, &host, candidates->hosts, error);
}

/* The poll of a host that hangs, or has lost its power, goes on waiting. */
static bool add_poller(void *context, const struct plan_host *host, int64_t polled_unix_ns,
		       GError **error)
{
	const struct candidates *candidates = context;
	g_autofree char *key = plan_host_key(host);
	const int64_t *since_ns = g_hash_table_lookup(candidates->silent_since, key);

	if (since_ns && polled_unix_ns < *since_ns && *since_ns < candidates->plan->created_ns)
		return true;
	return plan_add_if_matching(candidates->plan, host, candidates->hosts, error);
}

GHashTable *candidates_find(Store *store, Polls *polls, const Plan *plan, GError **error)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) silent_since =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	struct candidates candidates = { plan, hosts, silent_since };

	/* Agents that have only just started have sent no batch yet, but they poll. */
	if (!store_spans(store, &(struct store_query){ 0 }, add_sender, &candidates, error) ||
	    !polls_each_host(polls, add_poller, &candidates, error))
		return NULL;
	return g_steal_pointer(&hosts);
}
