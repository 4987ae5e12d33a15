#include "collector/query/hosts.h"

#include <math.h>

static double share_of(u128 part, u128 whole)
{
	return whole ? (double)part / (double)whole : NAN;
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
		.coverage = share_of(coverage->covered_ns,
				     (u128)coverage->covered_ns + coverage->missing_ns),
		.agent_cpu = share_of(total.sum[SUM_AGENT_CPU_NS], total.sum[SUM_STATE_NS]),
		.agent_rss_bytes = total.high[HIGH_AGENT_RSS_BYTES],
		.audit = host_add_to_audit(host, audit) ? g_steal_pointer(&audit) : NULL,
	};
}

static void report_clear(void *report)
{
	g_clear_pointer(&((struct host_report *)report)->audit, tally_audit_free);
}

static bool is_current(const struct host *host)
{
	return host->state != HOST_RETIRED &&
	       (host->state != HOST_EXPIRED || host->coverage.covered_ns);
}

static void count_states(const HostList *hosts, size_t counts[HOST_STATES])
{
	for (size_t i = 0; i < hosts->items->len; i++)
		counts[host_list_at(hosts, i)->state]++;
}

bool hosts_query(Hosts *result, Selection *selection, size_t limit, bool with_retired,
		 GError **error)
{
	Answer *answer = &result->answer;

	if (!answer_begin(answer, selection, error) || !answer_finish(answer, false, error))
		return false;
	count_states(answer->hosts, result->n_in_state);
	result->reports = g_array_new(false, false, sizeof(struct host_report));
	g_array_set_clear_func(result->reports, report_clear);
	for (size_t i = 0; i < answer->hosts->items->len; i++) {
		const struct host *host = host_list_at(answer->hosts, i);
		struct host_report report;

		if ((!with_retired && !is_current(host)) || result->count++ >= limit)
			continue;
		report = report_on(host);
		g_array_append_val(result->reports, report);
		if (!selection_check(selection, 0, error))
			return false;
	}
	if (answer->hosts->items->len)
		return true;
	answer->available = available_captures(selection, error);
	return answer->available;
}

void hosts_clear(Hosts *result)
{
	g_clear_pointer(&result->reports, g_array_unref);
	answer_clear(&result->answer);
}

bool hosts_count_states(Selection *selection, size_t n_in_state[HOST_STATES], GError **error)
{
	g_autoptr(SourceList) sources = source_list_read_spans(selection, error);
	g_autoptr(HostList) hosts = sources ? host_list_new(sources, error) : NULL;

	if (hosts)
		count_states(hosts, n_in_state);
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
	const struct host *host = hosts ? find_host(hosts, id, error) : NULL;

	/* Another collector, whose clock is ahead of this one's, may have had the last contact. */
	if (!host || !host_retire(selection->context->store, host->latest->identity.agent,
				  MAX(selection->now_unix_ns, host->received_unix_ns), error))
		return false;
	*agent = g_strdup(host->latest->identity.agent);
	*name = g_strdup(host->latest->identity.host);
	return true;
}
