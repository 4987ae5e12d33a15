/* The store's files on disk: the database, and those that SQLite keeps beside it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Creates the database if there is none, and lets only its owner read it. */
void files_make_private(const char *path);
void files_remove(const char *path);
/*
 * Gives checksums to a store that VACUUM has written, and leaves any other file alone. This process
 * must not have it open.
 */
bool files_add_checksums(const char *path, GError **error);
