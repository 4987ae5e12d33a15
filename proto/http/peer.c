/*
 * One NETLINK_SOCK_DIAG request finds a TCP socket by its addresses, and gives its owner. Three of
 * its answers would name the wrong user:
 *
 * - A socket that its process has closed has no inode, and may read as root's.
 * - If the connection is gone, the kernel answers with any socket that listens on that port.
 * - A user who has no id in this user namespace reads as the overflow id, usually 65534.
 */
#include "proto/http/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "proto/http/listener.h"

#define USUAL_OVERFLOW_UID 65534

static void copy_endpoint(const struct sockaddr *address, __be32 *host, __be16 *port)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;

	if (address->sa_family == AF_INET) {
		memcpy(host, &v4->sin_addr, sizeof(v4->sin_addr));
		memcpy(port, &v4->sin_port, sizeof(*port));
	} else {
		memcpy(host, &v6->sin6_addr, sizeof(v6->sin6_addr));
		memcpy(port, &v6->sin6_port, sizeof(*port));
	}
}

/* The socket at `local` that is connected to `remote`, or else the one that listens there. */
static bool find_socket(const struct sockaddr *local, const struct sockaddr *remote,
			struct inet_diag_msg *found)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		{ .sdiag_family = local->sa_family,
		  .sdiag_protocol = IPPROTO_TCP,
		  .idiag_states = ~0U,
		  .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply = { 0 };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);

	if (fd < 0)
		return false;
	copy_endpoint(local, request.body.id.idiag_src, &request.body.id.idiag_sport);
	if (remote)
		copy_endpoint(remote, request.body.id.idiag_dst, &request.body.id.idiag_dport);

	/* The kernel has queued its reply by the time that send() returns. */
	bool answered = send(fd, &request, sizeof(request), 0) == sizeof(request) &&
			recv(fd, &reply, sizeof(reply), 0) == sizeof(reply) &&
			reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;

	close(fd);
	*found = reply.body;
	return answered;
}

/* The id that stands for every user whom this user namespace lacks, if it lacks any. */
static uid_t unmapped_user(void)
{
	g_autofree char *map = NULL, *overflow = NULL;

	/* No map means a kernel without user namespaces. One range of 2^32 - 1 ids has everyone. */
	if (g_file_get_contents("/proc/self/uid_map", &map, NULL, NULL)
		    ? g_str_has_suffix(map, " 4294967295\n")
		    : access("/proc/self", F_OK) == 0)
		return PEER_UNKNOWN_USER;
	if (!g_file_get_contents("/proc/sys/kernel/overflowuid", &overflow, NULL, NULL))
		return USUAL_OVERFLOW_UID;
	return g_ascii_strtoull(overflow, NULL, 10);
}

static uid_t owner_of(const struct inet_diag_msg *socket)
{
	return socket->idiag_inode && socket->idiag_uid != unmapped_user() ? socket->idiag_uid
									   : PEER_UNKNOWN_USER;
}

static uid_t look_up(int fd)
{
	struct sockaddr_storage ours = { 0 }, theirs = { 0 };
	struct sockaddr *server = (void *)&ours, *client = (void *)&theirs;
	socklen_t server_length = sizeof(ours), client_length = sizeof(theirs);
	struct inet_diag_msg found;

	if (getsockname(fd, server, &server_length) != 0 ||
	    getpeername(fd, client, &client_length) != 0 || !address_is_loopback(client) ||
	    !find_socket(client, server, &found) || found.idiag_state == TCP_LISTEN)
		return PEER_UNKNOWN_USER;
	/* If the connection was reset meanwhile, the answer may be about a new one in its place. */
	return getpeername(fd, client, &client_length) == 0 ? owner_of(&found) : PEER_UNKNOWN_USER;
}

uid_t peer_user(struct peer *peer)
{
	if (!peer->looked_up)
		peer->user = look_up(peer->fd);
	peer->looked_up = true;
	return peer->user;
}

char *peer_describe(struct peer *peer)
{
	struct sockaddr_storage address = { 0 };
	socklen_t length = sizeof(address);

	if (getpeername(peer->fd, (struct sockaddr *)&address, &length) != 0)
		return g_strdup("a client that has gone");

	g_autofree char *text = address_text((struct sockaddr *)&address, length);

	if (peer_user(peer) == PEER_UNKNOWN_USER)
		return g_steal_pointer(&text);
	return g_strdup_printf("%s (uid %u)", text, peer_user(peer));
}

bool peer_find_listener(const struct sockaddr *address, uid_t *user)
{
	struct inet_diag_msg found;

	if (!find_socket(address, NULL, &found))
		return false;
	*user = owner_of(&found);
	return true;
}

bool peer_find_connection(const struct sockaddr *local, const struct sockaddr *remote)
{
	struct inet_diag_msg found;

	return find_socket(local, remote, &found);
}
