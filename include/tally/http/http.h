/*
 * The HTTP conventions of both programs: routing, tokens, limits and errors.
 *
 * One thread does all socket I/O. A handler runs on a worker of its route's pool, with the whole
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
	ACCESS_READ,   /* a read or an admin token */
	ACCESS_INGEST, /* an ingest, a host or an admin token */
	ACCESS_ADMIN,  /* an admin token */
	TALLY_ACCESSES,
};

/* Who may read and ingest without a token, over loopback and not through a proxy. */
enum tally_tokenless {
	TOKENLESS_NOBODY,
	TOKENLESS_OWNER, /* the server's own user, and root */
	TOKENLESS_ANY_USER,
};

/* Each pool has its own workers and bounded queue, so heavy queries cannot hold up ingest. */
enum tally_pool {
	POOL_QUICK,
	POOL_INGEST,
	POOL_PUSH,
	POOL_QUERY,
	POOL_SLOW,
	POOL_STREAM,
	TALLY_POOLS
};

/* Replies and returns true, or returns false and the server sends `error`. */
typedef bool (*tally_handler)(TallyRequest *request, void *context, GError **error);

struct tally_error_reply {
	unsigned status;
	const char *content_type;
	GBytes *body;
};

/*
 * Words an error as another protocol does. It sets the body, and may change the status and the
 * type, which start as Tally's own. It may run on the I/O thread, with only the headers read.
 */
typedef void (*tally_error_writer)(const TallyRequest *request, const GError *error,
				   struct tally_error_reply *reply);

struct tally_route {
	const char *method;
	const char *path; /* may end in "/{id}" */
	enum tally_access access;
	enum tally_pool pool;
	const char *parameters; /* those that it takes, with commas between; NULL for none */
	size_t max_body_bytes;
	tally_handler handler;
	bool is_action; /* a GET that is logged as the other methods of ACCESS_ADMIN are */
	tally_error_writer write_error; /* for all its errors, a token's too; NULL for Tally's */
};

/* Copied by tally_server_new(). */
struct tally_server_options {
	const char *listen; /* HOST:PORT; port 0 picks a free one */
	/* By access. With none of them, it listens only on loopback. */
	const char *token_files[TALLY_ACCESSES];
	/* Used where `token_files` has none, and made if absent. The admin's is required. */
	const char *made_token_files[TALLY_ACCESSES];
	enum tally_tokenless tokenless; /* has no effect unless it listens on loopback */
	const char *tls_cert_file, *tls_key_file;
	bool plain_http;       /* it may listen beyond loopback without TLS */
	const char *read_only; /* if set, it refuses all but reading, and gives this as the cause */
	unsigned max_connections;
	unsigned workers[TALLY_POOLS]; /* 0 means 1. Threads start when needed */
	size_t max_buffered_bytes;     /* of all request bodies together; past it, 429 */
};

/* Whether it has the form HOST:PORT. */
bool tally_listen_check(const char *listen, GError **error);

TallyServer *tally_server_new(const struct tally_server_options *options, GError **error);
/* Before tally_server_start(). The table and the context must outlive the server's stop. */
void tally_server_add_routes(TallyServer *server, const struct tally_route *routes, size_t n_routes,
			     void *context);

/* Marks a host token: an ingest token that is valid only for the hosts that a selector names. */
#define TALLY_HOST_TOKEN_PREFIX "tally_host_"
/* Returns the token's selector, or fails. It runs on the I/O thread, so it must not block. */
typedef char *(*tally_host_token_lookup)(void *context, const char *token, GError **error);
/* Before tally_server_start(). Without it, the server knows no host token. */
void tally_server_accept_host_tokens(TallyServer *server, tally_host_token_lookup lookup,
				     void *context);

bool tally_server_start(TallyServer *server, GError **error);
/*
 * Reads the token files and the certificate again. A change takes effect at the second call that
 * sees it, so call this every second or two, from one thread. A bad file is logged and ignored.
 */
void tally_server_reload_credentials(TallyServer *server);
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
/* The name of the first parameter that was given with no value, or NULL. */
const char *tally_request_empty_parameter(const TallyRequest *request);
/* Every value of a "name*" parameter, NULL-terminated. */
const char *const *tally_request_parameters(const TallyRequest *request, const char *name);
const char *tally_request_header(const TallyRequest *request, const char *lower_case_name);
/* The path's last part, for a route that ends in "/{id}". */
const char *tally_request_id(const TallyRequest *request);
GBytes *tally_request_body(const TallyRequest *request);
/* Whether Content-Type names `media_type`, whatever its parameters are. */
bool tally_request_has_type(const TallyRequest *request, const char *media_type);
/* A new reference to the body without its Content-Encoding, within the route's limit. */
GBytes *tally_request_inflate(const TallyRequest *request, GError **error);
/* The body as a JSON object. */
json_t *tally_request_json(const TallyRequest *request, GError **error);
/* The selector of the request's host token; NULL if the caller may act as any host. */
const char *tally_request_host_scope(const TallyRequest *request);
/*
 * The server as the client addressed it, for links: "https://tally.example:7470". Behind a proxy
 * that does not say what that was, it is "", which makes links relative.
 */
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
/* Before the reply. Sets Location to `path`, under the prefix that a proxy has given the server. */
void tally_reply_location(TallyRequest *request, const char *path);
/* Takes `body`. */
void tally_reply(TallyRequest *request, unsigned status, const char *content_type, GBytes *body);
/* Status 200. Takes `body`, and gzips it if that is worth while and the client accepts it. */
void tally_reply_compressed(TallyRequest *request, const char *content_type, GBytes *body);
/* Takes `value`. */
void tally_reply_json(TallyRequest *request, unsigned status, json_t *value);
/*
 * Starts a reply of status 200 whose body is sent as it is written. Writing waits for a slow
 * client, so the route belongs in POOL_STREAM.
 */
void tally_reply_stream(TallyRequest *request, const char *content_type);
/* Fails once the client has gone, or the server is stopping. */
bool tally_stream_write(TallyRequest *request, GBytes *bytes, GError **error);
/* If the body is not `whole`, the connection is broken off, so that the client can tell. */
void tally_stream_end(TallyRequest *request, bool whole);
void tally_reply_error(TallyRequest *request, const GError *error);
/* The handler of GET /healthz. */
bool tally_get_health(TallyRequest *request, void *context, GError **error);
/* Answers GET /openapi.json. `own` is the JSON of this program's paths and components. */
bool tally_reply_openapi(TallyRequest *request, const char *own, size_t own_bytes, GError **error);

/* A new token: 256 random bits in hex. */
char *tally_token_make(GError **error);
/* Its SHA-256 in hex, which is what a server keeps and compares. */
char *tally_token_hash(const char *token);
/* The first token of a token file, which is the one that a client sends. */
char *tally_token_read(const char *path, GError **error);

/*
 * The ingest token that this host's collector service made, if it can be read and `url` leads over
 * loopback to a socket of that service's user. Otherwise NULL, so that no other server gets it.
 */
char *tally_token_for_local_collector(const char *url);
