/*
 * Tells TSan about order that passes through another process.
 *
 * In the process that reads files for the agent, one thread opens a file and sends a reply. The
 * agent then asks for the file's bytes, and another thread may receive that request. TSan sees one
 * process, so it would take the open and the read for a race. In a forked child, and only there,
 * these wrappers order each message sent before the messages that are received later.
 */
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "tests/tsan/wrapper.h"

static bool is_child;

static void note_fork(void)
{
	is_child = true;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}

WRAPPER(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags)
{
	if (is_child)
		__tsan_release(&is_child);
	return __real_sendmsg(fd, message, flags);
}

WRAPPER(ssize_t, recvmsg, int fd, struct msghdr *message, int flags)
{
	ssize_t size = __real_recvmsg(fd, message, flags);

	if (is_child)
		__tsan_acquire(&is_child);
	return size;
}
