/* Network addresses, and the listening socket. */
#pragma once

#include <netdb.h>

#include "tally/base/error.h"

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

/* The addresses of HOST:PORT. */
AddressList *listener_resolve(const char *address, GError **error);
/* Binds the first, and returns the descriptor or -1. `bound` gets its text, with the real port. */
int listener_open(const AddressList *address, char **bound, GError **error);

/* "127.0.0.1:7470" or "[::1]:7470". */
char *address_text(const struct sockaddr *address, socklen_t length);
bool address_is_loopback(const struct sockaddr *address);
/* Whether "host" or "host:port" names this machine's loopback. It asks no resolver. */
bool authority_is_loopback(const char *authority);
