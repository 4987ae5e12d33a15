#include <unistd.h>

#include "proto/http/listener.h"
#include "proto/http/peer.h"
#include "tally/http/local_collector.h"
#include "tests/support/unit.h"

#define AGENT_USER 61002
#define OTHER_USER 61003

uid_t __wrap_geteuid(void);
bool __wrap_peer_find_listener(const struct sockaddr *address, uid_t *user);

uid_t __wrap_geteuid(void)
{
	return AGENT_USER;
}

static uid_t owner;

bool __wrap_peer_find_listener(const struct sockaddr *address, uid_t *user)
{
	assert_true(address_is_loopback(address));
	*user = owner;
	return true;
}

static void the_owner_is_checked_under_each_address_that_leads_to_loopback(void **state)
{
	g_autoptr(AddressList) loopback = listener_resolve("127.0.0.1:0", NULL);
	g_autofree char *bound = NULL;
	int listener = listener_open(loopback, &bound, NULL);

	for (const char **host = (const char *[]){ "127.0.0.1", "0.0.0.0", NULL }; *host; host++) {
		g_autofree char *text = g_strconcat(*host, strrchr(bound, ':'), NULL);
		g_autoptr(AddressList) server = listener_resolve(text, NULL);
		g_autoptr(GError) error = NULL;

		owner = AGENT_USER;
		assert_int_equal(close(tally_local_collector_socket(server->ai_addr,
								    server->ai_addrlen, &error)),
				 0);
		owner = OTHER_USER;
		assert_int_equal(
			tally_local_collector_socket(server->ai_addr, server->ai_addrlen, &error),
			-1);
		assert_error(error, "belongs to another user");
	}
	close(listener);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_owner_is_checked_under_each_address_that_leads_to_loopback),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
