/*
 * Host tokens: /v1/tokens, and the look-up that the server does for each request. The store has
 * each token's hash and scope, and every collector keeps a copy of them that is about a second old.
 */
#pragma once

#include "collector/store/store.h"
#include "tally/http/http.h"

typedef struct Tokens Tokens;

Tokens *tokens_new(Store *store);
/* After the server has stopped. */
void tokens_free(Tokens *tokens);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tokens, tokens_free)

/* Adds the routes, and has the server accept the tokens. */
void tokens_add_routes(Tokens *tokens, TallyServer *server);
