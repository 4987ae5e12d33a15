/* The name that perf shows for an event that its file does not name. */
#pragma once

#include <linux/perf_event.h>

char *perf_name_of_attr(const struct perf_event_attr *attr);
