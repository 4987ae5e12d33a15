/* An event that happens each time that a function of a program or a library is called. */
#pragma once

#include "agent/perf/event.h"

/*
 * Sets the event's encoding and `probed_path`. `function` is a symbol, or a symbol's address such
 * as 0x1149, and may end with "%return".
 */
bool uprobe_encode(struct event *event, const char *path, const char *function, const char *sysfs,
		   GError **error);
