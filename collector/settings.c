#include "collector/settings.h"

#include "collector/metrics/rule.h"
#include "tally/base/options.h"
#include "tally/http/http.h"

#define LEAST_MAX_SIZE (4 * MIB)
#define SHORT_RETENTION_NS (3600 * NS_PER_S) /* `3m` may have been meant as months */

#define AT(field) offsetof(Settings, field)

/* Elsewhere `30` is seconds and `3M` minutes, but here they are more likely days and months. */
static bool check_long_duration(const char *value, GError **error)
{
	const char *months = strchr(value, 'M');
	int64_t ns;

	if (!tally_parse_duration(value, &ns, error))
		return false;
	if (ns && !value[strspn(value, "0123456789. ")])
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"'%s' has no unit\n  write %sd for days, %sh for hours or %ss for "
			"seconds",
			value, value, value, value);
	if (months && !g_ascii_isalpha(months[1]))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' could be months or minutes\n  write months as days, like "
				  "90d, and minutes like 3min",
				  value);
	return true;
}

static const struct tally_option options[] = {
	{ "config", 0, OPTION_TEXT, AT(config), NULL, "FILE", "Read these settings from a file" },
	{ "listen", 0, OPTION_TEXT, AT(listen), "127.0.0.1:7470", "HOST:PORT",
	  "Where to serve; beyond loopback it needs a token, and a certificate or --plain-http",
	  tally_listen_check },
	{ "data", 0, OPTION_TEXT, AT(data), NULL, "DIR",
	  "The data folder (/var/lib/tally-collector for root, else under ~/.local/share)" },
	{ "open", 0, OPTION_TEXT, AT(open), NULL, "PATH",
	  "Serve an export, a recording or a copy of a store, read-only and with no retention" },
	{ "retention", 0, OPTION_DURATION, AT(retention_ns), "30d", "TIME",
	  "How long profiles and counters are kept", check_long_duration },
	{ "raw-retention", 0, OPTION_DURATION, AT(raw_retention_ns), "24h", "TIME",
	  "How long addresses and lines are kept", check_long_duration },
	{ "max-size", 0, OPTION_SIZE, AT(max_size), "20G", "SIZE",
	  "The most disk that an SQLite store may take; 0 for no limit" },
	{ "confirm-expiry", 0, OPTION_SWITCH, AT(confirm_expiry), NULL, NULL,
	  "Let this start erase what a smaller retention or size leaves out" },
	{ "host-expiry", 0, OPTION_DURATION, AT(host_expiry_ns), "24h", "TIME",
	  "How long a silent host is still expected", check_long_duration },
	{ "max-sources", 0, OPTION_NUMBER, AT(max_sources), "1000000", "N",
	  "The most runs of a capture on a host that are kept; 0 for no limit" },
	{ "max-connections", 0, OPTION_NUMBER, AT(max_connections), "25000", "N",
	  "The most clients at once; each host needs two" },
	{ "max-host-rate", 0, OPTION_SIZE, AT(max_host_rate), "4M", "SIZE",
	  "The most that one host may upload in a second, decompressed; 0 for no limit" },
	{ "query-timeout", 0, OPTION_DURATION, AT(query_timeout_ns), "30s", "TIME",
	  "How long a query may run" },
	{ "query-memory", 0, OPTION_SIZE, AT(query_memory), "512M", "SIZE",
	  "How much memory a query may hold" },
	{ "regression-scan", 0, OPTION_DURATION, AT(regression_scan_ns), "10m", "TIME",
	  "How often to scan the last day for the regressions in /metrics; 0 for never" },
	{ "token-file", 0, OPTION_TEXT, AT(token_file), NULL, "FILE",
	  "The admin token (else one is made in the data folder)" },
	{ "ingest-token-file", 0, OPTION_TEXT, AT(ingest_token_file), NULL, "FILE",
	  "The token that agents send" },
	{ "read-token-file", 0, OPTION_TEXT, AT(read_token_file), NULL, "FILE",
	  "The token for queries and the dashboard" },
	{ "tls-cert", 0, OPTION_TEXT, AT(tls_cert), NULL, "FILE",
	  "Serve HTTPS with this PEM certificate chain" },
	{ "tls-key", 0, OPTION_TEXT, AT(tls_key), NULL, "FILE", "The certificate's PEM key" },
	{ "plain-http", 0, OPTION_SWITCH, AT(plain_http), NULL, NULL,
	  "Serve beyond loopback with no certificate, as behind a proxy or a mesh" },
	{ "debuginfod", 0, OPTION_TEXT, AT(debuginfod), NULL, "URLS",
	  "Fetch missing symbols from these debuginfod servers, in turn" },
	{ "clickhouse", 0, OPTION_TEXT, AT(clickhouse), NULL, "URL",
	  "Store in ClickHouse instead of SQLite" },
	{ "clickhouse-cluster", 0, OPTION_TEXT, AT(clickhouse_cluster), NULL, "NAME",
	  "Shard over this ClickHouse cluster" },
	{ "clickhouse-credentials-file", 0, OPTION_TEXT, AT(clickhouse_credentials_file), NULL,
	  "FILE", "Holds USER:PASSWORD for ClickHouse" },
	{ "clickhouse-ca-file", 0, OPTION_TEXT, AT(clickhouse_ca_file), NULL, "FILE",
	  "The CA that signed ClickHouse's certificate" },
	{ "migrate", 0, OPTION_SWITCH, AT(migrate), NULL, NULL,
	  "Copy the SQLite store in --data into ClickHouse, and exit" },
	{ "check", 0, OPTION_SWITCH, AT(check), NULL, NULL,
	  "Verify the whole store, name what is damaged, and exit" },
	{ 0 },
};

