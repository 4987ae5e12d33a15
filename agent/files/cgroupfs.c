#include "agent/files/cgroupfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/files/job.h"

#define UNKNOWN UINT64_MAX

static bool inode_job(const void *path, struct reader_reply *reply)
{
	struct stat status;

	if (!job_wait_for(job_resource(0, "cgroupfs")) || stat(path, &status) != 0)
		return false;
	*(uint64_t *)reply->bytes = status.st_ino;
	return true;
}

uint64_t cgroupfs_inode(const char *path)
{
	uint64_t inode = 0;

	if (strlen(path) < PATH_MAX)
		reader_run(&(struct reader_call){ inode_job, path, strlen(path) + 1, path },
			   &(struct reader_reply){ &inode, sizeof(inode) });
	return inode;
}

bool cgroupfs_parse_number(const char *text, const char *key, uint64_t *value)
{
	const char *at = strstr(text, key);

	while (at && at > text && !strchr(" \n", at[-1]))
		at = strstr(at + 1, key);
	if (!at || at[strlen(key)] < '0' || at[strlen(key)] > '9')
		return false;
	errno = 0;
	*value = strtoull(at + strlen(key), NULL, 10);
	return !errno && *value <= INT64_MAX;
}

/* The request has a path and a key for each number, and then an empty path. */
static bool numbers_job(const void *request, struct reader_reply *reply)
{
	uint64_t *value = reply->bytes;
	char text[4096];

	if (!job_wait_for(job_resource(0, "cgroupfs")))
		return false;
	for (const char *path = request, *key; *path; path = key + strlen(key) + 1, value++) {
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

		if (fd >= 0)
			close(fd);
		text[MAX(length, 0)] = '\0';
		key = path + strlen(path) + 1;
		if (!cgroupfs_parse_number(text, key, value))
			*value = UNKNOWN;
	}
	return true;
}

/* Asks for as many as fit a request, and returns how many that was. */
static size_t read_some(struct cgroupfs_number *numbers, size_t n_numbers, GString *request)
{
	size_t n = 0;

	g_string_truncate(request, 0);
	for (size_t fitting = 0; n < n_numbers; n++, fitting = request->len) {
		g_string_append(request, numbers[n].mount);
		g_string_append(request, numbers[n].cgroup);
		g_string_append_c(request, '/');
		g_string_append_len(request, numbers[n].file, (gssize)strlen(numbers[n].file) + 1);
		g_string_append_len(request, numbers[n].key, (gssize)strlen(numbers[n].key) + 1);
		if (request->len >= READER_MAX_REQUEST_BYTES) {
			g_string_truncate(request, fitting);
			break;
		}
	}

	g_autofree uint64_t *values = g_new(uint64_t, n + 1);
	struct reader_call call = { numbers_job, request->str, request->len + 1, numbers->mount };

	if (n &&
	    reader_run(&call, &(struct reader_reply){ values, n * sizeof(*values) }) == READ_OK)
		for (size_t i = 0; i < n; i++) {
			numbers[i].value = values[i];
			numbers[i].is_known = values[i] != UNKNOWN;
		}
	/* A path that fits no request stays unknown. */
	return MAX(n, 1);
}

void cgroupfs_read_numbers(struct cgroupfs_number *numbers, size_t n_numbers)
{
	g_autoptr(GString) request = g_string_new(NULL);

	for (size_t done = 0; done < n_numbers;)
		done += read_some(numbers + done, n_numbers - done, request);
}
