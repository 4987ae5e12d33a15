/* The routes that list and retire hosts, and the metrics that count them. */
#include "collector/query/hosts.h"

#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/reply.h"
#include "collector/api/v1/write_answer.h"
#include "tally/base/text.h"
#include "tally/http/metrics.h"
#include "tally/profile/profile.h"

#define DEFAULT_HOSTS 20000
/* Each is a series, and an outage can silence the whole fleet. */
#define MAX_SILENT_NAMES 100

static json_t *text_if_known(const char *text)
{
	return tally_json_text(*text ? text : NULL);
}

static json_t *own_labels_json(const struct store_source *source)
{
	g_autoptr(GList) names =
		g_list_sort(g_hash_table_get_keys(source->labels), (GCompareFunc)strcmp);
	json_t *labels = json_object();

	for (const GList *name = names; name; name = name->next)
		if (!tally_label_is_builtin(name->data))
			json_object_set_new(labels, name->data,
					    tally_json_text(source_label(source, name->data)));
	return labels;
}

static void set_identity(json_t *row, const struct host *host)
{
	const struct store_source *source = &host->latest->identity;
	const struct store_span *span = &host->latest->span;

	json_object_set_new(row, "id", tally_json_text(source->agent));
	json_object_set_new(row, "host", tally_json_text(source->host));
	json_object_set_new(row, "namesake", json_boolean(host->namesake));
	json_object_set_new(row, "imported", json_boolean(source->imported));
	json_object_set_new(row, "labels", own_labels_json(source));
	json_object_set_new(row, "state", json_string(host_state_name(host->state)));
	json_object_set_new(row, "capture", tally_json_text(source->capture));
	json_object_set_new(row, "sampled_event", tally_json_text(host->latest->sampled_event));
	json_object_set_new(row, "last_contact", tally_json_time(host->received_unix_ns));
	json_object_set_new(row, "last_data", tally_json_time(span->last_end_ns));
	json_object_set_new(row, "clock_skew_ns", json_integer(span->skew_ns));
	json_object_set_new(row, "cpus", span->cpus ? json_integer(span->cpus) : json_null());
	json_object_set_new(row, "kernel", text_if_known(span->kernel));
	json_object_set_new(row, "arch", text_if_known(span->arch));
	json_object_set_new(row, "agent_version", text_if_known(span->agent_version));
}

static void set_verdict(json_t *row, const TallyAuditResult *audit)
{
	json_t *codes = json_array();

	for (size_t i = 0; audit && i < audit->findings->len; i++)
		json_array_append_new(
			codes,
			json_string(g_array_index(audit->findings, struct tally_finding, i).code));
	json_object_set_new(row, "verdict",
			    tally_json_text(audit ? tally_verdict_name(audit->verdict) : NULL));
	json_object_set_new(row, "findings", codes);
}

static json_t *report_json(const struct host_report *report)
{
	json_t *row = json_object();

	set_identity(row, report->host);
	json_object_set_new(row, "load", tally_json_real(report->load));
	json_object_set_new(row, "coverage", tally_json_real(report->coverage));
	json_object_set_new(row, "lost_share", tally_json_real(report->lost_share));
	json_object_set_new(row, "batches_missing",
			    tally_json_sum(report->host->coverage.batches_missing));
	json_object_set_new(row, "agent_cpu", tally_json_real(report->agent_cpu));
	json_object_set_new(row, "agent_rss_bytes",
			    report->agent_rss_bytes ? tally_json_sum(report->agent_rss_bytes)
						    : json_null());
	set_verdict(row, report->audit);
	return row;
}

