/* Decides whether a request may use its route: by its origin, its token, and who sent it. */
#pragma once

#include "proto/http/peer.h"
#include "proto/http/request.h"
#include "proto/http/token.h"

struct auth {
	TokenFile *tokens[TALLY_ACCESSES]; /* NULL where there is none */
	enum tally_tokenless tokenless;
	tally_host_token_lookup host_token_lookup; /* or NULL */
	void *host_token_context;
};

/* Reads the token files, or makes them. */
bool auth_open(struct auth *auth, const struct tally_server_options *options, GError **error);
void auth_clear(struct auth *auth);
void auth_reload(struct auth *auth);

/* The request has its route. Sets its `host_scope`. I/O thread only. */
bool auth_check(const struct auth *auth, TallyRequest *request, struct peer *peer, GError **error);
