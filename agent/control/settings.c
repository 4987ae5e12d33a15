#include "agent/control/settings.h"

#include <unistd.h>

#include "agent/control/default_counters.h"
#include "agent/control/sections.h"
#include "agent/labels/labeller.h"
#include "agent/perf/event.h"
#include "agent/stacks/resolver.h"
#include "agent/uplink/client.h"
#include "agent/uplink/identity.h"
#include "agent/uplink/spool.h"
#include "tally/base/options.h"
#include "tally/http/http.h"

#define MIN_FLUSH_NS (100 * NS_PER_MS)
#define MAX_FLUSH_NS (600 * NS_PER_S)
#define MIN_MEMORY_BYTES (8 * MIB)

static bool check_flush(const char *value, GError **error)
{
	int64_t ns = 0;

	return tally_parse_duration(value, &ns, error) &&
	       ((ns >= MIN_FLUSH_NS && ns <= MAX_FLUSH_NS) ||
		tally_fail(error, TALLY_ERROR_INVALID, "it must be from %s to %s",
			   tally_duration_text(MIN_FLUSH_NS).text,
			   tally_duration_text(MAX_FLUSH_NS).text));
}

static bool check_size(const char *value, uint64_t least, GError **error)
{
	uint64_t bytes = 0;

	return tally_parse_size(value, &bytes, error) &&
	       (bytes >= least || tally_fail(error, TALLY_ERROR_INVALID, "it must be at least %sK",
					     tally_digits(least / KIB).text));
}

static bool check_spool(const char *value, GError **error)
{
	return check_size(value, SPOOL_MIN_BYTES, error);
}

static bool check_memory(const char *value, GError **error)
{
	return check_size(value, MIN_MEMORY_BYTES, error);
}

static bool check_up_to(const char *value, double most, GError **error)
{
	double number = g_ascii_strtod(value, NULL);

	return (number > 0 && number <= most) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "it must be a number above 0 and at most %.0f", most);
}

static bool check_percent(const char *value, GError **error)
{
	return check_up_to(value, 100, error);
}

static bool check_positive(const char *value, GError **error)
{
	return check_up_to(value, INT32_MAX, error);
}

static bool check_captures(const char *value, GError **error)
{
	return check_up_to(value, SETTINGS_MAX_ON_DEMAND, error);
}

static bool check_cpus(const char *value, GError **error)
{
	struct cpus cpus;

	return cpus_parse(value, &cpus, error);
}

/* JSON, through which the default capture is copied, would leave out a path that is not UTF-8. */
static bool check_cgroup(const char *value, GError **error)
{
	g_autoptr(TallyOrder) order = tally_order_new();

	return tally_order_set(order, "cgroup", value, error);
}

static bool check_include(const char *value, GError **error)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(value, error);

	return selector;
}

static bool check_call_graph(const char *value, GError **error)
{
	g_autoptr(TallyOrder) order = tally_order_new();

	return tally_order_set(order, "call_graph", value, error);
}

static bool check_service_counters(const char *value, GError **error)
{
	return check_up_to(value, TALLY_MAX_SERVICE_COUNTERS, error);
}

#define AT(member) offsetof(Settings, member)

