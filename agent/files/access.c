/*
 * The path is walked one part at a time, with the process's rights checked at each. Symbolic links
 * are resolved here, within the process's root, since the kernel would resolve them in the agent's.
 * The walk also knows which file system each step waits for, so a hang is blamed on the right one.
 */
#include "agent/files/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "agent/files/job.h"
#include "agent/files/proc.h"
#include "tally/base/cursor.h"

#define MAX_SYMLINKS 8
#define MAX_ACL_BYTES 1024
#define START_TIME_FIELD 22

static const struct access anybody = { .uid = (uid_t)-1, .gid = (gid_t)-1 };

/* The last number on a line of /proc/PID/status: the file system's ID, or the innermost pid. */
static uint64_t last_number(const char *status, const char *label, int base, uint64_t otherwise)
{
	const char *line = strstr(status, label);
	const char *end = line ? strchr(line + 1, '\n') : NULL;
	const char *tab = end ? memrchr(line, '\t', end - line) : NULL;

	return tab ? strtoull(tab, NULL, base) : otherwise;
}

/* It asks no server, since a process's root may be on a file system that hangs. */
static bool identify(pid_t pid, const char *name, struct statx *identity)
{
	char path[64];

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	else
		snprintf(path, sizeof(path), "/proc/self/%s", name);
	return job_wait_for(proc_resource(pid, name)) &&
	       statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, identity) == 0;
}

static bool is_shared(pid_t pid, const char *name)
{
	struct statx its, own;

	return identify(pid, name, &its) && identify(0, name, &own) && its.stx_ino == own.stx_ino &&
	       its.stx_dev_major == own.stx_dev_major && its.stx_dev_minor == own.stx_dev_minor;
}

static int64_t read_start_time(pid_t pid)
{
	char text[1024];
	const char *field =
		proc_read_in_job(pid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
	struct timespec up;

	for (int number = 2; field && number < START_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	clock_gettime(CLOCK_BOOTTIME, &up);
	return g_get_real_time() * NS_PER_US - (up.tv_sec * NS_PER_S + up.tv_nsec) +
	       strtoll(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

static bool describe_job(const void *request, struct reader_reply *reply)
{
	pid_t pid = *(const pid_t *)request;
	char status[4096];

	if (!proc_read_in_job(pid, "status", status, sizeof(status)))
		return false;
	uid_t uid = last_number(status, "\nUid:", 10, anybody.uid);
	uint64_t capabilities = last_number(status, "\nCapEff:", 16, 0);

	*(struct access *)reply->bytes = (struct access){
		.pid = pid,
		.inner_pid = (pid_t)last_number(status, "\nNStgid:", 10, pid),
		.uid = uid,
		.gid = last_number(status, "\nGid:", 10, anybody.gid),
		.reads_all = uid == 0 && (capabilities >> CAP_DAC_OVERRIDE & 1),
		.shares_root = is_shared(pid, "ns/mnt") && is_shared(pid, "root"),
		.started_unix_ns = read_start_time(pid),
	};
	return true;
}

struct access access_of_process(pid_t pid)
{
	struct access access = anybody;
	char path[32];

	if (!proc_exists(pid))
		return anybody;
	snprintf(path, sizeof(path), "/proc/%d", pid);
	reader_run(&(struct reader_call){ describe_job, &pid, sizeof(pid), path },
		   &(struct reader_reply){ &access, sizeof(access) });
	return access;
}

struct access access_of_agent(void)
{
	return (struct access){ .reads_all = true, .shares_root = true };
}

/* An ACL can deny a user or a group what the mode seems to grant. */
static bool acl_permits(const struct access *access, int fd, mode_t right)
{
	uint8_t raw[MAX_ACL_BYTES];
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	ssize_t size = getxattr(path, "system.posix_acl_access", raw, sizeof(raw));

	if (size < 0)
		return errno == ENODATA || errno == ENOTSUP;
	struct cursor acl = cursor_over(raw, size);

	for (cursor_u32(&acl); acl.left;) {
		uint16_t tag = cursor_u16(&acl), rights = cursor_u16(&acl);
		uint32_t id = cursor_u32(&acl);

		if (!(rights & right) && (tag == ACL_GROUP_OBJ || tag == ACL_GROUP ||
					  (tag == ACL_USER && id == access->uid)))
			return false;
	}
	return true;
}

/* Its other groups are unknown, so a stranger needs the right both as a group and as anybody. */
static bool permits(const struct access *access, int fd, const struct stat *file, mode_t right)
{
	mode_t needed = file->st_gid == access->gid ? right << 3 : right << 3 | right;

	if (access->reads_all || file->st_uid == access->uid)
		return access->reads_all || (file->st_mode & right << 6);
	return (file->st_mode & needed) == needed && acl_permits(access, fd, right);
}

static void replace_fd(int *fd, int next)
{
	if (*fd >= 0)
		close(*fd);
	*fd = next;
}

static bool examine(int fd, struct stat *file)
{
	uint64_t device;

	return job_wait_for_device(fd, &device) && fstat(fd, file) == 0;
}

/* On a disk, a look-up that hangs is more likely held by what is mounted on that name. */
static int open_part(int at, const struct stat *folder, const char *part)
{
	uint64_t resource =
		major(folder->st_dev) ? job_resource(folder->st_ino, part) : folder->st_dev;

	return job_wait_for(resource) ? openat(at, part, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
}

/* The target of the link `fd`, followed by the `rest` of the path. NULL if it is unreadable. */
static char *expand_link(int fd, const char *rest)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(fd, "", target, sizeof(target));

	return size > 0 ? g_strdup_printf("%.*s%s", (int)size, target, rest) : NULL;
}

static int walk_path(const struct access *access, int root, const char *path, bool follow_last)
{
	g_autofree char *expanded = NULL;
	int at = fcntl(root, F_DUPFD_CLOEXEC, 0), links = 0;
	struct stat top = { 0 }, here, found;

	while (examine(at, &here)) {
		top = top.st_mode ? top : here;
		path += strspn(path, "/");
		if (!permits(access, at, &here, *path ? S_IXOTH : S_IROTH))
			break;
		if (!*path)
			return at;
		g_autofree char *part = g_strndup(path, strcspn(path, "/"));

		path += strlen(part);
		if (strcmp(part, "..") == 0 && here.st_dev == top.st_dev &&
		    here.st_ino == top.st_ino)
			continue;
		int next = open_part(at, &here, part);

		if (!examine(next, &found) || !S_ISLNK(found.st_mode)) {
			replace_fd(&at, next);
			continue;
		}
		char *rest = (follow_last || *path) && links++ < MAX_SYMLINKS
				     ? expand_link(next, path)
				     : NULL;

		close(next);
		if (!rest)
			break;
		g_free(expanded);
		path = expanded = rest;
		if (*path == '/')
			replace_fd(&at, fcntl(root, F_DUPFD_CLOEXEC, 0));
	}
	replace_fd(&at, -1);
	return -1;
}

int access_resolve(const struct access *access, const char *path, enum access_flags flags)
{
	bool in_own_root = access->shares_root || (flags & ACCESS_AGENT_ROOT);
	int root = in_own_root ? open("/", O_PATH | O_DIRECTORY | O_CLOEXEC)
			       : proc_open(access->pid, "root", O_PATH | O_DIRECTORY);

	if (root < 0)
		return -1;
	/* A container's user is nobody in particular among the host's files. */
	int fd = walk_path(in_own_root && !access->shares_root ? &anybody : access, root, path,
			   !(flags & ACCESS_NO_SYMLINK));

	close(root);
	return fd;
}
