/*
 * A command that is forked but waits to exec, so that events can be opened on it first: start it,
 * give its pid to capture_start() as a TARGET_COMMAND, release it, wait. One thread at a time.
 */
#pragma once

#include <sys/types.h>

#include "tally/base/error.h"

typedef struct Child Child;

/*
 * The command is looked up on PATH. It starts with no signal blocked, SIGPIPE not ignored, and
 * `output_fd` as its standard output.
 */
Child *child_start(const char *const *argv, int output_fd, GError **error);
pid_t child_pid(const Child *child);
/* Lets it exec. If it cannot, child_wait() gives 127 (not found) or 126, as a shell does. */
bool child_release(Child *child, GError **error);
/* Waits for its end. Returns its exit status, or 128 plus the signal that ended it. */
int child_wait(Child *child);
/* Kills and reaps it, unless it was waited for. */
void child_free(Child *child);
