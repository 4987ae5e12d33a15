#include "proto/http/watched_file.h"

#include "tally/base/file.h"

bool watched_file_open(struct watched_file *file, const char *path, const char *what,
		       size_t max_bytes, GError **error)
{
	*file = (struct watched_file){ g_strdup(path), what, max_bytes };
	file->is_regular = g_file_test(path, G_FILE_TEST_IS_REGULAR);
	file->content = tally_file_read(path, what, max_bytes, error);
	return file->content;
}

void watched_file_clear(struct watched_file *file)
{
	g_free(file->path);
	g_bytes_unref(file->content);
	g_clear_error(&file->problem);
}

bool watched_file_changed(struct watched_file *file)
{
	if (!file->is_regular)
		return false;

	g_autoptr(GBytes) before = file->content;
	bool was_settling = file->settling;

	g_clear_error(&file->problem);
	file->content = tally_file_read(file->path, file->what, file->max_bytes, &file->problem);
	file->settling = before && file->content ? !g_bytes_equal(before, file->content)
						 : before != file->content;
	return was_settling && !file->settling;
}

GBytes *watched_file_content(const struct watched_file *file, GError **error)
{
	if (file->problem)
		g_propagate_error(error, g_error_copy(file->problem));
	return file->content;
}
