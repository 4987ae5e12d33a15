#include "agent/perf/sysfs.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

static G_GNUC_PRINTF(1, 0) char *read_text(const char *format, va_list arguments)
{
	g_autofree char *path = g_strdup_vprintf(format, arguments);
	char text[SYSFS_MAX_BYTES + 1];
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;

	ssize_t length = read(fd, text, SYSFS_MAX_BYTES);

	close(fd);
	if (length < 0)
		return NULL;
	text[length] = '\0';
	return g_strdup(g_strstrip(text));
}

char *sysfs_text(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *text = read_text(format, arguments);
	va_end(arguments);
	return text;
}

bool sysfs_number(int64_t *value, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = read_text(format, arguments);
	va_end(arguments);
	return text && g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, value, NULL);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

GStrv sysfs_list(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *path = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	GPtrArray *names = g_ptr_array_new();

	for (const char *name; folder && (name = g_dir_read_name(folder));)
		g_ptr_array_add(names, g_strdup(name));
	g_ptr_array_sort(names, compare_names);
	g_ptr_array_add(names, NULL);
	return (GStrv)g_ptr_array_free(names, false);
}

char *sysfs_find_mount(const char *type, const char *option)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[SYSFS_MAX_BYTES], *found = NULL;
	struct mntent entry;

	if (!mounts)
		return NULL;
	while (!found && getmntent_r(mounts, &entry, line, sizeof(line)))
		if (g_str_equal(entry.mnt_type, type) && (!option || hasmntopt(&entry, option)))
			found = g_strdup(entry.mnt_dir);
	endmntent(mounts);
	return found;
}