static const struct tally_option options[] = {
	{ "config", 0, OPTION_TEXT, AT(file), NULL, "FILE",
	  "Read settings from FILE, and again on SIGHUP" },
	{ "collector", 0, OPTION_TEXT, AT(collector), NULL, "URL", "Where to send batches",
	  client_check_url },
	{ "collector-token-file", 0, OPTION_TEXT, AT(collector_token_file), NULL, "FILE",
	  "The collector's ingest token" },
	{ "collector-ca-file", 0, OPTION_TEXT, AT(collector_ca_file), NULL, "FILE",
	  "Trust these authorities for the collector, and not the system's" },
	{ "listen", 0, OPTION_TEXT, AT(listen), "127.0.0.1:7471", "HOST:PORT",
	  "Where to serve the agent's own routes", tally_listen_check },
	{ "token-file", 0, OPTION_TEXT, AT(token_file), NULL, "FILE",
	  "The token for those routes; without it, one is made in the state folder" },
	{ "read-token-file", 0, OPTION_TEXT, AT(read_token_file), NULL, "FILE",
	  "A token for /metrics and /v1/status alone" },
	{ "tls-cert", 0, OPTION_TEXT, AT(tls_cert), NULL, "FILE",
	  "Serve TLS with this certificate" },
	{ "tls-key", 0, OPTION_TEXT, AT(tls_key), NULL, "FILE", "The certificate's key" },
	{ "plain-http", 0, OPTION_SWITCH, AT(plain_http), NULL, NULL,
	  "Serve beyond loopback with no certificate, as behind a proxy or a mesh" },
	{ "state", 0, OPTION_TEXT, AT(state), NULL, "DIR",
	  "Keep the id and the spool here, not in /var/lib/tally-agent or the user's state "
	  "folder" },
	{ "host", 0, OPTION_TEXT, AT(host), NULL, "NAME", "This host's name, if not the system's",
	  identity_check_host },
	{ "label", 0, OPTION_LIST, AT(labels), NULL, "NAME=VALUE",
	  "A label on all that this agent sends" },
	{ "flush", 0, OPTION_DURATION, AT(flush_ns), "10s", "TIME", "The length of a window",
	  check_flush },
	{ "spool-size", 0, OPTION_SIZE, AT(spool_bytes), "128M", "SIZE",
	  "The most disk for batches that are not yet acknowledged", check_spool },

	{ "kubernetes", 0, OPTION_SWITCH, AT(kubernetes.is_on), NULL, NULL,
	  "Watch this node's pods, to label samples with their workload" },
	{ "pod-label", 0, OPTION_LIST, AT(kubernetes.pod_labels), NULL, "[NAME=]KEY",
	  "With --kubernetes, copy this label of each pod to its samples",
	  kubernetes_check_pod_label },
	{ "kubernetes-node", 0, OPTION_TEXT, AT(kubernetes.node), NULL, "NAME",
	  "This node's name, if not $NODE_NAME or the host's", kubernetes_check_node },
	{ "kubernetes-url", 0, OPTION_TEXT, AT(kubernetes.url), NULL, "URL",
	  "The API server, for an agent that is not in a pod", kubernetes_check_url },
	{ "kubernetes-token-file", 0, OPTION_TEXT, AT(kubernetes.token_file), NULL, "FILE",
	  "A token that may watch pods there" },
	{ "kubernetes-ca-file", 0, OPTION_TEXT, AT(kubernetes.ca_file), NULL, "FILE",
	  "The authority of its certificate" },

	{ "default-capture", 0, OPTION_SWITCH, AT(default_capture), "on", NULL,
	  "With =off, run only the captures of the config file" },
	{ "frequency", 'F', OPTION_NUMBER, AT(default_order.frequency), NULL, "HZ",
	  "Sample at this frequency, not at 19 Hz", check_positive },
	{ "pid", 'p', OPTION_NUMBER, AT(default_order.pid), NULL, "PID",
	  "Profile this process, not the whole host", check_positive },
	{ "cpus", 'C', OPTION_TEXT, AT(default_order.cpus), NULL, "CPUS", "Profile only these CPUs",
	  check_cpus },
	{ "cgroup", 'G', OPTION_TEXT, AT(default_order.cgroup), NULL, "CGROUP",
	  "Profile only this cgroup", check_cgroup },
	{ "include", 0, OPTION_LIST, AT(default_order.include), NULL, "SELECTOR",
	  "Keep only samples that match one of these", check_include },
	{ "call-graph", 0, OPTION_TEXT, AT(default_order.call_graph), NULL, "auto|fp|none",
	  "How to find stacks, if not auto", check_call_graph },
	{ "service-counters", 0, OPTION_NUMBER, AT(default_order.service_counters), NULL, "N",
	  "Also count cycles, instructions and the rest for each of the N busiest services",
	  check_service_counters },

	{ "runtimes", 0, OPTION_TEXT, AT(runtimes), "auto", "auto|off",
	  "Whether all captures add the frames of language runtimes, such as Python",
	  resolver_check_runtimes },
	{ "remote-control", 0, OPTION_SWITCH, AT(limits.remote_control), "on", NULL,
	  "With =off, refuse captures that are asked for over HTTP" },
	{ "max-rate", 0, OPTION_NUMBER, AT(limits.rate_hz), "1000", "HZ",
	  "The highest rate of those, for each event and CPU", check_positive },
	{ "max-duration", 0, OPTION_DURATION, AT(limits.duration_ns), "10m", "TIME",
	  "Their longest duration", check_positive },
	{ "max-captures", 0, OPTION_NUMBER, AT(limits.captures), "4", "N",
	  "How many of them may run at once", check_captures },
	{ "cpu-budget", 0, OPTION_REAL, AT(cpu_budget_percent), "1%", "PERCENT",
	  "Sample less past this share of all the host's CPUs", check_percent },
	{ "memory-limit", 0, OPTION_SIZE, AT(memory_bytes), "256M", "SIZE",
	  "Sample less past this much resident memory", check_memory },
	{ 0 },
};

