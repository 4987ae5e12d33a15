/*
 * One connection to a collector. It speaks HTTP and HTTPS only, verifies TLS, ignores the proxy
 * variables of the environment and follows no redirect, so the token goes to one place alone.
 * One thread at a time, but for client_interrupt().
 */
#pragma once

#include "tally/base/json.h"

typedef struct Client Client;

/* Copied by client_new(). */
struct client_options {
	const char *url;
	const char *token_file; /* or NULL. Read for each request, so a token can be rotated */
	const char *ca_file;	/* or NULL for the system's authorities */
};

struct client_request {
	const char *path; /* with its query */
	const char *accept;
	const char *content_type;  /* with `body` */
	GBytes *body;		   /* NULL for a GET */
	int64_t patience_ns;	   /* the longest silence to wait through */
	const char *sample_labels; /* for a poll: their names, with commas between */
};

/* What the caller needs to judge a failure. All zeros if no connection was made. */
struct client_refusal {
	bool connected;
	unsigned status;   /* or 0 if no reply came */
	bool by_collector; /* the reply is a JSON error with Tally's header, so no proxy's */
	int64_t retry_after_ns;
};

bool client_check_url(const char *url, GError **error);

/* Checks the options, and connects to nothing yet. */
Client *client_new(const struct client_options *options, GError **error);
void client_free(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

/* The collector's address, with no slash at its end. */
const char *client_url(const Client *client);

/* The body of a 2xx reply. `refusal` may be NULL. */
GBytes *client_send(Client *client, const struct client_request *request,
		    struct client_refusal *refusal, GError **error);
/* The same for a reply that must be a JSON object. */
json_t *client_send_json(Client *client, const struct client_request *request,
			 struct client_refusal *refusal, GError **error);

/*
 * Takes the time that the last reply gave. Later requests then say how far ahead this clock can at
 * most be, so that one which is held up on its way is not taken for a slow clock.
 */
void client_note_time(Client *client, int64_t collector_unix_ns);

/* From any thread: the request under way, or else the next, fails with TALLY_ERROR_EXPIRED. */
void client_interrupt(Client *client);
