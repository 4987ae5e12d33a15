/*
 * On cgroup v1 no perf record tells of a task's move to another cgroup. But each move is a write to
 * a cgroup's file, and fanotify tells of those. While there is none, /proc need not be read again.
 */
#pragma once

#include <stdbool.h>

/*
 * A descriptor that becomes readable at a write to any hierarchy. -1 without CAP_SYS_ADMIN, or if a
 * hierarchy is not mounted here.
 */
int moves_open(void);
/* Takes in the writes that have come. False if more are waiting. */
bool moves_take(int fd);
