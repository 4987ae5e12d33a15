#include "collector/query/hosts.h"

#include <math.h>

#include "collector/store/retired.h"
#include "tally/profile/profile.h"

static double share_of(u128 part, u128 whole)
{
	return whole ? (double)part / (double)whole : NAN;
}

/* Of one event, since the weights of two cannot be added. */
static double lost_share_of(const struct host *host)
{
	u128 kept = 0, lost = 0;

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct source_info *source = host->sources[i];

		for (size_t r = 0;
		     host_includes(host, source) && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (!reading->primary || reading->event != host->latest->sampled_event)
				continue;
			kept += reading->facts.sum[SUM_KEPT_WEIGHT];
			for (int loss = 0; loss < TALLY_LOSSES; loss++)
				lost += tally_loss_value(&reading->facts, loss, VALUE_WEIGHT);
		}
	}
	return host->latest->identity.imported ? NAN : share_of(lost, kept + lost);
}

static struct host_report report_on(const struct host *host)
{
	const struct coverage *coverage = &host->coverage;
	g_autoptr(TallyAudit) audit = tally_audit_new();
	struct tally_facts total = { 0 };

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct tally_facts *facts = source_info_fullest_facts(host->sources[i]);

		if (facts && host_includes(host, host->sources[i]))
			tally_facts_add(&total, facts);
	}
	return (struct host_report){
		.host = host,
		.load = share_of(total.sum[SUM_BUSY_NS], total.sum[SUM_CAPACITY_NS]),
		.coverage = host->latest->identity.pushed
				    ? NAN
				    : share_of(coverage->covered_ns,
					       (u128)coverage->covered_ns + coverage->missing_ns),
		.lost_share = lost_share_of(host),
		.agent_cpu = share_of(total.sum[SUM_AGENT_CPU_NS], total.sum[SUM_STATE_NS]),
		.agent_rss_bytes = total.high[HIGH_AGENT_RSS_BYTES],
		.audit = host_add_to_audit(host, audit) ? tally_audit_evaluate(audit) : NULL,
	};
}

static void report_clear(void *report)
{
	g_clear_pointer(&((struct host_report *)report)->audit, tally_audit_result_free);
}

static bool is_current(const struct host *host)
{
	return host->state != HOST_RETIRED &&
	       (host->state != HOST_EXPIRED || host->coverage.covered_ns);
}

static bool read_imports(Hosts *result, GError **error)
{
	result->import_selection = selection_of_imports(result->answer.selection);
	return answer_begin_listing(&result->imports, &result->import_selection, error) &&
	       answer_finish(&result->imports, false, error);
}

static int compare_names(const void *left, const void *right)
{
	const struct host *a = *(const struct host *const *)left,
			  *b = *(const struct host *const *)right;

	return strcmp(a->latest->identity.host, b->latest->identity.host);
}

/*
 * The hosts of both lists in order of name, less any import that has the name of an agent's host,
 * and those that have stopped pushing.
 */
static GPtrArray *join_hosts(const HostList *agents, const HostList *imports)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *all = g_ptr_array_new();

	for (size_t i = 0; i < agents->items->len; i++) {
		g_hash_table_add(names, (char *)host_list_at(agents, i)->latest->identity.host);
		g_ptr_array_add(all, (void *)host_list_at(agents, i));
	}
	for (size_t i = 0; imports && i < imports->items->len; i++) {
		const struct host *host = host_list_at(imports, i);

		if (!g_hash_table_contains(names, host->latest->identity.host) &&
		    (!host->latest->identity.pushed || host->state == HOST_LIVE))
			g_ptr_array_add(all, (void *)host);
	}
	g_ptr_array_sort(all, compare_names);
	return all;
}

bool hosts_query(Hosts *result, Selection *selection, size_t limit, bool with_retired,
		 GError **error)
{
	Answer *answer = &result->answer;
	g_autoptr(GPtrArray) hosts = NULL;

	if (!answer_begin_listing(answer, selection, error) ||
	    !answer_finish(answer, false, error) ||
	    (answer->sources->imports_gave_way && !read_imports(result, error)))
		return false;
	hosts = join_hosts(answer->hosts, result->imports.hosts);
	result->reports = g_array_new(false, false, sizeof(struct host_report));
	g_array_set_clear_func(result->reports, report_clear);
	for (size_t i = 0; i < hosts->len; i++) {
		const struct host *host = hosts->pdata[i];
		struct host_report report;

		result->n_in_state[host->state]++;
		if ((!with_retired && !is_current(host)) || result->count++ >= limit)
			continue;
		report = report_on(host);
		g_array_append_val(result->reports, report);
		if (!selection_check(selection, 0, error))
			return false;
	}
	if (hosts->len)
		return true;
	answer->available = available_captures(selection, error);
	return answer->available;
}

void hosts_clear(Hosts *result)
{
	g_clear_pointer(&result->reports, g_array_unref);
	answer_clear(&result->answer);
	answer_clear(&result->imports);
}

bool hosts_count_states(Selection *selection, size_t n_in_state[HOST_STATES], GPtrArray *silent,
			GError **error)
{
	g_autoptr(SourceList) sources = source_list_read_spans(selection, error);
	g_autoptr(HostList) hosts = sources ? host_list_new(sources, error) : NULL;

	for (size_t i = 0; hosts && i < hosts->items->len; i++) {
		const struct host *host = host_list_at(hosts, i);

		n_in_state[host->state]++;
		if (host->state == HOST_SILENT)
			g_ptr_array_add(silent, g_strdup(host->latest->identity.host));
	}
	return hosts;
}

static const struct host *find_host(const HostList *hosts, const char *id, GError **error)
{
	const struct host *named = NULL;
	size_t n_named = 0;

	for (size_t i = 0; i < hosts->items->len; i++) {
		const struct host *host = host_list_at(hosts, i);

		if (g_str_equal(host->latest->identity.agent, id))
			return host;
		if (!g_str_equal(host->latest->identity.host, id))
			continue;
		n_named += host->state != HOST_RETIRED;
		if (!named || host->state != HOST_RETIRED)
			named = host;
	}
	if (n_named > 1) {
		tally_error_set(error, TALLY_ERROR_CONFLICT,
				"%zu agents are named '%s'\n  give the id from GET /v1/hosts",
				n_named, id);
		return NULL;
	}
	if (!named)
		tally_error_set(error, TALLY_ERROR_NOT_FOUND,
				"no host has the id or name '%s'\n  GET /v1/hosts lists them", id);
	return named;
}

bool hosts_retire(Selection *selection, const char *id, char **agent, char **name, GError **error)
{
	g_autoptr(SourceList) sources = source_list_read_spans(selection, error);
	g_autoptr(HostList) hosts = sources ? host_list_new(sources, error) : NULL;
	Selection imports = selection_of_imports(selection);
	g_autoptr(GError) failure = NULL;
	const struct host *host;

	if (!hosts)
		return false;
	host = find_host(hosts, id, &failure);
	if (!host && sources->imports_gave_way &&
	    tally_error_cause(failure) == TALLY_ERROR_NOT_FOUND)
		return hosts_retire(&imports, id, agent, name, error);
	if (!host) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	/* Another collector, whose clock is ahead of this one's, may have had the last contact. */
	if (!retired_add(selection->context->store, host->latest->identity.agent,
			 MAX(selection->now_unix_ns, host->received_unix_ns), error))
		return false;
	*agent = g_strdup(host->latest->identity.agent);
	*name = g_strdup(host->latest->identity.host);
	return true;
}
