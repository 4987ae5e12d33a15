/* tally-collector: reads the settings, puts the parts together, and serves until it is stopped. */
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/api/otlp/otlp.h"
#include "collector/api/pyroscope/pusher.h"
#include "collector/api/pyroscope/pyroscope.h"
#include "collector/api/v1/api.h"
#include "collector/export/open.h"
#include "collector/fleet/fleet.h"
#include "collector/ingest/ingest.h"
#include "collector/metrics/weights.h"
#include "collector/regressions/watch.h"
#include "collector/settings.h"
#include "collector/store/check.h"
#include "collector/store/maintenance.h"
#include "collector/store/migrate/migrate.h"
#include "collector/store/rollup/rollups.h"
#include "collector/symbols/child.h"
#include "collector/tokens/tokens.h"
#include "collector/web/dashboard.h"
#include "tally/base/file.h"
#include "tally/base/log.h"
#include "tally/base/version.h"
#include "tally/http/metrics.h"

#define SPARE_DESCRIPTORS 256 /* for the store, and for whatever else is not a client */
#define RELOAD_S 1	      /* between readings of the token files and the certificate */
#define MAX_BUFFERED_BYTES (256 * MIB)

static void default_data_dir(Settings *settings)
{
	if (!settings->data)
		settings->data = g_build_filename(geteuid() ? g_get_user_data_dir() : "/var/lib",
						  "tally-collector", NULL);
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
	bool given =
		settings->token_file || settings->ingest_token_file || settings->read_token_file;
	g_autofree char *admin = g_build_filename(settings->data, "admin-token", NULL);
	g_autofree char *ingest = g_build_filename(settings->data, "ingest-token", NULL);
	g_autofree char *read = g_build_filename(settings->data, "read-token", NULL);
	const struct tally_server_options server = {
		.listen = settings->listen,
		.token_files = { [ACCESS_READ] = settings->read_token_file,
				 [ACCESS_INGEST] = settings->ingest_token_file,
				 [ACCESS_ADMIN] = settings->token_file },
		.made_token_files = { [ACCESS_READ] = given ? NULL : read,
				      [ACCESS_INGEST] = given ? NULL : ingest,
				      [ACCESS_ADMIN] = admin },
		.tokenless = given ? TOKENLESS_NOBODY : TOKENLESS_OWNER,
		.plain_http = settings->plain_http,
		.tls_cert_file = settings->tls_cert,
		.tls_key_file = settings->tls_key,
		.read_only =
			settings->open
				? "this collector serves a file, with --open, and changes nothing"
				: NULL,
		.max_connections = make_room_for(settings->max_connections),
		/* Ingest workers mostly wait for a commit, which they share. */
		.workers = { [POOL_QUICK] = 4,
			     [POOL_INGEST] = settings->clickhouse ? 256 : 16,
			     [POOL_QUERY] = CLAMP(g_get_num_processors(), 2, 8),
			     [POOL_SLOW] = 2,
			     [POOL_STREAM] = 2 },
		.max_buffered_bytes = MAX_BUFFERED_BYTES,
	};

	return tally_server_new(&server, error);
}

/* The parts that have metrics. */
struct parts {
	TallyServer *server;
	Maintenance *maintenance;
	Rollups *rollups;
	Ingest *ingest;
	Fleet *fleet;
	const struct api *api;
	Watch *watch;
	Weights *weights;
};

static bool get_metrics(TallyRequest *request, void *context, GError **error)
{
	const struct parts *parts = context;
	GString *out = g_string_new(NULL);

	tally_metric_family(out, "tally_collector_build_info", "gauge", "The collector's version.");
	tally_metric_value(out, "tally_collector_build_info", 1, "version", TALLY_VERSION, NULL);
	tally_server_metrics(parts->server, out, "tally_collector");
	ingest_metrics(parts->ingest, out);
	if (parts->maintenance)
		maintenance_metrics(parts->maintenance, out);
	rollups_metrics(parts->rollups, out);
	fleet_metrics(parts->fleet, out);
	api_metrics(parts->api, out);
	watch_metrics(parts->watch, out);
	weights_metrics(parts->weights, out);
	tally_reply(request, 200, TALLY_METRICS_TYPE, g_string_free_to_bytes(out));
	return true;
}

/* A damaged store still serves, and a restart would not help it, so the status stays 200. */
static bool get_health(TallyRequest *request, void *context, GError **error)
{
	static const char damaged[] = "damaged: run tally-collector --check\n";
	const struct parts *parts = context;

	if (!parts->maintenance || !maintenance_count_damage(parts->maintenance))
		return tally_get_health(request, NULL, error);
	tally_reply(request, 200, "text/plain; charset=utf-8",
		    g_bytes_new_static(damaged, strlen(damaged)));
	return true;
}

static const struct tally_route routes[] = {
	{ "GET", "/healthz", ACCESS_PUBLIC, POOL_QUICK, .handler = get_health },
	{ "GET", "/metrics", ACCESS_READ, POOL_QUICK, .handler = get_metrics },
};

