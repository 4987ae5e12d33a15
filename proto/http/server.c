/* The server's life: its I/O thread, its workers, and an orderly stop. */
#include "proto/http/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/http/errors.h"
#include "proto/http/listener.h"
#include "proto/http/token.h"
#include "tally/base/file.h"
#include "tally/http/metrics.h"

#define DEFAULT_CONNECTIONS 64
#define DEFAULT_BUFFERED_BYTES (16 * MIB)
/* Connections past the limit that are still accepted, to be told so. */
#define SPARE_CONNECTIONS 64
/* Bounds a request's first line and headers. */
#define CONNECTION_BYTES (24 * KIB)
#define MAX_PEM_BYTES MIB
#define SWEEP_MS 1000
#define STOP_NS (2 * NS_PER_S)
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

static void handle(void *data, void *user)
{
	TallyRequest *request = data;
	TallyServer *server = user;
	const struct route *route = request->route;
	g_autoptr(GError) error = NULL;

	/* In a stop, what has not begun is left for the I/O thread to refuse. */
	if (!g_atomic_int_get(&server->refusing) &&
	    !route->spec->handler(request, route->context, &error)) {
		if (!error)
			tally_error_set(&error, TALLY_ERROR_FAILED, "the request failed");
		if (error_status(error) == MHD_HTTP_INTERNAL_SERVER_ERROR)
			g_warning("%s %s: %s", route->spec->method, route->spec->path,
				  error->message);
		tally_reply_error(request, error);
	}
	request_unref(request);
}

static bool read_tls(TallyServer *server, const struct tally_server_options *options,
		     GError **error)
{
	if (!options->tls_cert_file && !options->tls_key_file)
		return true;
	if (!options->tls_cert_file || !options->tls_key_file)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "TLS needs both --tls-cert and --tls-key");
	server->tls_cert =
		tally_file_read(options->tls_cert_file, "certificate", MAX_PEM_BYTES, error);
	if (server->tls_cert)
		server->tls_key =
			tally_file_read(options->tls_key_file, "key", MAX_PEM_BYTES, error);
	return server->tls_key;
}

static bool open_gate(TallyServer *server, const struct tally_server_options *options,
		      GError **error)
{
	bool guarded =
		options->admin_token_file || options->ingest_token_file || options->read_token_file;
	char *tokens[TALLY_ACCESSES] = { 0 };
	g_autofree char *bound = NULL;

	server->listen_fd = listener_open(options->listen, !guarded, &bound, error);
	if (server->listen_fd < 0)
		return false;
	server->url = g_strconcat(server->tls_cert ? "https://" : "http://", bound, NULL);

	bool loopback = listener_is_loopback(bound);
	bool has_tokens = token_read_all(options, tokens, error);

	if (has_tokens && !loopback && !server->tls_cert)
		g_warning("without --tls-cert, tokens and profiles cross the network in the clear");
	gate_init(&server->gate, tokens, loopback && options->open_on_loopback);
	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		g_free(tokens[access]);
	return has_tokens;
}

TallyServer *tally_server_new(const struct tally_server_options *options, GError **error)
{
	g_autoptr(TallyServer) server = g_new0(TallyServer, 1);

	server->listen_fd = -1;
	server->options.max_connections = options->max_connections ?: DEFAULT_CONNECTIONS;
	server->options.max_buffered_bytes = options->max_buffered_bytes ?: DEFAULT_BUFFERED_BYTES;
	g_mutex_init(&server->lanes_lock);
	if (!read_tls(server, options, error) || !open_gate(server, options, error))
		return NULL;
	for (size_t i = 0; i < TALLY_LANES; i++)
		server->lanes[i] = g_thread_pool_new(handle, server,
						     (int)MAX(options->workers[i], 1), FALSE, NULL);
	return g_steal_pointer(&server);
}

void tally_server_add_routes(TallyServer *server, const struct tally_route *routes, size_t n_routes,
			     void *context)
{
	for (size_t i = 0; i < n_routes; i++) {
		struct route route = { &routes[i], context };

		g_array_append_val(server->gate.routes, route);
	}
}

/* Sleeps for as long as nothing can be due: an idle server costs nothing. */
static void wait_for_work(TallyServer *server, int max_ms)
{
	struct pollfd fds[] = {
		{ MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN },
		{ server->outbox->wake_fd, POLLIN },
	};
	MHD_UNSIGNED_LONG_LONG due_ms;
	int timeout_ms = server->connections.length ? max_ms : -1;
	eventfd_t wakes;

	if (MHD_get_timeout(server->daemon, &due_ms) == MHD_YES)
		timeout_ms = (int)MIN(due_ms, (unsigned)max_ms);
	if (poll(fds, G_N_ELEMENTS(fds), timeout_ms) > 0 && fds[1].revents)
		eventfd_read(fds[1].fd, &wakes);
}

static void deliver_replies(TallyServer *server)
{
	for (TallyRequest *request; (request = outbox_take(server->outbox));) {
		connection_deliver(request);
		request_unref(request);
	}
}

