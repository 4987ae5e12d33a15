/* Tracepoints, as tracefs lists them. */
#pragma once

#include <stdint.h>

#include "tally/base/error.h"

/* Its `events` folder. Fails, with the remedy, where it is not mounted or cannot be read. */
char *tracefs_events(const char *sysfs, GError **error);
/* Each "system:name" that fits the two globs, sorted. */
GStrv tracefs_match(const char *events, const char *system_glob, const char *name_glob);
bool tracefs_id(const char *events, const char *tracepoint, uint64_t *id);
