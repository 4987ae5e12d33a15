#include "agent/cgroup/moves.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "agent/cgroup/layout.h"
#include "agent/perf/sysfs.h"

/* Each event comes with an open file. */
#define EVENTS_PER_READ 16
#define MAX_READS 16

/* A line is "NUMBER:CONTROLLERS:PATH", and that of v2 names no controller. */
static bool mark_hierarchy(int fd, const char *line)
{
	g_auto(GStrv) fields = g_strsplit_set(line, ":,", 3);
	const char *controller = g_strv_length(fields) == 3 ? fields[1] : "";
	g_autofree char *mount = cgroup_layout_mount(controller);

	return mount && fanotify_mark(fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_MODIFY, AT_FDCWD,
				      mount) == 0;
}

int moves_open(void)
{
	g_autofree char *hierarchies = sysfs_text("/proc/self/cgroup");
	int fd = hierarchies ? fanotify_init(FAN_CLASS_NOTIF | FAN_NONBLOCK | FAN_CLOEXEC,
					     O_RDONLY | O_CLOEXEC)
			     : -1;

	if (fd < 0)
		return -1;
	g_auto(GStrv) lines = g_strsplit(hierarchies, "\n", -1);

	for (char **line = lines; *line; line++) {
		if (**line && !mark_hierarchy(fd, *line)) {
			close(fd);
			return -1;
		}
	}
	return fd;
}

/*
 * A read fails, and uses the event up, if its file cannot be opened, as when its cgroup has gone.
 */
bool moves_take(int fd)
{
	struct fanotify_event_metadata events[EVENTS_PER_READ];

	for (int reads = 0; reads < MAX_READS; reads++) {
		ssize_t left = read(fd, events, sizeof(events));

		if (left < 0 && errno == EAGAIN)
			return true;
		for (struct fanotify_event_metadata *event = events; FAN_EVENT_OK(event, left);
		     event = FAN_EVENT_NEXT(event, left))
			if (event->fd >= 0)
				close(event->fd);
	}
	return false;
}