static const char *const restart_keys[] = {
	"collector",
	"collector-token-file",
	"collector-ca-file",
	"listen",
	"token-file",
	"read-token-file",
	"tls-cert",
	"tls-key",
	"plain-http",
	"kubernetes",
	"pod-label",
	"kubernetes-node",
	"kubernetes-url",
	"kubernetes-token-file",
	"kubernetes-ca-file",
	"runtimes",
	"state",
	NULL,
};

/* The options that shape the default capture are fields of any other too. */
static bool is_agent_key(const char *key)
{
	for (const struct tally_option *option = options; option->name; option++)
		if (g_ascii_strcasecmp(key, option->name) == 0)
			return option->offset < AT(default_order) ||
			       option->offset >= AT(default_order) + sizeof(TallyOrder);
	return false;
}

static bool section_key(void *settings, const char *section, const char *key, const char *value,
			GError **error)
{
	if (is_agent_key(key))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is a setting of the agent, not of [%s]\n"
				  "  move it above the first section",
				  key, section);
	return sections_set(settings, section, key, value, error);
}

static bool wants_default_capture(const Settings *settings)
{
	return settings->default_capture && !sections_find(settings, TALLY_DEFAULT_CAPTURE);
}

static bool check_together(const void *data, GError **error)
{
	const Settings *settings = data;
	g_autoptr(json_t) shaped = tally_order_json(&settings->default_order);
	g_autoptr(json_t) plain = tally_order_json(&(TallyOrder){ 0 });
	g_autoptr(TallyOrder) order = tally_order_from_json(shaped, error);

	if (!order || !identity_check_labels(settings->labels, error))
		return false;
	return wants_default_capture(settings) || json_equal(shaped, plain) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "frequency, pid, cpus, cgroup, include, call-graph and service-counters "
			  "shape the default capture, which is off or replaced\n"
			  "  set them in a [capture NAME] section");
}

static const struct tally_usage usage = {
	.synopsis = "",
	.summary = "Profile this host continuously, and send the result to a collector.",
	.examples = "  tally-agent run --collector http://127.0.0.1:7470\n"
		    "  tally-agent run --collector https://tally.example:7470 --label role=web \\\n"
		    "      --collector-token-file /etc/tally/ingest.token\n"
		    "  tally-agent run --config /etc/tally/agent.conf",
	.options = options,
	.section_key = section_key,
	.check = check_together,
};

static bool add_default_capture(Settings *settings, GError **error)
{
	g_autoptr(json_t) shaped = tally_order_json(&settings->default_order);
	g_autofree char *counters = default_counters(settings->default_order.service_counters);
	TallyOrder *order = tally_order_from_json(shaped, error);

	if (!order)
		return false;
	g_ptr_array_insert(settings->captures, 0, order);
	return tally_order_set(order, "name", TALLY_DEFAULT_CAPTURE, error) &&
	       tally_order_set(order, "counters", counters, error);
}

static bool check_kubernetes(const struct kubernetes_options *kubernetes, GError **error)
{
	return kubernetes->is_on || !kubernetes->pod_labels ||
	       tally_fail(
		       error, TALLY_ERROR_INVALID,
		       "pods' labels come from the API server\n  add --kubernetes to --pod-label");
}

