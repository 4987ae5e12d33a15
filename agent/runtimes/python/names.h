/*
 * The names in a note of a code object, in UTF-8. Each is "" if it was not read, and is to be
 * freed.
 */
#pragma once

#include "agent/runtimes/python/note.h"

char *names_path(const struct python_note *note);
/* Such as "json.decoder.JSONDecoder.decode". `path` is from names_path(). */
char *names_qualified(const struct python_note *note, const char *path);
