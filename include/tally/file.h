/* Small files that users name: configs, tokens and keys. */
#pragma once

#include "tally/error.h"

/* The whole file, followed by a NUL. `what` is its role in an error, such as "token file". */
GBytes *tally_file_read(const char *path, const char *what, size_t max_bytes, GError **error);
