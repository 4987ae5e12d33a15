/*
 * `--open`: an export, a recording or a copy of a store, loaded into a temporary store that nothing
 * expires. The file itself is only read.
 */
#pragma once

#include "collector/query/selection.h"

typedef struct {
	char *folder; /* temporary; it goes with the rest */
	Store *store;
	struct opened_data data;
} Opened;

/* It gives up once SIGINT or SIGTERM is pending, so that its folder is not left behind. */
Opened *opened_new(const char *path, GError **error);
void opened_free(Opened *opened);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Opened, opened_free)
