/*
 * A file that a command writes, or standard output for "-". It is opened and locked before the
 * work, so that a bad path costs nothing and no other run writes it meanwhile. At the first write,
 * what it held is renamed to FILE.old. A symbolic link is followed and stays. A pipe, a device or
 * a descriptor that the command was given, such as /dev/stdout, is written as it is.
 */
#pragma once

#include <sys/types.h>

#include "tally/base/json.h"

typedef struct Output Output;

/* With a `mode` for its owner alone, the file gets that mode whatever it had. */
Output *output_open(const char *path, mode_t mode, GError **error);
/* It keeps what the file holds. */
Output *output_open_to_append(const char *path, GError **error);
/* Appends all of it, or to a regular file none. */
bool output_write(Output *output, const void *data, size_t size, GError **error);
bool output_write_bytes(Output *output, GBytes *bytes, GError **error);
bool output_write_json(Output *output, const json_t *value, GError **error);
bool output_is_terminal(const Output *output);
bool output_is_stdout(const Output *output);
/* Whether writing one would damage the other. Either may be NULL. */
bool output_clashes(const Output *a, const Output *b);
/* Whether writing it would damage the file at `path`, where "-" is standard input. */
bool output_is_file(const Output *output, const char *path);
/* Removes a file that it made and never wrote. */
void output_free(Output *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)
