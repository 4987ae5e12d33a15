/*
 * A file that a command writes, or standard output for "-". It is opened before the work, so that
 * a bad path costs nothing, and emptied only at the first write, so that a failure leaves what it
 * held.
 */
#pragma once

#include <sys/types.h>

#include "tally/base/json.h"

typedef struct Output Output;

Output *output_open(const char *path, mode_t mode, GError **error);
/* Appends all of it, or to a regular file none. */
bool output_write(Output *output, const void *data, size_t size, GError **error);
bool output_write_bytes(Output *output, GBytes *bytes, GError **error);
bool output_write_json(Output *output, const json_t *value, GError **error);
bool output_is_terminal(const Output *output);
/* Whether both are one regular file, or both standard output. Either may be NULL. */
bool output_clashes(const Output *a, const Output *b);
bool output_is_file(const Output *output, const char *path);
/* Removes a file that it made and never wrote. */
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)
