/* Files and folders that users name: configs, tokens, keys and state. */
#pragma once

#include "tally/base/error.h"

/* The whole file, followed by a NUL. `what` is its role in an error, such as "token file". */
GBytes *tally_file_read(const char *path, const char *what, size_t max_bytes, GError **error);

/*
 * Makes the folder that the option `flag` names, and locks it until the process ends. `role` is
 * this program's name in an error, such as "agent".
 */
bool tally_folder_claim(const char *path, const char *flag, const char *role, GError **error);
