/* An agent's side of loopback: any local user can listen on a free port, so it checks who does. */
#pragma once

#include <glib.h>
#include <sys/socket.h>

/*
 * A non-blocking socket for a client with no token file and no TLS, or -1. The caller connects it
 * to `server`. On loopback that call only confirms a connection that was made and checked here.
 * `error` is set only if the server there belongs to a user whose collector would not let it in.
 */
int tally_local_collector_socket(const struct sockaddr *server, socklen_t size, GError **error);
