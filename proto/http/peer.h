/* Which user is on the other end of a loopback connection, as the kernel tells it. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

#define PEER_UNKNOWN_USER ((uid_t)-1)

/* One connection's client. Set `fd`, and leave the rest zero. */
struct peer {
	int fd;
	bool looked_up;
	uid_t user;
};

/* Who made the client's socket, or PEER_UNKNOWN_USER. The kernel is asked once. */
uid_t peer_user(struct peer *peer);
/* For a log: "192.0.2.7:41234", or "127.0.0.1:41234 (uid 1000)". */
char *peer_describe(struct peer *peer);

/* Whether a TCP socket listens at this local address. If so, `user` is who made it, if known. */
bool peer_find_listener(const struct sockaddr *address, uid_t *user);
/* Whether the kernel reports a TCP socket at `local` that is connected to `remote`. */
bool peer_find_connection(const struct sockaddr *local, const struct sockaddr *remote);
