#include "tally/http/local_collector.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/http/listener.h"
#include "proto/http/peer.h"
#include "tally/http/http.h"

/* Of a collector that runs as a service. Only root can put anything there. */
#define DATA_FOLDER "/var/lib/tally-collector"
#define INGEST_TOKEN_FILE DATA_FOLDER "/ingest-token"
/* On loopback, only a full backlog makes a connection wait. */
#define CONNECT_MS 1000

/* "localhost" may have two addresses, and a client takes whichever answers. */
static bool only_user_listens(const char *authority, uid_t user)
{
	g_autoptr(AddressList) addresses = listener_resolve(authority, NULL);
	bool found = false;

	for (const AddressList *address = addresses; address; address = address->ai_next) {
		uid_t owner = PEER_UNKNOWN_USER;

		if (!peer_find_listener(address->ai_addr, &owner))
			continue;
		if (owner != user)
			return false;
		found = true;
	}
	return found;
}

char *tally_token_for_local_collector(const char *url)
{
	const char *scheme_end = strstr(url, "://");
	const char *rest = scheme_end ? scheme_end + 3 : url;
	g_autofree char *authority = g_strndup(rest, strcspn(rest, "/"));
	struct stat file;

	if (!authority_is_loopback(authority) || stat(INGEST_TOKEN_FILE, &file) != 0 ||
	    !only_user_listens(authority, file.st_uid))
		return NULL;
	return tally_token_read(INGEST_TOKEN_FILE, NULL);
}

static bool may_run_collector(uid_t user)
{
	struct stat folder;

	return user == 0 || user == geteuid() ||
	       (stat(DATA_FOLDER, &folder) == 0 && folder.st_uid == user);
}

/* The kernel takes 0.0.0.0 and [::] for loopback, and a server may print one as its address. */
static bool leads_to_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;

	return address_is_loopback(address) ||
	       (address->sa_family == AF_INET ? v4->sin_addr.s_addr == INADDR_ANY
					      : IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr));
}

static bool check_owner(int fd, GError **error)
{
	/* An IPv4 address fits too, and has its port in the same place. */
	struct sockaddr_in6 own, peer = { 0 };
	struct sockaddr *server = (struct sockaddr *)&peer;
	socklen_t size = sizeof(own);
	uid_t user = PEER_UNKNOWN_USER;

	if (getsockname(fd, (struct sockaddr *)&own, &size) != 0 ||
	    getpeername(fd, server, &size) != 0)
		return false;
	/* A kernel that cannot find this very connection cannot tell about any. */
	if (peer_find_listener(server, &user)
		    ? may_run_collector(user)
		    : !peer_find_connection((struct sockaddr *)&own, server))
		return true;
	return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "will not send to port %d of this host: it belongs to another user, and "
			  "not to the collector's service\n"
			  "  if that user runs the collector, give its ingest token with "
			  "--collector-token-file",
			  ntohs(peer.sin6_port));
}

int tally_local_collector_socket(const struct sockaddr *server, socklen_t size, GError **error)
{
	int fd = socket(server->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct pollfd ready = { fd, POLLOUT };

	/* Every collector lets root in, so root may have meant any user's. */
	if (fd < 0 || geteuid() == 0 || !leads_to_loopback(server))
		return fd;
	if (connect(fd, server, size) != 0 && errno == EINPROGRESS &&
	    poll(&ready, 1, CONNECT_MS) == 1 && ready.revents == POLLOUT && check_owner(fd, error))
		return fd;
	close(fd);
	return -1;
}
