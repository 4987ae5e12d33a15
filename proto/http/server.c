/* The server's life: its I/O thread, its workers, and an orderly stop. */
#include "proto/http/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/http/errors.h"
#include "proto/http/listener.h"
#include "tally/http/metrics.h"

#define DEFAULT_CONNECTIONS 64
#define DEFAULT_BUFFERED_BYTES (16 * MIB)
/*
 * libmicrohttpd's memory for a connection holds the headers, their index, and those of the reply.
 */
#define CONNECTION_BYTES (MAX_HEADER_BYTES + 4 * KIB)
#define SWEEP_MS 1000
#define STOP_NS (2 * NS_PER_S)
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define CERTIFICATE_REMEDY                                                                         \
	"\n  make a certificate, with the name by which clients reach this host:"                  \
	"\n    openssl req -x509 -newkey rsa:2048 -nodes -days 825 -keyout key.pem -out cert.pem " \
	"-subj /CN=tally -addext subjectAltName=DNS:$(hostname)"                                   \
	"\n  then have clients trust cert.pem, and add: --tls-cert cert.pem --tls-key key.pem"     \
	"\n  or, behind a proxy or a mesh that encrypts, add --plain-http"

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

/* Beyond loopback, anyone on the network can connect, and can read what is not encrypted. */
static bool check_exposure(const struct tally_server_options *options, GError **error)
{
	bool has_token = false, exposed = !options->tls_cert_file && !options->plain_http;

	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		has_token = has_token || options->token_files[access];
	if (has_token && !exposed)
		return true;
	return tally_fail(
		error, TALLY_ERROR_INVALID, "will not listen on %s without %s%s%s", options->listen,
		!exposed ? "a token: anyone could connect"
		: has_token
			? "a certificate: tokens and profiles would cross the network in the clear"
			: "a token and a certificate: anyone could connect, or listen in",
		has_token ? "" : "\n  give --token-file, or listen on 127.0.0.1",
		exposed ? CERTIFICATE_REMEDY : "");
}

static bool start_listening(TallyServer *server, const struct tally_server_options *options,
			    GError **error)
{
	g_autoptr(AddressList) address = listener_resolve(options->listen, error);
	g_autofree char *bound = NULL;

	if (!address)
		return false;

	bool loopback = address_is_loopback(address->ai_addr);

	if (!loopback && !check_exposure(options, error))
		return false;
	server->listen_fd = listener_open(address, &bound, error);
	if (server->listen_fd < 0)
		return false;
	server->url = g_strconcat(server->tls ? "https://" : "http://", bound, NULL);
	server->auth.tokenless = loopback ? options->tokenless : TOKENLESS_NOBODY;
	return true;
}

TallyServer *tally_server_new(const struct tally_server_options *options, GError **error)
{
	g_autoptr(TallyServer) server = g_new0(TallyServer, 1);

	server->listen_fd = -1;
	server->options.max_connections = options->max_connections ?: DEFAULT_CONNECTIONS;
	server->options.max_buffered_bytes = options->max_buffered_bytes ?: DEFAULT_BUFFERED_BYTES;
	server->options.read_only = g_intern_string(options->read_only);
	g_mutex_init(&server->pools_lock);
	server->routes = g_array_new(FALSE, TRUE, sizeof(struct route));
	if ((options->tls_cert_file || options->tls_key_file) &&
	    !(server->tls = tls_open(options->tls_cert_file, options->tls_key_file, error)))
		return NULL;
	if (!start_listening(server, options, error) || !auth_open(&server->auth, options, error))
		return NULL;
	for (size_t i = 0; i < TALLY_POOLS; i++)
		server->pools[i] = g_thread_pool_new(handle, server,
						     (int)MAX(options->workers[i], 1), FALSE, NULL);
	return g_steal_pointer(&server);
}

void tally_server_add_routes(TallyServer *server, const struct tally_route *routes, size_t n_routes,
			     void *context)
{
	for (size_t i = 0; i < n_routes; i++) {
		struct route route = { &routes[i], context };

		g_array_append_val(server->routes, route);
	}
}

void tally_server_accept_host_tokens(TallyServer *server, tally_host_token_lookup lookup,
				     void *context)
{
	server->auth.host_token_lookup = lookup;
	server->auth.host_token_context = context;
}

void tally_server_reload_credentials(TallyServer *server)
{
	auth_reload(&server->auth);
	if (server->tls)
		tls_reload(server->tls);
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
		{ MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)tls_no_certificate },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END },
	};

	if (wake_fd < 0)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot start the server: %s",
				  g_strerror(errno));
	server->outbox = outbox_new(wake_fd);
	server->daemon = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (server->tls ? MHD_USE_TLS : 0), 0, NULL,
		NULL, connection_access, server, MHD_OPTION_LISTEN_SOCKET, server->listen_fd,
		MHD_OPTION_CONNECTION_LIMIT, server->options.max_connections + SPARE_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
		connection_changed, server, MHD_OPTION_URI_LOG_CALLBACK, connection_began_request,
		server, MHD_OPTION_NOTIFY_COMPLETED, connection_ended_request, server,
		MHD_OPTION_ARRAY, server->tls ? tls : &tls[G_N_ELEMENTS(tls) - 1], MHD_OPTION_END);
	server->listen_fd = -1;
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
	g_mutex_lock(&server->pools_lock);
	g_atomic_int_set(&server->refusing, 1);
	g_mutex_unlock(&server->pools_lock);
	for (size_t i = 0; i < TALLY_POOLS; i++)
		if (server->pools[i])
			g_thread_pool_free(g_steal_pointer(&server->pools[i]), FALSE, TRUE);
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
	g_array_unref(server->routes);
	auth_clear(&server->auth);
	g_mutex_clear(&server->pools_lock);
	g_clear_pointer(&server->tls, tls_free);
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
	for (size_t i = 0; i < server->routes->len; i++) {
		const struct route *route = &g_array_index(server->routes, struct route, i);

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
	append_metric(out, prefix, "_http_displaced_total",
		      "Connections that had shown no token, closed to make room for others.",
		      &server->displaced);
	append_metric(out, prefix, "_http_slow_clients_total",
		      "Connections closed for being too slow.", &server->slow_clients);
}
