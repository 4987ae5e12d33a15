/* The listening socket. */
#pragma once

#include "tally/base/error.h"

/* Binds HOST:PORT, and returns the descriptor or -1. `bound` gets the address with its real port.
 */
int listener_open(const char *address, bool loopback_only, char **bound, GError **error);

/* Whether "host" or "host:port" names this machine's loopback. */
bool listener_is_loopback(const char *authority);
