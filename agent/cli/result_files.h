/* Where `report` and `diff` write: -o and --json. */
#pragma once

#include "agent/cli/output.h"
#include "tally/profile/profile.h"

struct result_files {
	Output *main; /* NULL if the JSON takes standard output in its place */
	Output *json; /* or NULL */
};

struct result_paths {
	const char *output, *json; /* as given; or NULL */
	char *const *inputs;	   /* which must not be overwritten */
	const char *input_names;   /* as the synopsis has them, such as "FILE" */
};

/* `format` is that of the main output, or NULL for plain text. Close them after a failure too. */
bool result_files_open(struct result_files *files, const struct result_paths *paths,
		       const struct tally_format *format, GError **error);
void result_files_close(struct result_files *files);