struct rule {
	bool broken;
	const char *text;
};

static bool obey(const struct rule *rules, size_t n_rules, GError **error)
{
	for (size_t i = 0; i < n_rules; i++)
		if (rules[i].broken)
			return tally_fail(error, TALLY_ERROR_INVALID, "%s", rules[i].text);
	return true;
}

static bool check_ranges(const void *data, GError **error)
{
	const Settings *settings = data;
	const struct rule rules[] = {
		{ settings->retention_ns < NS_PER_S, "--retention must be at least 1s" },
		{ settings->max_size && settings->max_size < LEAST_MAX_SIZE,
		  "--max-size must be at least 4M, or 0 for no limit" },
		{ settings->host_expiry_ns <= 0, "--host-expiry must be more than 0" },
		{ settings->query_timeout_ns <= 0, "--query-timeout must be more than 0" },
		{ !settings->query_memory, "--query-memory must be more than 0" },
		{ !settings->max_connections, "--max-connections must be more than 0" },
	};

	return obey(rules, G_N_ELEMENTS(rules), error);
}

static bool section_key(void *settings, const char *section, const char *key, const char *value,
			GError **error)
{
	return metric_rules_set(((Settings *)settings)->metric_rules, section, key, value, error);
}

static const struct tally_usage usage = {
	.synopsis = "",
	.summary = "Stores what Tally's agents send, and answers queries and the dashboard.",
	.examples = "  tally-collector --data ./data\n"
		    "  tally-collector --listen 0.0.0.0:7470 --token-file admin.token \\\n"
		    "      --ingest-token-file ingest.token --tls-cert cert.pem --tls-key key.pem\n"
		    "  curl 'http://127.0.0.1:7470/v1/profile?format=top&from=-15m'",
	.options = options,
	.section_key = section_key,
	.check = check_ranges,
};

void settings_clear(Settings *settings)
{
	tally_options_clear(options, settings);
	g_clear_pointer(&settings->metric_rules, g_ptr_array_unref);
}

/* Only once all are read, since a key may come before the one that it needs. */
static bool check_companions(const Settings *settings, GError **error)
{
	const struct rule rules[] = {
		{ !settings->tls_cert != !settings->tls_key,
		  "--tls-cert and --tls-key go together" },
		{ settings->migrate && !settings->clickhouse, "--migrate needs --clickhouse URL" },
		{ settings->migrate && settings->check, "give --check or --migrate, not both" },
		{ settings->open && (settings->data || settings->clickhouse || settings->check),
		  "--open serves one file, so it takes no --data, --clickhouse or --check" },
		{ !settings->clickhouse &&
			  (settings->clickhouse_cluster || settings->clickhouse_credentials_file ||
			   settings->clickhouse_ca_file),
		  "the other --clickhouse-* settings need --clickhouse URL" },
	};

	return obey(rules, G_N_ELEMENTS(rules), error);
}

bool settings_parse(Settings *settings, char **argv, GError **error)
{
	settings->metric_rules = metric_rules_new();
	if (!tally_options_parse(&usage, argv, settings, NULL, error) ||
	    !check_companions(settings, error))
		return false;
	for (char **word = argv; *word; word++)
		settings->confirmed_by_flag |= g_str_has_prefix(*word, "--confirm-expiry");
	if (settings->retention_ns < SHORT_RETENTION_NS)
		g_message("profiles and counters are kept for only %.0f seconds (--retention %s)",
			  (double)settings->retention_ns / NS_PER_S,
			  tally_duration_text(settings->retention_ns).text);
	return true;
}

struct store_options settings_store_options(const Settings *settings)
{
	return (struct store_options){
		.data_dir = settings->data,
		.clickhouse_url = settings->clickhouse,
		.clickhouse_cluster = settings->clickhouse_cluster,
		.clickhouse_credentials_file = settings->clickhouse_credentials_file,
		.clickhouse_ca_file = settings->clickhouse_ca_file,
		.retention_ns = settings->retention_ns,
		.raw_retention_ns = settings->raw_retention_ns,
		.max_bytes = settings->max_size,
		.max_sources = settings->max_sources,
		.confirmation = !settings->confirm_expiry     ? NOT_CONFIRMED
				: settings->confirmed_by_flag ? CONFIRMED_BY_FLAG
							      : CONFIRMED_IN_CONFIG,
	};
}