static void *serve(void *data)
{
	TallyServer *server = data;
	int64_t sweep_ns = 0;
	sigset_t all;

	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	while (!g_atomic_int_get(&server->closing)) {
		wait_for_work(server, SWEEP_MS);
		deliver_replies(server);
		MHD_run(server->daemon);
		if (tally_monotonic_ns() >= sweep_ns) {
			connection_sweep(server);
			sweep_ns = tally_monotonic_ns() + SWEEP_MS * NS_PER_MS;
		}
	}

	int64_t end_ns = tally_monotonic_ns() + STOP_NS;

	deliver_replies(server);
	connection_sweep(server);
	while (MHD_run(server->daemon) == MHD_YES && server->n_requests &&
	       tally_monotonic_ns() < end_ns)
		wait_for_work(server, 10);
	return NULL;
}

bool tally_server_start(TallyServer *server, GError **error)
{
	int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0,
		  server->tls_cert ? (void *)g_bytes_get_data(server->tls_cert, NULL) : NULL },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0,
		  server->tls_key ? (void *)g_bytes_get_data(server->tls_key, NULL) : NULL },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END },
	};

	if (wake_fd < 0)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot start the server: %s",
				  g_strerror(errno));
	server->outbox = outbox_new(wake_fd);
	server->daemon = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (server->tls_cert ? MHD_USE_TLS : 0), 0,
		NULL, NULL, connection_access, server, MHD_OPTION_LISTEN_SOCKET, server->listen_fd,
		MHD_OPTION_CONNECTION_LIMIT, server->options.max_connections + SPARE_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
		connection_changed, server, MHD_OPTION_URI_LOG_CALLBACK, connection_began_request,
		server, MHD_OPTION_NOTIFY_COMPLETED, connection_ended_request, server,
		MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, MHD_OPTION_ARRAY,
		server->tls_cert ? tls : &tls[G_N_ELEMENTS(tls) - 1], MHD_OPTION_END);
	server->listen_fd = -1;
	if (!server->daemon && server->tls_cert)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "cannot use the TLS certificate and key\n  "
				  "both must be PEM and belong together, and the key must have no "
				  "passphrase");
	if (!server->daemon)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot start the server: %s",
				  g_strerror(errno));
	server->thread = g_thread_new("http", serve, server);
	return true;
}

const char *tally_server_url(const TallyServer *server)
{
	return server->url;
}

void tally_server_stop(TallyServer *server)
{
	g_mutex_lock(&server->lanes_lock);
	g_atomic_int_set(&server->refusing, 1);
	g_mutex_unlock(&server->lanes_lock);
	for (size_t i = 0; i < TALLY_LANES; i++)
		if (server->lanes[i])
			g_thread_pool_free(g_steal_pointer(&server->lanes[i]), FALSE, TRUE);
	g_atomic_int_set(&server->closing, 1);
	if (server->thread) {
		eventfd_write(server->outbox->wake_fd, 1);
		g_thread_join(g_steal_pointer(&server->thread));
	}
	g_clear_pointer(&server->daemon, MHD_stop_daemon);
	g_clear_pointer(&server->outbox, outbox_close);
}

void tally_server_free(TallyServer *server)
{
	if (!server)
		return;
	tally_server_stop(server);
	if (server->listen_fd >= 0)
		close(server->listen_fd);
	gate_clear(&server->gate);
	g_mutex_clear(&server->lanes_lock);
	g_bytes_unref(server->tls_cert);
	g_bytes_unref(server->tls_key);
	g_free(server->url);
	g_free(server);
}

static double load(const uint64_t *counter)
{
	return (double)__atomic_load_n(counter, __ATOMIC_RELAXED);
}

static void append_metric(GString *out, const char *prefix, const char *suffix, const char *help,
			  const uint64_t *counter)
{
	g_autofree char *name = g_strconcat(prefix, suffix, NULL);

	tally_metric(out, name, help, load(counter));
}

void tally_server_metrics(TallyServer *server, GString *out, const char *prefix)
{
	static const char *const classes[] = { [2] = "2xx", "3xx", "4xx", "5xx" };
	g_autofree char *name = g_strconcat(prefix, "_http_replies_total", NULL);

	tally_metric_family(out, name, "counter", "Replies, by route and class of status.");
	for (size_t i = 0; i < server->gate.routes->len; i++) {
		const struct route *route = &g_array_index(server->gate.routes, struct route, i);

		for (size_t status = 2; status < G_N_ELEMENTS(classes); status++)
			if (status == 2 || load(&route->replies[status]))
				tally_metric_value(out, name, load(&route->replies[status]),
						   "method", route->spec->method, "route",
						   route->spec->path, "status", classes[status],
						   NULL);
	}
	append_metric(out, prefix, "_http_unrouted_total",
		      "Requests refused before any route was found.", &server->unrouted);
	append_metric(out, prefix, "_http_connections", "Open connections.",
		      &server->n_connections);
	append_metric(out, prefix, "_http_over_limit_total",
		      "Requests refused because too many connections were open.",
		      &server->over_limit);
	append_metric(out, prefix, "_http_slow_clients_total",
		      "Connections closed for being too slow.", &server->slow_clients);
}
