#include <errno.h>
#include <unistd.h>

#include "proto/http/listener.h"
#include "tests/support/unit.h"

int __wrap_socket(int family, int type, int protocol);
int __real_socket(int family, int type, int protocol);
int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length);
int __wrap_listen(int fd, int backlog);

/* A kernel without IPv6. Nothing is really bound, since the address would be every interface's. */
int __wrap_socket(int family, int type, int protocol)
{
	errno = EAFNOSUPPORT;
	return family == AF_INET6 ? -1 : __real_socket(family, type, protocol);
}

static char *asked;

int __wrap_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	asked = address_text(address, length);
	return 0;
}

int __wrap_listen(int fd, int backlog)
{
	return 0;
}

static void only_the_wildcard_of_ipv6_falls_back_to_ipv4(void **state)
{
	g_autoptr(AddressList) any = listener_resolve("[::]:7470", NULL);
	g_autoptr(AddressList) loopback = listener_resolve("[::1]:7470", NULL);
	g_autofree char *bound = NULL;

	assert_int_equal(listener_open(loopback, &bound, NULL), -1);
	assert_int_equal(close(listener_open(any, &bound, NULL)), 0);
	assert_string_equal(asked, "0.0.0.0:7470");
	g_free(asked);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_wildcard_of_ipv6_falls_back_to_ipv4),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
