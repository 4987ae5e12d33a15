/* The small files and folders of sysfs, tracefs and procfs. Each takes a path as a format. */
#pragma once

#include <stdint.h>

#include "tally/base/error.h"

#define SYSFS_MAX_BYTES 4096

/* The start of the file, without surrounding white space. NULL, with errno set, if unreadable. */
char *sysfs_text(const char *format, ...) G_GNUC_PRINTF(1, 2);
bool sysfs_number(int64_t *value, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The folder's names, sorted. Empty if it cannot be read. */
GStrv sysfs_list(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The mount point of the first file system of `type` that has `option`, which may be NULL. */
char *sysfs_find_mount(const char *type, const char *option);
