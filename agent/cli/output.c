#include "agent/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct Output {
	char *path; /* NULL for standard output */
	int fd;
	struct stat file;
	bool created, started;
	off_t size;
};

static bool fail(const Output *output, GError **error)
{
	return tally_fail(error, TALLY_ERROR_FAILED, "cannot write %s: %s",
			  output->path ?: "standard output", g_strerror(errno));
}

Output *output_open(const char *path, mode_t mode, GError **error)
{
	g_autoptr(Output) output = g_new0(Output, 1);

	output->fd = STDOUT_FILENO;
	if (strcmp(path, "-") != 0) {
		output->path = g_strdup(path);
		output->fd = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
		output->created = output->fd >= 0;
		if (output->fd < 0 && errno == EEXIST)
			output->fd = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | O_NOCTTY, mode);
	}
	if (output->fd < 0 || fstat(output->fd, &output->file) < 0) {
		fail(output, error);
		return NULL;
	}
	return g_steal_pointer(&output);
}

/* Cuts the file back to what was written whole. */
static bool trim(const Output *output)
{
	return !output->path || !S_ISREG(output->file.st_mode) ||
	       ftruncate(output->fd, output->size) == 0;
}

bool output_write(Output *output, const void *data, size_t size, GError **error)
{
	if (!output->started && !trim(output))
		return fail(output, error);
	output->started = true;
	for (size_t done = 0; done < size;) {
		ssize_t written = write(output->fd, (const char *)data + done, size - done);

		/* A reader such as head has had all that it wants. */
		if (written < 0 && errno == EPIPE && !output->path)
			return true;
		if (written < 0 && errno != EINTR) {
			fail(output, error);
			trim(output);
			return false;
		}
		done += MAX(written, 0);
	}
	output->size += size;
	return true;
}

bool output_write_bytes(Output *output, GBytes *bytes, GError **error)
{
	return output_write(output, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

bool output_write_json(Output *output, const json_t *value, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);

	tally_json_dump(text, value, true);
	return output_write(output, text->str, text->len, error);
}

bool output_is_terminal(const Output *output)
{
	return isatty(output->fd);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool output_clashes(const Output *a, const Output *b)
{
	return a && b && ((!a->path && !b->path) || same_file(&a->file, &b->file));
}

bool output_is_file(const Output *output, const char *path)
{
	struct stat file;

	return output && stat(path, &file) == 0 && same_file(&output->file, &file);
}

void output_free(Output *output)
{
	if (!output)
		return;
	if (output->created && !output->started)
		unlink(output->path);
	if (output->path && output->fd >= 0)
		close(output->fd);
	g_free(output->path);
	g_free(output);
}
