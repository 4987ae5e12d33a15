#include "collector/query/hosts.h"

#include "collector/query/answer.h"
#include "tally/http/metrics.h"
#include "tally/profile/costs.h"

static json_t *known_text(const char *text)
{
	return tally_json_text(*text ? text : NULL);
}

static json_t *own_labels_json(const struct surveyed *source)
{
	g_autoptr(GList) names =
		g_list_sort(g_hash_table_get_keys(source->is.labels), (GCompareFunc)strcmp);
	json_t *labels = json_object();

	for (const GList *name = names; name; name = name->next)
		if (!tally_label_is_reserved(name->data))
			json_object_set_new(labels, name->data,
					    tally_json_text(source_label(&source->is, name->data)));
	return labels;
}

static void set_identity(json_t *row, const struct host *host)
{
	const struct surveyed *latest = host->latest;
	const struct store_span *span = &latest->span;

	json_object_set_new(row, "id", tally_json_text(latest->is.agent));
	json_object_set_new(row, "host", tally_json_text(latest->is.host));
	json_object_set_new(row, "namesake", json_boolean(host->namesake));
	json_object_set_new(row, "labels", own_labels_json(latest));
	json_object_set_new(row, "state", json_string(host_state_name(host->state)));
	json_object_set_new(row, "capture", tally_json_text(latest->is.capture));
	json_object_set_new(row, "last_contact", tally_json_time(host->received_unix_ns));
	json_object_set_new(row, "last_data", tally_json_time(span->last_end_ns));
	json_object_set_new(row, "clock_skew_ns", json_integer(span->skew_ns));
	json_object_set_new(row, "cpus", span->cpus ? json_integer(span->cpus) : json_null());
	json_object_set_new(row, "kernel", known_text(span->kernel));
	json_object_set_new(row, "arch", known_text(span->arch));
	json_object_set_new(row, "agent_version", known_text(span->agent_version));
}

static void set_figures(json_t *row, const struct host *host)
{
	const struct coverage *coverage = &host->coverage;
	struct tally_facts total = { 0 };
	uint64_t rss_bytes;

	for (size_t i = 0; i < host->n_sources; i++) {
		const struct tally_facts *facts = surveyed_fullest_facts(host->sources[i]);

		if (facts && host_follows(host, host->sources[i]))
			tally_facts_add(&total, facts);
	}
	rss_bytes = total.high[HIGH_AGENT_RSS_BYTES];
	json_object_set_new(row, "load",
			    tally_json_share(total.sum[SUM_BUSY_NS], total.sum[SUM_CAPACITY_NS]));
	json_object_set_new(row, "coverage",
			    tally_json_share(coverage->covered_ns,
					     (u128)coverage->covered_ns + coverage->missing_ns));
	json_object_set_new(row, "batches_missing", tally_json_sum(coverage->batches_missing));
	json_object_set_new(row, "agent_cpu",
			    tally_json_share(total.sum[SUM_AGENT_CPU_NS], total.sum[SUM_STATE_NS]));
	json_object_set_new(row, "agent_rss_bytes",
			    rss_bytes ? tally_json_sum(rss_bytes) : json_null());
}

static void set_verdict(json_t *row, const struct host *host)
{
	g_autoptr(TallyAudit) audit = tally_audit_new();
	g_autoptr(json_t) report = host_add_to_audit(host, audit) ? tally_audit_json(audit) : NULL;
	const json_t *findings = json_object_get(report, "findings");
	json_t *codes = json_array();

	for (size_t i = 0; i < json_array_size(findings); i++)
		json_array_append(codes, json_object_get(json_array_get(findings, i), "code"));
	json_object_set(row, "verdict", report ? json_object_get(report, "verdict") : json_null());
	json_object_set_new(row, "findings", codes);
}

static bool is_current(const struct host *host)
{
	return host->state != HOST_RETIRED &&
	       (host->state != HOST_EXPIRED || host->coverage.covered_ns);
}

static void count_states(const Roll *roll, size_t counts[HOST_STATES])
{
	for (size_t i = 0; i < roll->hosts->len; i++)
		counts[roll_host(roll, i)->state]++;
}

static json_t *states_json(const Roll *roll)
{
	size_t counts[HOST_STATES] = { 0 };
	json_t *states = json_object();

	count_states(roll, counts);
	for (int state = 0; state < HOST_STATES; state++)
		json_object_set_new(states, host_state_name(state), tally_json_sum(counts[state]));
	return states;
}

json_t *hosts_answer(const Survey *survey, size_t limit, bool with_retired, GError **error)
{
	g_autoptr(Roll) roll = roll_call(survey, error);
	g_autoptr(json_t) rows = json_array();
	size_t count = 0;
	json_t *answer;

	for (size_t i = 0; roll && i < roll->hosts->len; i++) {
		const struct host *host = roll_host(roll, i);
		json_t *row;

		if ((!with_retired && !is_current(host)) || count++ >= limit)
			continue;
		row = json_object();
		set_identity(row, host);
		set_figures(row, host);
		set_verdict(row, host);
		json_array_append_new(rows, row);
		if (!selection_check(survey->selection, 0, error))
			return NULL;
	}
	answer = roll ? answer_of_roll(survey, roll, !roll->hosts->len, error) : NULL;
	if (!answer)
		return NULL;
	json_object_set_new(answer, "now", tally_json_time(survey->selection->now_unix_ns));
	json_object_set_new(answer, "count", tally_json_sum(count));
	json_object_set_new(answer, "states", states_json(roll));
	json_object_set(answer, "hosts", rows);
	return answer;
}

static const struct host *find_host(const Roll *roll, const char *id, GError **error)
{
	const struct host *named = NULL;
	size_t n_named = 0;

	for (size_t i = 0; i < roll->hosts->len; i++) {
		const struct host *host = roll_host(roll, i);

		if (g_str_equal(host->latest->is.agent, id))
			return host;
		if (!g_str_equal(host->latest->is.host, id))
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

json_t *hosts_retire(const Selection *selection, const char *id, GError **error)
{
	g_autoptr(Survey) survey = survey_of_sources(selection, error);
	g_autoptr(Roll) roll = survey ? roll_call(survey, error) : NULL;
	const struct host *host = roll ? find_host(roll, id, error) : NULL;

	/* Another collector, whose clock is ahead of this one's, may have had the last contact. */
	if (!host || !roll_retire(selection->archive->store, host->latest->is.agent,
				  MAX(selection->now_unix_ns, host->received_unix_ns), error))
		return NULL;
	return json_pack("{sososs}", "id", tally_json_text(host->latest->is.agent), "host",
			 tally_json_text(host->latest->is.host), "state",
			 host_state_name(HOST_RETIRED));
}

void hosts_metrics(const Selection *selection, GString *out)
{
	g_autoptr(Survey) survey = survey_of_sources(selection, NULL);
	g_autoptr(Roll) roll = survey ? roll_call(survey, NULL) : NULL;
	size_t counts[HOST_STATES] = { 0 };

	if (!roll)
		return;
	count_states(roll, counts);
	tally_metric_family(out, "tally_collector_hosts", "gauge",
			    "Hosts that have run the default capture, by state.");
	for (int state = 0; state < HOST_STATES; state++)
		tally_metric_value(out, "tally_collector_hosts", counts[state], "state",
				   host_state_name(state), NULL);
}
