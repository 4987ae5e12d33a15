/* A file that `report` or `diff` reads, whole. "-" is standard input. */
#pragma once

#include "tally/base/units.h"

/* Mapped, not read, so its size costs no memory. `modified_ns` is now for a pipe. */
GBytes *input_map(const char *path, int64_t *modified_ns, GError **error);
/* What a program writes when it reads `bytes`. */
GBytes *input_pipe(GBytes *bytes, const char *const *command, GError **error);
