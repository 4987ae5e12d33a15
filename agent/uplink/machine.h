/*
 * What tells a machine from its clones. The agent keeps a description beside its id, and compares
 * it at each start, so that a state folder which was copied does not make two hosts one.
 */
#pragma once

#include "tally/base/json.h"

/*
 * Describes this machine, as the files under `root` show it, and the state file at `path`. What
 * cannot be read is left out.
 */
json_t *machine_describe(const char *root, const char *path, const char *host);

/* Why `now` is taken for a clone of `before`, to follow "since". NULL if it is the same machine. */
const char *machine_difference(const json_t *before, const json_t *now);
