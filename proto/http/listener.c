#include "proto/http/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tally/http/http.h"

bool tally_listen_check(const char *listen, GError **error)
{
	const char *colon = strrchr(listen, ':');

	return (colon && !strchr(listen, '/') &&
		g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL)) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "cannot listen on '%s'\n  write HOST:PORT, such as 127.0.0.1:7470 or "
			  "[::]:7470",
			  listen);
}

bool address_is_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct in6_addr *v6 =
		&((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;

	if (address->sa_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
	return address->sa_family == AF_INET6 &&
	       (IN6_IS_ADDR_LOOPBACK(v6) ||
		(IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET));
}

bool authority_is_loopback(const char *authority)
{
	g_autofree char *url = g_strconcat("//", authority, NULL);
	g_autofree char *host = NULL;
	struct in_addr v4;
	struct in6_addr v6;

	if (!g_uri_split(url, G_URI_FLAGS_NONE, NULL, NULL, &host, NULL, NULL, NULL, NULL, NULL) ||
	    !host)
		return false;
	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return !g_ascii_strcasecmp(host, "localhost");
}

AddressList *listener_resolve(const char *address, GError **error)
{
	const char *colon = strrchr(address, ':');
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
				  .ai_flags = AI_PASSIVE | AI_NUMERICSERV };
	AddressList *found = NULL;

	if (!tally_listen_check(address, error))
		return NULL;

	g_autofree char *host =
		g_strstrip(g_strdelimit(g_strndup(address, colon - address), "[]", ' '));
	int status = getaddrinfo(*host ? host : NULL, colon + 1, &hints, &found);

	/* A name that does not resolve now may do so later, so a service manager should try again.
	 */
	if (status)
		tally_error_set(error, TALLY_ERROR_UNAVAILABLE, "cannot listen on '%s': %s",
				address, gai_strerror(status));
	return found;
}

char *address_text(const struct sockaddr *address, socklen_t length)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	return g_strdup_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
}

int listener_open(const AddressList *address, char **bound, GError **error)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const struct sockaddr_in6 *v6 = (const void *)address->ai_addr;
	bool is_any = address->ai_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr);
	struct sockaddr_storage local;
	socklen_t length = sizeof(local);

	/* [::] takes IPv4 too, so one setting serves a fleet in which some kernels have no IPv6. */
	if (is_any && fd < 0 && errno == EAFNOSUPPORT) {
		struct sockaddr_in v4 = { AF_INET, v6->sin6_port };

		return listener_open(&(AddressList){ .ai_family = AF_INET,
						     .ai_addrlen = sizeof(v4),
						     .ai_addr = (struct sockaddr *)&v4 },
				     bound, error);
	}
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
	    getsockname(fd, (struct sockaddr *)&local, &length) == 0) {
		*bound = address_text((struct sockaddr *)&local, length);
		return fd;
	}

	int cause = errno;
	g_autofree char *wanted = address_text(address->ai_addr, address->ai_addrlen);

	tally_error_set(error, TALLY_ERROR_FAILED,
			"cannot listen on %s: %s\n  choose another address with --listen", wanted,
			g_strerror(cause));
	if (fd >= 0)
		close(fd);
	return -1;
}
