/* tally-collector: reads the settings, puts the parts together, and serves until it is stopped. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/api/v1/api.h"
#include "collector/fleet/fleet.h"
#include "collector/ingest/ingest.h"
#include "collector/store/clickhouse/migration.h"
#include "collector/store/keeper.h"
#include "collector/symbols/child.h"
#include "collector/web/dashboard.h"
#include "tally/base/file.h"
#include "tally/base/log.h"
#include "tally/base/options.h"
#include "tally/base/version.h"
#include "tally/http/metrics.h"

#define SPARE_DESCRIPTORS 256 /* for the store, and for whatever else is not a client */
#define MAX_BUFFERED_BYTES (256 * MIB)
#define LEAST_MAX_SIZE (4 * MIB)

typedef struct {
	char *config, *listen, *data, *debuginfod;
	char *clickhouse, *clickhouse_cluster, *clickhouse_credentials_file, *clickhouse_ca_file;
	int64_t retention_ns, raw_retention_ns, host_expiry_ns, query_timeout_ns;
	uint64_t max_size, max_sources, max_connections, query_memory;
	char *token_file, *ingest_token_file, *read_token_file, *tls_cert, *tls_key;
	bool migrate;
} Settings;

#define AT(field) offsetof(Settings, field)

static const struct tally_option options[] = {
	{ "config", 0, OPTION_TEXT, AT(config), NULL, "FILE", "Read these settings from a file" },
	{ "listen", 0, OPTION_TEXT, AT(listen), "127.0.0.1:7470", "HOST:PORT",
	  "Where to serve; beyond loopback it needs a token", tally_listen_check },
	{ "data", 0, OPTION_TEXT, AT(data), NULL, "DIR",
	  "The data folder (/var/lib/tally-collector for root, else under ~/.local/share)" },
	{ "retention", 0, OPTION_DURATION, AT(retention_ns), "30d", "TIME",
	  "How long profiles and counters are kept" },
	{ "raw-retention", 0, OPTION_DURATION, AT(raw_retention_ns), "24h", "TIME",
	  "How long addresses and lines are kept" },
	{ "max-size", 0, OPTION_SIZE, AT(max_size), "20G", "SIZE",
	  "The most disk that an SQLite store may take; 0 for no limit" },
	{ "host-expiry", 0, OPTION_DURATION, AT(host_expiry_ns), "24h", "TIME",
	  "How long a silent host is still expected" },
	{ "max-sources", 0, OPTION_NUMBER, AT(max_sources), "1000000", "N",
	  "The most runs of a capture on a host that are kept; 0 for no limit" },
	{ "max-connections", 0, OPTION_NUMBER, AT(max_connections), "25000", "N",
	  "The most clients at once; each host needs two" },
	{ "query-timeout", 0, OPTION_DURATION, AT(query_timeout_ns), "30s", "TIME",
	  "How long a query may run" },
	{ "query-memory", 0, OPTION_SIZE, AT(query_memory), "512M", "SIZE",
	  "How much memory a query may hold" },
	{ "token-file", 0, OPTION_TEXT, AT(token_file), NULL, "FILE",
	  "The admin token (else one is made in the data folder)" },
	{ "ingest-token-file", 0, OPTION_TEXT, AT(ingest_token_file), NULL, "FILE",
	  "The token that agents send" },
	{ "read-token-file", 0, OPTION_TEXT, AT(read_token_file), NULL, "FILE",
	  "The token for queries and the dashboard" },
	{ "tls-cert", 0, OPTION_TEXT, AT(tls_cert), NULL, "FILE",
	  "Serve HTTPS with this PEM certificate chain" },
	{ "tls-key", 0, OPTION_TEXT, AT(tls_key), NULL, "FILE", "The certificate's PEM key" },
	{ "debuginfod", 0, OPTION_TEXT, AT(debuginfod), NULL, "URL",
	  "Fetch missing symbols from this debuginfod server" },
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

static const struct tally_usage usage = {
	.synopsis = "",
	.summary = "Stores what Tally's agents send, and answers queries and the dashboard.",
	.examples = "  tally-collector --data ./data\n"
		    "  tally-collector --listen 0.0.0.0:7470 --token-file admin.token \\\n"
		    "      --ingest-token-file ingest.token --tls-cert cert.pem --tls-key key.pem\n"
		    "  curl 'http://127.0.0.1:7470/v1/profile?format=top&from=-15m'",
	.options = options,
	.check = check_ranges,
};

static void settings_clear(Settings *settings)
{
	tally_options_clear(options, settings);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Settings, settings_clear)

/* Only once all are read, since a key may come before the one that it needs. */
static bool check_companions(const Settings *settings, GError **error)
{
	const struct rule rules[] = {
		{ !settings->tls_cert != !settings->tls_key,
		  "--tls-cert and --tls-key go together" },
		{ settings->migrate && !settings->clickhouse, "--migrate needs --clickhouse URL" },
		{ !settings->clickhouse &&
			  (settings->clickhouse_cluster || settings->clickhouse_credentials_file ||
			   settings->clickhouse_ca_file),
		  "the other --clickhouse-* settings need --clickhouse URL" },
	};

	return obey(rules, G_N_ELEMENTS(rules), error);
}

static bool claim_data_dir(Settings *settings, GError **error)
{
	if (!settings->data)
		settings->data = g_build_filename(geteuid() ? g_get_user_data_dir() : "/var/lib",
						  "tally-collector", NULL);
	return tally_folder_claim(settings->data, "data", "collector", error);
}

/* Raises the limit on descriptors, and returns how many connections it leaves room for. */
static unsigned make_room_for(uint64_t connections)
{
	struct rlimit limit;
	uint64_t room;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	room = limit.rlim_cur - MIN(SPARE_DESCRIPTORS, limit.rlim_cur / 2);
	if (room < connections)
		g_message("the limit on open files leaves room for %u connections, or %u hosts",
			  (unsigned)room, (unsigned)room / 2);
	return MIN(MIN(room, connections), INT_MAX);
}

static TallyServer *make_server(const Settings *settings, GError **error)
{
	g_autofree char *made_token_file = g_build_filename(settings->data, "admin-token", NULL);
	const struct tally_server_options server = {
		.listen = settings->listen,
		.admin_token_file = settings->token_file,
		.ingest_token_file = settings->ingest_token_file,
		.read_token_file = settings->read_token_file,
		.made_token_file = made_token_file,
		.open_on_loopback = !settings->token_file && !settings->ingest_token_file &&
				    !settings->read_token_file,
		.tls_cert_file = settings->tls_cert,
		.tls_key_file = settings->tls_key,
		.max_connections = make_room_for(settings->max_connections),
		/* Ingest workers mostly wait for a commit, which they share. */
		.workers = { [LANE_QUICK] = 4,
			     [LANE_INGEST] = settings->clickhouse ? 256 : 16,
			     [LANE_QUERY] = CLAMP(g_get_num_processors(), 2, 8),
			     [LANE_SLOW] = 2 },
		.max_buffered_bytes = MAX_BUFFERED_BYTES,
	};

	return tally_server_new(&server, error);
}

static struct store_options store_options_of(const Settings *settings)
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
	};
}

