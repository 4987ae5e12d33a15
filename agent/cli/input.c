#include "agent/cli/input.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static void *fail(const char *what, const char *path, GError **error)
{
	tally_error_set(error, TALLY_ERROR_FAILED, "cannot %s %s: %s", what, path,
			g_strerror(errno));
	return NULL;
}

static GBytes *map_file(FILE *file, GError **error)
{
	g_autoptr(GMappedFile) map = g_mapped_file_new_from_fd(fileno(file), false, error);

	return map ? g_mapped_file_get_bytes(map) : NULL;
}

/* A stream cannot be mapped or read twice, so it goes to a file that has no name. */
static FILE *copy_stream(FILE *stream, const char *path, GError **error)
{
	g_autoptr(FILE) copy = tmpfile();
	char buffer[64 * KIB];
	size_t size;

	if (!copy)
		return fail("make a temporary copy of", path, error);
	while ((size = fread(buffer, 1, sizeof(buffer), stream)) > 0)
		if (fwrite(buffer, 1, size, copy) != size || fflush(copy) != 0)
			return fail("make a temporary copy of", path, error);
	return ferror(stream) ? fail("read", path, error) : g_steal_pointer(&copy);
}

GBytes *input_map(const char *path, int64_t *modified_ns, GError **error)
{
	bool is_stdin = strcmp(path, "-") == 0;
	g_autoptr(FILE) file = is_stdin ? fdopen(dup(STDIN_FILENO), "r") : fopen(path, "re");
	g_autoptr(FILE) copy = NULL;
	struct stat status;

	if (!file || fstat(fileno(file), &status) < 0)
		return fail("read", path, error);
	if (S_ISDIR(status.st_mode) || S_ISCHR(status.st_mode)) {
		tally_error_set(
			error, TALLY_ERROR_INVALID, "%s is %s", path,
			S_ISDIR(status.st_mode)
				? "a folder\n  Tally cannot read what perf record --threads "
				  "or --kcore writes: record without them"
				: "a device\n  give a recording or a perf.data file");
		return NULL;
	}
	if (!S_ISREG(status.st_mode) && !(copy = copy_stream(file, path, error)))
		return NULL;
	*modified_ns =
		copy ? tally_unix_ns() : status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
	return map_file(copy ?: file, error);
}

GBytes *input_pipe(GBytes *bytes, const char *const *command, GError **error)
{
	g_autoptr(FILE) input = tmpfile();
	g_autoptr(FILE) output = tmpfile();
	size_t size;
	const void *data = g_bytes_get_data(bytes, &size);
	int status = 0;
	GPid pid;

	if (!input || !output || fwrite(data, 1, size, input) != size || fflush(input) != 0 ||
	    fseek(input, 0, SEEK_SET) != 0)
		return fail("make a temporary file for", command[0], error);
	if (!g_spawn_async_with_fds(NULL, (char **)command, NULL,
				    G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
				    &pid, fileno(input), fileno(output), -1, NULL)) {
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot run %s\n  install it",
				command[0]);
		return NULL;
	}
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (status) {
		tally_error_set(error, TALLY_ERROR_FAILED, "%s failed", command[0]);
		return NULL;
	}
	return map_file(output, error);
}
