/* The batches of any file that `report` reads: a recording, perf.data, or what a collector imports.
 */
#pragma once

#include "agent/perfdata/replay.h"

/*
 * Gives each batch to `options->take`. `event` may be NULL, or picks among an import's. A file that
 * can be read only in part is no failure, and sets `damage`.
 */
bool batch_file_read(const char *path, const struct replay_options *options, const char *event,
		     GError **damage, GError **error);
/* The error for an export of which more than one capture is selected. It returns false. */
bool batch_file_refuse_captures(const char *path, GError **error);
