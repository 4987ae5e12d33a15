/* A small file of secrets that is read again and again, to notice when it changes. */
#pragma once

#include "tally/base/error.h"

struct watched_file {
	char *path;
	const char *what; /* its role in an error, such as "token file" */
	size_t max_bytes;
	GBytes *content; /* as last read, followed by a NUL; NULL if that failed */
	GError *problem; /* why it failed */
	bool is_regular; /* a pipe can be read only once */
	bool settling;	 /* the last reading differed from the one before */
};

bool watched_file_open(struct watched_file *file, const char *path, const char *what,
		       size_t max_bytes, GError **error);
void watched_file_clear(struct watched_file *file);

/*
 * Reads it again. True once for each change, when two readings in a row agree, so that a file which
 * is half written is not used.
 */
bool watched_file_changed(struct watched_file *file);
/* The borrowed content, or NULL with the reason why the last reading failed. */
GBytes *watched_file_content(const struct watched_file *file, GError **error);
