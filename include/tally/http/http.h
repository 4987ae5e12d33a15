/*
 * The HTTP conventions of both programs: routing, tokens, limits and errors.
 *
 * One thread does all socket I/O. A handler runs on a worker of its route's lane, with the whole
 * body read and the caller's rights checked, so it may block. An unknown parameter, a wrong token,
 * a body past the route's limit and a request from another origin never reach it.
 */
#pragma once

#include "tally/base/json.h"

/* On every reply, so that a client can tell Tally's own refusal from a proxy's. */
#define TALLY_VERSION_HEADER "Tally-Version"

typedef struct TallyServer TallyServer;
typedef struct TallyRequest TallyRequest;

enum tally_access {
	ACCESS_PUBLIC, /* anyone: liveness and the dashboard's files */
	ACCESS_READ,   /* the read or the admin token, unless the server is open */
	ACCESS_INGEST, /* the ingest or the admin token, unless the server is open */
	ACCESS_ADMIN,  /* always the admin token */
	TALLY_ACCESSES,
};

/* Each lane has its own workers and bounded queue, so heavy queries cannot hold up ingest. */
enum tally_lane { LANE_QUICK, LANE_INGEST, LANE_QUERY, LANE_SLOW, TALLY_LANES };

/* Replies and returns true, or returns false and the server sends `error`. */
typedef bool (*tally_handler)(TallyRequest *request, void *context, GError **error);

struct tally_route {
	const char *method;
	const char *path; /* may end in "/{id}" */
	enum tally_access access;
	enum tally_lane lane;
	const char *parameters; /* those that it takes, with commas between; NULL for none */
	size_t max_body_bytes;
	tally_handler handler;
};

/* Copied by tally_server_new(). */
struct tally_server_options {
	const char *listen; /* HOST:PORT; port 0 picks a free one */
	/* With none of these three, it listens only on loopback. */
	const char *admin_token_file, *ingest_token_file, *read_token_file;
	const char *made_token_file; /* for the admin token if none is given; made if absent */
	bool open_on_loopback;	     /* reading and ingest need no token, if it listens there */
	const char *tls_cert_file, *tls_key_file;
	unsigned max_connections;
	unsigned workers[TALLY_LANES]; /* 0 means 1. Threads start when needed */
	size_t max_buffered_bytes;     /* of all request bodies together; past it, 429 */
};

/* Whether it has the form HOST:PORT. */
bool tally_listen_check(const char *listen, GError **error);

TallyServer *tally_server_new(const struct tally_server_options *options, GError **error);
/* Before tally_server_start(). The table and the context must outlive the server's stop. */
void tally_server_add_routes(TallyServer *server, const struct tally_route *routes, size_t n_routes,
			     void *context);
bool tally_server_start(TallyServer *server, GError **error);
/* "http://127.0.0.1:7470", with the port really bound. */
const char *tally_server_url(const TallyServer *server);
/*
 * Waits for running handlers, answers 503 to all else that waits, and closes the socket. After it
 * no handler runs, and a reply to a deferred request only releases it.
 */
void tally_server_stop(TallyServer *server);
void tally_server_free(TallyServer *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyServer, tally_server_free)

/* Appends the server's own metrics, named after `prefix`. */
void tally_server_metrics(TallyServer *server, GString *out, const char *prefix);

/* NULL when absent or empty. One that is given twice is refused, unless listed as "name*". */
const char *tally_request_parameter(const TallyRequest *request, const char *name);
/* Every value of a "name*" parameter, NULL-terminated. */
const char *const *tally_request_parameters(const TallyRequest *request, const char *name);
const char *tally_request_header(const TallyRequest *request, const char *lower_case_name);
/* The path's last part, for a route that ends in "/{id}". */
const char *tally_request_id(const TallyRequest *request);
GBytes *tally_request_body(const TallyRequest *request);
/* The body as a JSON object. */
json_t *tally_request_json(const TallyRequest *request, GError **error);
/* The server as the client addressed it, for links: "https://tally.example:7470". */
const char *tally_request_base_url(const TallyRequest *request);
/* When its headers arrived. */
int64_t tally_request_unix_ns(const TallyRequest *request);
/* Whether the client has hung up. Costs a system call. Before the reply. */
bool tally_request_client_disconnected(const TallyRequest *request);

/*
 * Lets the handler return true without a reply, which frees its worker. The caller must then reply
 * exactly once, from any thread, and the request lives until it does.
 */
void tally_request_defer(TallyRequest *request);

/* Before the reply. */
void tally_reply_header(TallyRequest *request, const char *name, const char *value);
/* Takes `body`. */
void tally_reply(TallyRequest *request, unsigned status, const char *content_type, GBytes *body);
/* Takes `value`. */
void tally_reply_json(TallyRequest *request, unsigned status, json_t *value);
void tally_reply_error(TallyRequest *request, const GError *error);
/* The handler of GET /healthz. */
bool tally_get_health(TallyRequest *request, void *context, GError **error);
/* Answers GET /openapi.json. `own` is the JSON of this program's paths and components. */
bool tally_reply_openapi(TallyRequest *request, const char *own, size_t own_bytes, GError **error);

/* Reads a token, without the white space or BOM around it. */
char *tally_token_read(const char *path, GError **error);
