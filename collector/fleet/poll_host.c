#include "collector/fleet/poll_host.h"

#include "collector/fleet/reports.h"
#include "collector/tokens/scope.h"

static GHashTable *read_labels(const TallyRequest *request, GError **error)
{
	g_autoptr(GHashTable) labels =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	const char *const *texts = tally_request_parameters(request, "label");
	const char *agent = tally_request_parameter(request, "agent");
	const char *host = tally_request_parameter(request, "host");

	if (!reports_is_id(agent) || !reports_is_id(tally_request_parameter(request, "run")) ||
	    !host || strlen(host) > TALLY_MAX_LABEL_BYTES ||
	    g_strv_length((char **)texts) > TALLY_MAX_LABELS) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"a poll has an agent and a run in hex, a host, and at most %d labels",
			TALLY_MAX_LABELS);
		return NULL;
	}
	for (; *texts; texts++) {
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

/*
 * Terms on these names are not held against the host. So none may be one that chooses hosts, or a
 * poll could name "host" and hear of every other host's captures.
 */
static char **read_sample_labels(const TallyRequest *request, GHashTable *labels, GError **error)
{
	const char *header = tally_request_header(request, "tally-sample-labels");

	if (!header)
		return g_strdupv((char **)tally_version_1_labels);

	/* Every sample has a CPU. Past the limit the last item keeps its commas, and is refused. */
	g_autofree char *all = g_strconcat(TALLY_CPU_LABEL, *header ? "," : "", header, NULL);
	g_auto(GStrv) names = g_strsplit(all, ",", TALLY_MAX_LABELS + 2);

	for (char **name = names; *name; name++)
		if (!tally_label_name_is_valid(g_strstrip(*name)) ||
		    tally_label_is_builtin(*name) ||
		    (name != names && g_hash_table_contains(labels, *name))) {
			tally_error_set(
				error, TALLY_ERROR_INVALID,
				"Tally-Sample-Labels cannot have '%.40s'\n  it lists up to %d "
				"names, none of which is a label of the host",
				*name, TALLY_MAX_LABELS);
			return NULL;
		}
	return g_steal_pointer(&names);
}

bool poll_host_read(struct plan_host *host, const TallyRequest *request, GError **error)
{
	g_autoptr(GHashTable) labels = read_labels(request, error);
	g_auto(GStrv) sample_labels = labels ? read_sample_labels(request, labels, error) : NULL;
	g_auto(Scope) scope = { 0 };

	if (!sample_labels || !scope_of_request(request, &scope, error) ||
	    !scope_check_labels(&scope, labels, (const char *const *)sample_labels, error))
		return false;
	*host = (struct plan_host){ g_steal_pointer(&labels),
				    (const char *const *)g_steal_pointer(&sample_labels) };
	return true;
}

void poll_host_clear(struct plan_host *host)
{
	g_hash_table_unref(host->labels);
	g_strfreev((char **)host->sample_labels);
}
