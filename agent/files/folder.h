/* Lists somebody else's folder, with a deadline. Any thread. */
#pragma once

#include "agent/files/reader.h"

enum folder_kind {
	FOLDER_OF_CGROUPS, /* only its child cgroups are visited */
	FOLDER_OF_NAMES,   /* every entry is visited, with no inode and no link followed */
};

typedef void (*folder_visitor)(void *context, const char *name, uint64_t inode, bool is_leaf);

/* Calls `visit` in the caller's thread. False if not all of the folder could be read. */
bool folder_list(const char *folder, enum folder_kind kind, folder_visitor visit, void *context);
