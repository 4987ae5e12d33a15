#include "agent/perf/descriptor.h"

#include <errno.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static bool raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur == limit.rlim_max)
		return false;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int descriptor_open(const struct perf_event_attr *attr, struct place place, int leader_fd)
{
	/* The kernel writes to an attr whose size it refuses. */
	struct perf_event_attr copy = *attr;
	unsigned long flags = PERF_FLAG_FD_CLOEXEC | (place.cgroup ? PERF_FLAG_PID_CGROUP : 0);
	int fd;

	do
		fd = (int)syscall(SYS_perf_event_open, &copy, place.pid, place.cpu, leader_fd,
				  flags);
	while (fd < 0 && errno == EMFILE && raise_descriptor_limit());
	return fd;
}

bool descriptor_opens(const struct perf_event_attr *attr, struct place place)
{
	int fd = descriptor_open(attr, place, -1);
	bool opened = fd >= 0;

	descriptor_close(&fd);
	return opened;
}

bool descriptor_fail(GError **error, const char *action)
{
	struct rlimit limit;

	if (errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot %s: %s", action,
				  g_strerror(errno));
	return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "cannot %s: all %ju descriptors are in use\n  raise `ulimit -Hn`, or "
			  "measure fewer events: each takes one for each CPU and thread",
			  action, (uintmax_t)limit.rlim_cur);
}

void descriptor_close(int *fd)
{
	int cause = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = cause;
}

struct perf_event_attr descriptor_dummy(void)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(struct perf_event_attr),
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = 1,
					 .exclude_kernel = 1,
					 .exclude_hv = 1,
					 .use_clockid = 1,
					 .clockid = CLOCK_MONOTONIC };
}