static void wait_for_stop(TallyServer *server, const sigset_t *signals)
{
	for (;;) {
		int received = sigtimedwait(signals, NULL, &(struct timespec){ RELOAD_S });

		if (received == SIGINT || received == SIGTERM)
			return;
		if (received == SIGHUP)
			g_message(
				"token files and the certificate are read again when they change, "
				"and other settings only at the start: restart to apply them");
		tally_server_reload_credentials(server);
	}
}

static bool serve(const Settings *settings, TallyServer *server, Store *store,
		  const struct opened_data *opened, const sigset_t *signals, GError **error)
{
	g_autoptr(Symbols) symbols = symbols_new(store, settings->debuginfod, error);

	if (!symbols)
		return false;

	g_autoptr(Rollups) rollups = rollups_new(store, symbols, ROLLUP_LIMITS);
	g_autoptr(Maintenance) maintenance = opened ? NULL : maintenance_new(store, error);

	if (!maintenance && !opened)
		return false;

	g_autoptr(Ingest) ingest = ingest_new(store, settings->max_host_rate);
	g_autoptr(Fleet) fleet = fleet_new(store);
	g_autoptr(Tokens) tokens = tokens_new(store);
	struct api api = { { store, symbols, rollups_cache(rollups), settings->host_expiry_ns,
			     settings->query_timeout_ns, settings->query_memory, opened },
			   ingest };
	g_autoptr(Watch) watch = watch_start(&api.context, settings->regression_scan_ns);
	g_autoptr(Weights) weights = weights_new(settings->metric_rules, symbols);
	struct parts parts = { server, maintenance, rollups, ingest, fleet, &api, watch, weights };

	ingest_observe(ingest, weights_add_batch, weights);
	tally_server_add_routes(server, routes, G_N_ELEMENTS(routes), &parts);
	ingest_add_routes(ingest, server);
	pusher_add_routes(ingest, server);
	otlp_add_routes(ingest, server);
	api_add_routes(&api, server);
	tally_server_add_routes(server, pyroscope_routes, pyroscope_n_routes, &api.context);
	symbols_add_routes(symbols, server);
	dashboard_add_routes(server);
	fleet_add_routes(fleet, server);
	tokens_add_routes(tokens, server);

	if (!tally_server_start(server, error))
		return false;
	rollups_start(rollups);
	g_message("listening on %s", tally_server_url(server));
	wait_for_stop(server, signals);
	g_message("stopping");
	tally_server_stop(server);
	return true;
}

/* Before any thread starts, so that all inherit the mask. */
static void block_signals(sigset_t *signals)
{
	sigemptyset(signals);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGTERM);
	sigaddset(signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, signals, NULL);
}

static bool serve_file(Settings *settings, GError **error)
{
	sigset_t signals;

	block_signals(&signals);

	g_autoptr(Opened) opened = opened_new(settings->open, error);

	if (!opened)
		return false;
	settings->data = g_strdup(opened->folder);

	g_autoptr(TallyServer) server = make_server(settings, error);

	return server && serve(settings, server, opened->store, &opened->data, &signals, error);
}

static bool run(char **argv, GError **error)
{
	g_auto(Settings) settings = { 0 };
	g_autoptr(TallyServer) server = NULL;
	g_autoptr(Store) store = NULL;
	sigset_t signals;

	if (!settings_parse(&settings, argv, error))
		return false;
	if (settings.open)
		return serve_file(&settings, error);
	default_data_dir(&settings);

	const struct store_options store_options = settings_store_options(&settings);
	/* It only reads, so it may run beside the collector that has claimed the folder. */
	if (settings.check)
		return check_store(&store_options, error);
	if (!tally_folder_claim(settings.data, "data", "collector", error))
		return false;
	if (settings.migrate)
		return migrate_to_clickhouse(&store_options, error);
	/* It may take long, and SIGINT or SIGTERM may safely end it. */
	if (!migrate_upgrade(&store_options, error))
		return false;
	block_signals(&signals);
	server = make_server(&settings, error);
	store = server ? store_open(&store_options, error) : NULL;
	return store && serve(&settings, server, store, NULL, &signals, error);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	sigset_t reload;

	if (g_strcmp0(argv[1], SYMBOL_CHILD_ARGUMENT) == 0)
		return symbol_child_main();
	/* A reload that is asked for during the start waits for it. */
	sigemptyset(&reload);
	sigaddset(&reload, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &reload, NULL);
	tally_log_init("tally-collector");
	/* By default each thread's arena keeps the large arrays of its largest query for ever. */
	mallopt(M_MMAP_THRESHOLD, 4 * MIB);
	mallopt(M_TRIM_THRESHOLD, 8 * MIB);
	/* Both then come back as errors of the write that caused them. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return run(argv, &error) ? 0 : tally_error_print(error);
}
