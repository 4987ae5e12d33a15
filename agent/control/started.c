/* Each capture is an empty file, which can be made on a full disk. */
#include "agent/control/started.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tally/wire/order.h"

#define FOLDER "started"
#define KEEP_SECONDS (2 * TALLY_MAX_ORDER_NS / NS_PER_S)

static void remove_older(const char *state_dir, int64_t before_unix_s)
{
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);
	g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		struct stat status;

		if (lstat(path, &status) == 0 && status.st_mtime < before_unix_s)
			unlink(path);
	}
}

bool started_add(const char *state_dir, const char *id, GError **error)
{
	g_autofree char *path = g_build_filename(state_dir, FOLDER, id, NULL);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 && errno == EEXIST)
		return tally_fail(
			error, TALLY_ERROR_CONFLICT,
			"the agent restarted during the capture, and does not run it twice");
	if (fd < 0)
		g_warning("cannot write %s: %s; a restart would run that capture again", path,
			  g_strerror(errno));
	else
		close(fd);
	remove_older(state_dir, tally_unix_ns() / NS_PER_S - KEEP_SECONDS);
	return true;
}

void started_open(const char *state_dir)
{
	g_autofree char *folder = g_build_filename(state_dir, FOLDER, NULL);

	g_mkdir_with_parents(folder, 0700);
}

void started_remove(const char *state_dir, const char *id)
{
	g_autofree char *path = g_build_filename(state_dir, FOLDER, id, NULL);

	unlink(path);
}

void started_clear(const char *state_dir)
{
	remove_older(state_dir, INT64_MAX);
}
