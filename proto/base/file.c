#include "tally/file.h"

#include <errno.h>
#include <stdio.h>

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
