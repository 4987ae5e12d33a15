#include "tests/unit/agent/own_file.h"

#include <unistd.h>

File *file_of_descriptor(int fd)
{
	g_autofree char *link = g_strdup_printf("fd/%d", fd);
	File *file;

	g_assert_cmpint(file_open_proc_link(getpid(), link, NULL, &file), ==, READ_OK);
	return file;
}
