#include "agent/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLD_SUFFIX ".old"

struct Output {
	char *path; /* NULL for standard output */
	int fd;
	struct stat file;
	mode_t mode;
	/* Only for a regular file that was opened by its name: */
	char *target; /* its path, past any symbolic links */
	char *old;    /* where its content is to go; NULL if it cannot be renamed */
	bool created, started;
	off_t size;
};

static bool fail(const Output *output, GError **error)
{
	return tally_fail(
		error,
		errno == ENOSPC || errno == EDQUOT ? TALLY_ERROR_NO_SPACE : TALLY_ERROR_FAILED,
		"cannot write %s: %s", output->path ?: "standard output", g_strerror(errno));
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_at(const struct stat *file, const char *path)
{
	struct stat there;

	return path && stat(path, &there) == 0 && same_inode(file, &there);
}

static bool is_private(const Output *output)
{
	return !(output->mode & (S_IRWXG | S_IRWXO));
}

/* A descriptor for writing `file` that this process inherited, or -1. */
static int inherited_descriptor(const struct stat *file)
{
	g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		int fd = (int)g_ascii_strtoll(name, NULL, 10);
		struct stat open_file;

		if (fcntl(fd, F_GETFD) == 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY &&
		    fstat(fd, &open_file) == 0 && same_inode(file, &open_file))
			return fd;
	}
	return -1;
}

/* The lock is the process's, so a command does not inherit it. Some file systems have none. */
static bool lock(const Output *output, GError **error)
{
	bool taken = lockf(output->fd, F_TLOCK, 0) != 0 && (errno == EAGAIN || errno == EACCES);

	/* The other run may also have renamed it since it was opened. */
	return (!taken && is_at(&output->file, output->path)) ||
	       tally_fail(error, TALLY_ERROR_CONFLICT,
			  "cannot write %s: another run is writing it\n"
			  "  wait for that one, or choose another file",
			  output->path);
}

static bool can_rename(const char *target, const char *old)
{
	g_autofree char *folder = g_path_get_dirname(target);
	struct statx file;
	struct stat earlier;

	if (statx(AT_FDCWD, target, 0, 0, &file) == 0 &&
	    file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return false;
	return eaccess(folder, W_OK) == 0 &&
	       (lstat(old, &earlier) == 0 ? !S_ISDIR(earlier.st_mode) : errno == ENOENT);
}

static bool claim_file(Output *output, GError **error)
{
	if (!lock(output, error))
		return false;
	output->target = realpath(output->path, NULL);
	if (!output->target)
		return fail(output, error);
	output->old = g_strconcat(output->target, OLD_SUFFIX, NULL);
	if (can_rename(output->target, output->old))
		return true;
	g_clear_pointer(&output->old, g_free);
	/* Other outputs are overwritten there, as a container's one mounted file has to be. */
	return !is_private(output) || !output->file.st_size ||
	       tally_fail(error, TALLY_ERROR_DENIED,
			  "cannot write %s: what it holds cannot be renamed to %s" OLD_SUFFIX
			  "\n  empty it, or choose another file",
			  output->path, output->path);
}

Output *output_open(const char *path, mode_t mode, GError **error)
{
	g_autoptr(Output) output = g_new0(Output, 1);
	int given = STDOUT_FILENO;

	output->mode = mode;
	if (strcmp(path, "-") != 0) {
		output->path = g_strdup(path);
		output->created = stat(path, &output->file) != 0;
		given = output->created ? -1 : inherited_descriptor(&output->file);
	}
	output->fd = given >= 0 ? fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
				: open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, mode);
	if (output->fd < 0 || fstat(output->fd, &output->file) < 0) {
		fail(output, error);
		return NULL;
	}
	if (given < 0 && S_ISREG(output->file.st_mode) && !claim_file(output, error))
		return NULL;
	return g_steal_pointer(&output);
}

Output *output_open_to_append(const char *path, GError **error)
{
	g_autoptr(Output) output = g_new0(Output, 1);

	output->path = g_strdup(path);
	output->fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
	if (output->fd >= 0 && fstat(output->fd, &output->file) == 0)
		return g_steal_pointer(&output);
	fail(output, error);
	return NULL;
}

/* Cuts the file back to what was written whole. */
static bool trim(const Output *output)
{
	return !output->target || ftruncate(output->fd, output->size) == 0;
}

/* Renames the file, and makes a new one, which no reader of the old one has open. */
static bool replace(Output *output, GError **error)
{
	struct stat before = output->file;

	if ((before.st_size ? rename(output->target, output->old) : unlink(output->target)) != 0)
		return fail(output, error);

	int fd = open(output->target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return fail(output, error);
	close(output->fd);
	output->fd = fd;
	if (fstat(fd, &output->file) != 0)
		return fail(output, error);
	/* Whoever could read it still can, such as a web server, and nobody else. */
	if (!is_private(output)) {
		bool same_group = fchown(fd, before.st_uid, before.st_gid) == 0 ||
				  fchown(fd, -1, before.st_gid) == 0;

		fchmod(fd, before.st_mode & (same_group ? 0777 : 0707));
	}
	return lock(output, error);
}

static bool start(Output *output, GError **error)
{
	/* The caller of the command may hold an empty file open, as one from mktemp. */
	bool reusable =
		!output->file.st_size && (!is_private(output) || output->file.st_uid == geteuid());

	if (output->old && !reusable && !replace(output, error))
		return false;
	/* Some file systems have no modes, and there this fails. */
	if (is_private(output) && S_ISREG(output->file.st_mode))
		fchmod(output->fd, output->mode);
	output->started = true;
	return trim(output) || fail(output, error);
}

bool output_write(Output *output, const void *data, size_t size, GError **error)
{
	if (!output->started && !start(output, error))
		return false;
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

bool output_is_stdout(const Output *output)
{
	struct stat out;

	return !output->path ||
	       (!S_ISCHR(output->file.st_mode) && fstat(STDOUT_FILENO, &out) == 0 &&
		same_inode(&output->file, &out));
}

static bool would_damage(const Output *output, const struct stat *file)
{
	return S_ISREG(file->st_mode) && (same_inode(&output->file, file) ||
					  (output->file.st_size && is_at(file, output->old)));
}

bool output_clashes(const Output *a, const Output *b)
{
	if (!a || !b)
		return false;
	/* Two texts may share a pipe, as after 2>&1. A recording may not. */
	if (output_is_stdout(a) && output_is_stdout(b) &&
	    ((!a->path && !b->path) || is_private(a) || is_private(b)))
		return true;
	return would_damage(a, &b->file) || would_damage(b, &a->file);
}

bool output_is_file(const Output *output, const char *path)
{
	struct stat file;

	return output &&
	       (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &file) : stat(path, &file)) == 0 &&
	       would_damage(output, &file);
}

void output_free(Output *output)
{
	if (!output)
		return;
	if (output->target && output->created && !output->file.st_size && !output->started)
		unlink(output->target);
	if (output->fd >= 0)
		close(output->fd);
	g_free(output->path);
	free(output->target);
	g_free(output->old);
	g_free(output);
}
