/* Adds to what addr2line says of addresses the line at which each function starts. */
#pragma once

#include <glib.h>

/* The values of `addresses` are GArrays of struct tally_source_frame, from the file at `path`. */
void start_lines_fill(GHashTable *addresses, const char *path);
