/* A server's tokens, from their files. */
#pragma once

#include "tally/http/http.h"

/* Fills `tokens`, by access, with what the caller frees, even after a failure. */
bool token_read_all(const struct tally_server_options *options, char **tokens, GError **error);