static char *default_state(void)
{
	const char *chosen = g_getenv("XDG_STATE_HOME");

	if (geteuid() == 0)
		return g_strdup("/var/lib/tally-agent");
	return chosen && *chosen
		       ? g_build_filename(chosen, "tally-agent", NULL)
		       : g_build_filename(g_get_home_dir(), ".local/state/tally-agent", NULL);
}

static Settings *settings_new(void)
{
	Settings *settings = g_new0(Settings, 1);

	settings->captures = g_ptr_array_new_with_free_func((GDestroyNotify)tally_order_free);
	settings->triggers = g_ptr_array_new_with_free_func((GDestroyNotify)trigger_free);
	return settings;
}

Settings *settings_parse(char *const *argv, GError **error)
{
	g_autoptr(Settings) settings = settings_new();

	if (!tally_options_parse(&usage, argv, settings, NULL, error) ||
	    !sections_check(settings, error) || !check_kubernetes(&settings->kubernetes, error) ||
	    (wants_default_capture(settings) && !add_default_capture(settings, error)))
		return NULL;
	sections_separate(settings);
	if (!settings->state)
		settings->state = default_state();
	return g_steal_pointer(&settings);
}

void settings_free(Settings *settings)
{
	if (!settings)
		return;
	tally_options_clear(options, settings);
	g_ptr_array_unref(settings->captures);
	g_ptr_array_unref(settings->triggers);
	g_free(settings);
}

static bool check_includes(const TallyOrder *order, const Settings *settings, GError **error)
{
	const char *name = order->name ?: TALLY_DEFAULT_CAPTURE;

	for (char **text = order->include; text && *text; text++) {
		if (!labeller_check_include(*text, sections_find(settings, name), error)) {
			g_prefix_error(error, "include of the capture '%s': ", name);
			return false;
		}
	}
	return true;
}

static bool check_all_includes(const Settings *settings, GError **error)
{
	for (unsigned i = 0; i < settings->captures->len; i++)
		if (!check_includes(settings->captures->pdata[i], settings, error))
			return false;
	for (unsigned i = 0; i < settings->triggers->len; i++)
		if (!check_includes(((struct trigger *)settings->triggers->pdata[i])->order,
				    settings, error))
			return false;
	return true;
}

static bool check_includes_so_far(const void *data, GError **error)
{
	const Settings *partial = data;

	if (!check_includes(&partial->default_order, partial->whole, error))
		return false;
	for (unsigned i = 0; i < partial->captures->len; i++)
		if (!check_includes(partial->captures->pdata[i], partial->whole, error))
			return false;
	return true;
}

/*
 * Whether an include is right depends on what may come after it, such as a pod-label or a trigger.
 * So it is judged at the end, and the file is read again to find the line of one that is wrong.
 */
bool settings_check_includes(const Settings *settings, char *const *argv, GError **error)
{
	g_autoptr(Settings) partial = settings_new();
	g_autoptr(GError) refusal = NULL;
	struct tally_usage strict = usage;

	if (check_all_includes(settings, &refusal))
		return true;
	partial->whole = settings;
	strict.check = check_includes_so_far;
	/* A pipe cannot be read twice. */
	if (!settings->file || !g_file_test(settings->file, G_FILE_TEST_IS_REGULAR) ||
	    tally_options_parse(&strict, argv, partial, NULL, error))
		g_propagate_error(error, g_steal_pointer(&refusal));
	return false;
}

/* For a switch, a text or a list. */
static bool is_same(const struct tally_option *option, const Settings *a, const Settings *b)
{
	if (option->type == OPTION_SWITCH)
		return G_STRUCT_MEMBER(bool, a, option->offset) ==
		       G_STRUCT_MEMBER(bool, b, option->offset);

	const void *one = G_STRUCT_MEMBER(void *, a, option->offset);
	const void *other = G_STRUCT_MEMBER(void *, b, option->offset);

	if (!one || !other)
		return one == other;
	return option->type == OPTION_LIST ? g_strv_equal(one, other) : g_str_equal(one, other);
}

const char *settings_need_restart(const Settings *running, const Settings *wanted)
{
	for (const struct tally_option *option = options; option->name; option++)
		if (g_strv_contains(restart_keys, option->name) &&
		    !is_same(option, running, wanted))
			return option->name;
	return NULL;
}