/* The parts that have metrics. */
struct parts {
	TallyServer *server;
	Keeper *keeper;
	Ingest *ingest;
	Fleet *fleet;
	const struct api *api;
};

static bool get_metrics(TallyRequest *request, void *context, GError **error)
{
	const struct parts *parts = context;
	GString *out = g_string_new(NULL);

	tally_metric_family(out, "tally_collector_build_info", "gauge", "The collector's version.");
	tally_metric_value(out, "tally_collector_build_info", 1, "version", TALLY_VERSION, NULL);
	tally_server_metrics(parts->server, out, "tally_collector");
	ingest_metrics(parts->ingest, out);
	keeper_metrics(parts->keeper, out);
	fleet_metrics(parts->fleet, out);
	api_metrics(parts->api, out);
	tally_reply(request, 200, TALLY_METRICS_TYPE, g_string_free_to_bytes(out));
	return true;
}

static const struct tally_route routes[] = {
	{ "GET", "/healthz", ACCESS_PUBLIC, LANE_QUICK, .handler = tally_get_health },
	{ "GET", "/metrics", ACCESS_READ, LANE_QUICK, .handler = get_metrics },
};

static bool serve(const Settings *settings, TallyServer *server, Store *store,
		  const sigset_t *signals, GError **error)
{
	g_autoptr(Symbols) symbols = symbols_new(store, settings->debuginfod, error);

	if (!symbols)
		return false;

	g_autoptr(Keeper) keeper = keeper_start(store);
	g_autoptr(Ingest) ingest = ingest_new(store);
	g_autoptr(Fleet) fleet = fleet_new(store);
	struct api api = { { store, symbols, settings->host_expiry_ns, settings->query_timeout_ns,
			     settings->query_memory },
			   ingest };
	struct parts parts = { server, keeper, ingest, fleet, &api };
	int received;

	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), &parts);
	ingest_add_routes(ingest, server);
	api_add_routes(&api, server);
	symbols_add_routes(symbols, server);
	dashboard_add_routes(server);
	fleet_add_routes(fleet, server);

	if (!tally_server_start(server, error))
		return false;
	g_message("listening on %s", tally_server_url(server));
	while (sigwait(signals, &received) == 0 && received == SIGHUP)
		g_message("settings are read only at the start: restart to apply them");
	g_message("stopping");
	tally_server_stop(server);
	return true;
}

static bool run(char **argv, GError **error)
{
	g_auto(Settings) settings = { 0 };
	g_autoptr(TallyServer) server = NULL;
	g_autoptr(Store) store = NULL;
	sigset_t signals;

	if (!tally_options_parse(&usage, argv, &settings, NULL, error) ||
	    !check_companions(&settings, error) || !claim_data_dir(&settings, error))
		return false;

	const struct store_options store_options = store_options_of(&settings);
	if (settings.migrate)
		return migration_run(&store_options, error);
	/* Before any thread starts, so that all inherit the mask. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	server = make_server(&settings, error);
	store = server ? store_open(&store_options, error) : NULL;
	return store && serve(&settings, server, store, &signals, error);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;

	if (g_strcmp0(argv[1], SYMBOL_CHILD_ARGUMENT) == 0)
		return symbol_child_main();
	tally_log_init("tally-collector");
	/* Both then come back as errors of the write that caused them. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return run(argv, &error) ? 0 : tally_error_print(error);
}
