/* Plays a perf.data file through the live record parser, resolver and window, into batches. */
#pragma once

#include "agent/perfdata/file.h"

struct replay_options {
	const char *capture; /* NULL for a name that follows from the content */
	const char *host;    /* NULL for the file's */
	char *const *labels;
	int64_t modified_ns; /* when the file was written: its end, unless it has a wall clock */
	bool (*take)(void *context, GBytes *packed, GError **error);
	void *context;
};

/*
 * One file always gives the same batch ids, so a collector counts it once. Logs what the file holds
 * that cannot be read. If it is damaged, `take` has had all that came before the damage.
 */
bool replay_perf_file(GBytes *bytes, const struct replay_options *options, GError **error);