static json_t *hosts_json(const Hosts *hosts)
{
	json_t *object = answer_json(&hosts->answer), *states = json_object(), *rows = json_array();

	for (int state = 0; state < HOST_STATES; state++)
		json_object_set_new(states, host_state_name(state),
				    tally_json_sum(hosts->n_in_state[state]));
	for (size_t i = 0; i < hosts->reports->len; i++)
		json_array_append_new(
			rows, report_json(&g_array_index(hosts->reports, struct host_report, i)));
	json_object_set_new(object, "now", tally_json_time(hosts->answer.selection->now_unix_ns));
	json_object_set_new(object, "count", tally_json_sum(hosts->count));
	json_object_set_new(object, "states", states);
	json_object_set_new(object, "hosts", rows);
	return object;
}

bool get_hosts(TallyRequest *request, void *api, GError **error)
{
	static const char *const booleans[] = { "false", "true", NULL };
	g_autoptr(Selection) selection = NULL;
	g_auto(Hosts) hosts = { 0 };
	size_t limit = DEFAULT_HOSTS;
	int retired = false;

	if (!parameter_count(request, "limit", MAX_ROWS, &limit, error) ||
	    !parameter_choice(request, "retired", booleans, &retired, error))
		return false;
	selection =
		parameter_selection(request, api, SELECT_ALL_CAPTURES | SELECT_MANY_EVENTS, error);
	return selection && hosts_query(&hosts, selection, limit, retired, error) &&
	       reply_begin(&hosts.answer) && reply_json(request, &hosts.answer, hosts_json(&hosts));
}

bool delete_host(TallyRequest *request, void *api, GError **error)
{
	g_autoptr(Selection) selection =
		parameter_selection(request, api, SELECT_ALL_CAPTURES, error);
	g_autofree char *agent = NULL, *name = NULL;

	if (!selection || !hosts_retire(selection, tally_request_id(request), &agent, &name, error))
		return false;
	tally_reply_json(request, 200,
			 json_pack("{so so ss}", "id", tally_json_text(agent), "host",
				   tally_json_text(name), "state", host_state_name(HOST_RETIRED)));
	return true;
}

/* Hosts are counted by the text that is shown, since a repeated series would fail the scrape. */
static void write_silent_hosts(GString *out, const GPtrArray *names)
{
	const char *metric = "tally_collector_silent_hosts";
	g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GHashTableIter iterator;
	void *name, *count;

	g_hash_table_insert(counts, g_strdup(TALLY_OTHER), NULL);
	for (size_t i = 0; i < names->len; i++) {
		g_autofree char *shown = tally_text_printable(names->pdata[i]);
		bool fits = g_hash_table_size(counts) <= MAX_SILENT_NAMES ||
			    g_hash_table_contains(counts, shown);
		const char *key = fits ? shown : TALLY_OTHER;
		size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key));

		g_hash_table_insert(counts, g_strdup(key), GSIZE_TO_POINTER(before + 1));
	}
	tally_metric_family(out, metric, "gauge",
			    "Silent hosts by name. Past the first " G_STRINGIFY(
				    MAX_SILENT_NAMES) " names they count as " TALLY_OTHER ".");
	g_hash_table_iter_init(&iterator, counts);
	while (g_hash_table_iter_next(&iterator, &name, &count))
		tally_metric_value(out, metric, GPOINTER_TO_SIZE(count), "host", name, NULL);
}

void api_metrics(const struct api *api, GString *out)
{
	g_autoptr(Selection) selection =
		selection_new(&api->context, &(struct selection_text){ .imports = IMPORTS_NONE },
			      tally_unix_ns(), NULL);
	g_autoptr(GPtrArray) silent = g_ptr_array_new_with_free_func(g_free);
	size_t counts[HOST_STATES] = { 0 };

	/* If the store fails the series are left out, since zeros would be wrong. */
	if (!selection || !hosts_count_states(selection, counts, silent, NULL))
		return;
	tally_metric_family(out, "tally_collector_hosts", "gauge",
			    "Hosts that have run the default capture, by state.");
	for (int state = 0; state < HOST_STATES; state++)
		tally_metric_value(out, "tally_collector_hosts", counts[state], "state",
				   host_state_name(state), NULL);
	write_silent_hosts(out, silent);
}
