/*
 * Picks the values of labels out of a process's environment. The rest, often secret, is not kept.
 */
#pragma once

#include "agent/labels/task.h"

/*
 * `bytes` is the content of /proc/PID/environ, or only its start unless `is_whole`. The result is
 * counted by references, and any thread may use it.
 */
struct environment *environment_parse(const char *bytes, size_t size, bool is_whole);
/* These take NULL. */
struct environment *environment_ref(struct environment *environment);
void environment_unref(struct environment *environment);
