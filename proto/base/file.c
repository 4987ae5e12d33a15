#include "tally/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

GBytes *tally_file_read(const char *path, const char *what, size_t max_bytes, GError **error)
{
	g_autoptr(FILE) file = fopen(path, "re");
	g_autofree char *bytes = file ? g_malloc(max_bytes + 1) : NULL;
	size_t size = file ? fread(bytes, 1, max_bytes + 1, file) : 0;

	if (!file || ferror(file)) {
		tally_error_set(error, TALLY_ERROR_INVALID, "cannot read the %s %s: %s", what, path,
				g_strerror(errno));
		return NULL;
	}
	if (size > max_bytes) {
		tally_error_set(error, TALLY_ERROR_INVALID, "the %s %s is larger than %zu bytes",
				what, path, max_bytes);
		return NULL;
	}
	bytes[size] = '\0';
	return g_bytes_new_take(g_realloc(g_steal_pointer(&bytes), size + 1), size);
}

bool tally_folder_claim(const char *path, const char *flag, const char *role, GError **error)
{
	bool writable = g_mkdir_with_parents(path, 0700) == 0 && eaccess(path, W_OK) == 0;
	int fd = writable ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return true;

	int cause = errno;

	if (fd >= 0)
		close(fd);
	if (cause == EWOULDBLOCK)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "cannot use the %s folder %s: another %s is using it\n"
				  "  stop that one, or choose another folder with --%s",
				  flag, path, role, flag);
	return tally_fail(error, TALLY_ERROR_FAILED,
			  "cannot use the %s folder %s: %s\n  choose another with --%s", flag, path,
			  g_strerror(cause), flag);
}
