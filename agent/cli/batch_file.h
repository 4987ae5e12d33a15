/* The batches of a file that `report` or `diff` reads: a recording, perf.data, or an import. */
#pragma once

#include "tally/wire/batch.h"

struct batch_file_options {
	/* Gets each batch once, however often the file has it, as a collector would. */
	bool (*take)(void *context, const TallyBatch *batch, GError **error);
	void *context;
	const char *event; /* picks among an import's; or NULL */
	/* For perf.data and imports; or NULL. */
	const char *capture, *host;
	char *const *labels;
};

/* A file that can be read only in part is no failure, and sets `damage`. */
bool batch_file_read(const char *path, const struct batch_file_options *options, GError **damage,
		     GError **error);
/* A key for the batch's run, in a table with direct hashing. */
void *batch_file_run_key(const Tally__Batch *message);
/* The error for an export of which more than one capture is selected. It returns false. */
bool batch_file_refuse_captures(const char *path, GError **error);
