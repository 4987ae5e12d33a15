#include "agent/cli/result_files.h"

bool result_files_open(struct result_files *files, const struct result_paths *paths,
		       const struct tally_format *format, GError **error)
{
	const char *path = paths->output ?: g_strcmp0(paths->json, "-") == 0 ? NULL : "-";

	if ((paths->json && !(files->json = output_open(paths->json, 0666, error))) ||
	    (path && !(files->main = output_open(path, 0666, error))))
		return false;

	bool clashes = output_clashes(files->main, files->json);

	for (char *const *input = paths->inputs; *input; input++)
		clashes |=
			output_is_file(files->main, *input) || output_is_file(files->json, *input);
	if (clashes)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s, -o and --json need different files", paths->input_names);
	if (path && format && format->binary && output_is_terminal(files->main))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is binary\n  write it with -o FILE", format->name);
	return true;
}

void result_files_close(struct result_files *files)
{
	output_free(files->main);
	output_free(files->json);
}
