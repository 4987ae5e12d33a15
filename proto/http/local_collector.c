/* An agent's side of loopback: any local user can listen on a free port, so it checks who does. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/http/listener.h"
#include "proto/http/peer.h"
#include "tally/http/http.h"

/* Of a collector that runs as a service. Only root can put anything there. */
#define DATA_FOLDER "/var/lib/tally-collector"
#define INGEST_TOKEN_FILE DATA_FOLDER "/ingest-token"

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

static AddressList *numeric_address(const char *ip, int port)
{
	g_autofree char *text = g_strdup_printf("[%s]:%d", ip, port);

	return listener_resolve(text, NULL);
}

static bool may_run_collector(uid_t user)
{
	struct stat folder;

	return user == 0 || user == geteuid() ||
	       (stat(DATA_FOLDER, &folder) == 0 && folder.st_uid == user);
}

bool tally_local_collector_check(const char *server_ip, int server_port, const char *own_ip,
				 int own_port, GError **error)
{
	g_autoptr(AddressList) server = numeric_address(server_ip, server_port);
	g_autoptr(AddressList) own = numeric_address(own_ip, own_port);
	uid_t user = PEER_UNKNOWN_USER;

	/* Every collector lets root in, so root may have meant any user's. */
	if (geteuid() == 0 || !server || !own || !address_is_loopback(server->ai_addr))
		return true;
	/* A kernel that cannot find this very connection cannot tell about any. */
	if (peer_find_listener(server->ai_addr, &user)
		    ? may_run_collector(user)
		    : !peer_find_connection(own->ai_addr, server->ai_addr))
		return true;
	return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "will not send to port %d of this host: it belongs to another user, and "
			  "not to the collector's service\n"
			  "  if that user runs the collector, give its ingest token with "
			  "--collector-token-file",
			  server_port);
}
