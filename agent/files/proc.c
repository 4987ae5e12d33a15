/*
 * An entry of /proc waits for its process's locks. `maps` and `environ` need mmap_lock and `stat`
 * needs the lock of exec, and a process can hold either while it waits for a hung file system.
 */
#include "agent/files/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/files/job.h"

#define PROC_PATH_SIZE 96

struct proc_request {
	pid_t pid;
	char name[60];
};

static void format_path(pid_t pid, const char *name, char path[PROC_PATH_SIZE])
{
	snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", pid, name);
}

bool proc_exists(pid_t pid)
{
	char path[PROC_PATH_SIZE];

	format_path(pid, "", path);
	return faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0 || errno != ENOENT;
}

GArray *proc_threads(pid_t pid)
{
	GArray *threads = g_array_new(false, false, sizeof(pid_t));
	char path[PROC_PATH_SIZE];

	format_path(pid, "task", path);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		pid_t thread = (pid_t)g_ascii_strtoll(name, NULL, 10);

		g_array_append_val(threads, thread);
	}
	return threads;
}

uint64_t proc_resource(pid_t pid, const char *name)
{
	if (strcmp(name, "cgroup") == 0)
		return JOB_CGROUP_LOCK;
	return job_resource(pid, g_str_has_prefix(name, "map_files/") ? "maps" : name);
}

int proc_open(pid_t pid, const char *name, int flags)
{
	char path[PROC_PATH_SIZE];

	format_path(pid, name, path);
	return job_wait_for(proc_resource(pid, name)) ? open(path, flags | O_CLOEXEC) : -1;
}

static size_t read_and_close(int fd, char *text, size_t size)
{
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[MAX(got, 0)] = '\0';
	return MAX(got, 0);
}

size_t proc_read_name(pid_t pid, char *text, size_t size)
{
	char path[PROC_PATH_SIZE];

	format_path(pid, "comm", path);
	return read_and_close(open(path, O_RDONLY | O_CLOEXEC), text, size);
}

size_t proc_read_in_job(pid_t pid, const char *name, char *text, size_t size)
{
	return read_and_close(proc_open(pid, name, O_RDONLY), text, size);
}

static bool read_job(const void *bytes, struct reader_reply *reply)
{
	const struct proc_request *request = bytes;

	reply->size = proc_read_in_job(request->pid, request->name, reply->bytes, reply->size);
	return reply->size;
}

static bool read_link_job(const void *bytes, struct reader_reply *reply)
{
	const struct proc_request *request = bytes;
	char path[PROC_PATH_SIZE];

	format_path(request->pid, request->name, path);
	if (!job_wait_for(proc_resource(request->pid, request->name)))
		return false;
	ssize_t got = readlink(path, reply->bytes, reply->size - 1);

	reply->size = MAX(got, 0);
	return got > 0;
}

static ssize_t ask_for_text(reader_job job, pid_t pid, const char *name, char *text, size_t size)
{
	struct proc_request request = { .pid = pid };
	struct reader_reply reply = { text, size };
	char path[PROC_PATH_SIZE];

	text[0] = '\0';
	if (!proc_exists(pid))
		return 0;
	g_strlcpy(request.name, name, sizeof(request.name));
	format_path(pid, name, path);

	enum read_result result =
		reader_run(&(struct reader_call){ job, &request, sizeof(request), path }, &reply);

	text[reply.size] = '\0';
	return result == READ_ABANDONED ? -1 : (ssize_t)reply.size;
}

ssize_t proc_read(pid_t pid, const char *name, char *text, size_t size)
{
	return ask_for_text(read_job, pid, name, text, size);
}

bool proc_read_link(pid_t pid, const char *name, char *target, size_t size)
{
	return ask_for_text(read_link_job, pid, name, target, size) > 0;
}
