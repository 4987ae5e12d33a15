/* A request, as the server's own files see it. */
#pragma once

#include "tally/http/http.h"

/* The server as the client addressed it, which may have been through a reverse proxy. */
struct public_address {
	bool proxied;
	bool host_is_certain; /* false if a proxy may have put its own choice in Host */
	char *host;	      /* with its port, if it has one; or NULL */
	char *prefix;	      /* "", or such as "/tally" */
	char *base_url;
};

struct route {
	const struct tally_route *spec;
	void *context;
	uint64_t replies[6]; /* by the status's first digit; I/O thread writes, atomically */
};

/*
 * Counted references: one for the connection, one while a handler runs, and one while deferred.
 * The I/O thread fills in the first part, which is then read-only. The reply belongs to the
 * handler until it is posted.
 */
struct TallyRequest {
	char *method, *path;
	bool is_http_1_0;
	struct public_address public;
	char *peer;	  /* ADDRESS:PORT, for an admin action alone */
	char *host_scope; /* the selector of its host token, or NULL */
	bool identified;  /* by a token, or as a user who needs none */
	const char *id;
	GHashTable *headers;	/* by lower-case name */
	GHashTable *parameters; /* name to NULL-terminated GPtrArray */
	char *empty_parameter;
	GByteArray *incoming;
	GBytes *body;
	int64_t unix_ns;
	int socket_fd; /* stays open until the reply, or until the server stops */
	struct route *route;
	struct outbox *outbox; /* where it goes once it has its reply */

	bool deferred;
	unsigned status;
	GPtrArray *reply_headers; /* names and values in turn */
	GBytes *reply_body;
	struct stream *stream; /* in place of the body, or NULL */

	/* I/O thread only. */
	struct connection *connection; /* NULL once that has let go of it */
	GError *refusal;
	unsigned refusal_status; /* 0 for that of the refusal's cause */
	size_t received_bytes, reserved_bytes;
};

/*
 * Carries replies to the I/O thread. It is counted, since a deferred reply may outlive the server.
 */
struct outbox {
	GMutex lock;
	GQueue requests;
	bool closed;
	int wake_fd;
};

struct outbox *outbox_new(int wake_fd);
void outbox_post(struct outbox *outbox, TallyRequest *request);
/* The next request with a reply, whose reference passes to the caller; or NULL. */
TallyRequest *outbox_take(struct outbox *outbox);
/* Drops the server's reference. Later replies are thrown away. */
void outbox_close(struct outbox *outbox);

TallyRequest *request_new(const char *method, const char *path, struct outbox *outbox);
TallyRequest *request_ref(TallyRequest *request);
void request_unref(TallyRequest *request);

void request_add_header(TallyRequest *request, const char *name, const char *value);
void request_add_parameter(TallyRequest *request, const char *name, const char *value);

bool request_is_admin_action(const TallyRequest *request);

/* Takes `value`. */
GBytes *request_json_body(json_t *value);
/* The error as the request's route words it. The caller owns the body. */
struct tally_error_reply request_error_reply(const TallyRequest *request, const GError *error);
