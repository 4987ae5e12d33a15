/*
 * The path is walked one part at a time, with the process's rights checked at each. Symbolic links
 * are resolved here, within the process's root, since the kernel would resolve them in the agent's.
 */
#include "agent/symbols/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/posix_acl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tally/base/cursor.h"
#include "tally/base/units.h"

#define MAX_SYMLINKS 8
#define MAX_ACL_BYTES 1024
#define START_TIME_FIELD 22

static const struct access anybody = { .uid = (uid_t)-1, .gid = (gid_t)-1 };

bool access_read_proc(pid_t pid, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[MAX(got, 0)] = '\0';
	return got > 0;
}

/* The last number on a line of /proc/PID/status: the file system's ID, or the innermost pid. */
static uint64_t last_number(const char *status, const char *label, int base, uint64_t otherwise)
{
	const char *line = strstr(status, label);
	const char *end = line ? strchr(line + 1, '\n') : NULL;
	const char *tab = end ? memrchr(line, '\t', end - line) : NULL;

	return tab ? g_ascii_strtoull(tab, NULL, base) : otherwise;
}

static bool is_shared(pid_t pid, const char *name)
{
	g_autofree char *its_path = g_strdup_printf("/proc/%d/%s", pid, name);
	g_autofree char *own_path = g_strconcat("/proc/self/", name, NULL);
	struct stat its, own;

	return stat(its_path, &its) == 0 && stat(own_path, &own) == 0 && its.st_dev == own.st_dev &&
	       its.st_ino == own.st_ino;
}

static int64_t read_start_time(pid_t pid)
{
	char text[1024];
	const char *field =
		access_read_proc(pid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;
	struct timespec up;

	for (int number = 2; field && number < START_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	clock_gettime(CLOCK_BOOTTIME, &up);
	return g_get_real_time() * NS_PER_US - (up.tv_sec * NS_PER_S + up.tv_nsec) +
	       g_ascii_strtoll(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

struct access access_of_process(pid_t pid)
{
	char status[4096];

	if (!access_read_proc(pid, "status", status, sizeof(status)))
		return anybody;
	uid_t uid = last_number(status, "\nUid:", 10, anybody.uid);
	uint64_t capabilities = last_number(status, "\nCapEff:", 16, 0);

	return (struct access){
		.pid = pid,
		.inner_pid = (pid_t)last_number(status, "\nNStgid:", 10, pid),
		.uid = uid,
		.gid = last_number(status, "\nGid:", 10, anybody.gid),
		.reads_all = uid == 0 && (capabilities >> CAP_DAC_OVERRIDE & 1),
		.shares_root = is_shared(pid, "ns/mnt") && is_shared(pid, "root"),
		.started_unix_ns = read_start_time(pid),
	};
}

struct access access_of_agent(void)
{
	return (struct access){ .reads_all = true, .shares_root = true };
}

/* An ACL can deny a user or a group what the mode seems to grant. */
static bool acl_permits(const struct access *access, int fd, mode_t right)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	uint8_t raw[MAX_ACL_BYTES];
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

static bool is_same_file(int fd, const struct stat *file)
{
	struct stat other;

	return fstat(fd, &other) == 0 && other.st_dev == file->st_dev &&
	       other.st_ino == file->st_ino;
}

/* Puts the target of the link `fd` before the `rest` of the path, and moves to where it starts. */
static bool follow_link(int fd, int root, int *at, GString *rest)
{
	char target[PATH_MAX];
	ssize_t size = readlinkat(fd, "", target, sizeof(target));

	if (size <= 0)
		return false;
	g_string_prepend_len(rest, target, size);
	if (target[0] == '/')
		replace_fd(at, fcntl(root, F_DUPFD_CLOEXEC, 0));
	return true;
}

static int walk_path(const struct access *access, int root, const char *path, bool follow_last)
{
	g_autoptr(GString) rest = g_string_new(path);
	int at = fcntl(root, F_DUPFD_CLOEXEC, 0), links = 0;
	struct stat here, found;

	while (fstat(at, &here) == 0) {
		g_string_erase(rest, 0, (gssize)strspn(rest->str, "/"));
		if (!permits(access, at, &here, rest->len ? S_IXOTH : S_IROTH))
			break;
		if (!rest->len)
			return at;
		g_autofree char *part = g_strndup(rest->str, strcspn(rest->str, "/"));

		g_string_erase(rest, 0, (gssize)strlen(part));
		if (strcmp(part, "..") == 0 && is_same_file(root, &here))
			continue;
		int next = openat(at, part, O_PATH | O_NOFOLLOW | O_CLOEXEC);

		if (fstat(next, &found) != 0 || !S_ISLNK(found.st_mode)) {
			replace_fd(&at, next);
			continue;
		}
		bool followed = (follow_last || rest->len) && links++ < MAX_SYMLINKS &&
				follow_link(next, root, &at, rest);

		close(next);
		if (!followed)
			break;
	}
	replace_fd(&at, -1);
	return -1;
}

int access_reopen(int path_fd)
{
	struct stat file;
	char path[32];
	int fd = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	/* Without O_NONBLOCK, whoever holds a lease on the file could keep the agent waiting. */
	if (fstat(path_fd, &file) == 0 && S_ISREG(file.st_mode))
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	replace_fd(&path_fd, -1);
	return fd;
}

int access_open(const struct access *access, const char *path, enum access_flags flags)
{
	char root_path[32] = "/";

	if (!access->shares_root && (flags & ACCESS_AGENT_ROOT))
		access = &anybody;
	else if (!access->shares_root)
		snprintf(root_path, sizeof(root_path), "/proc/%d/root", access->pid);
	int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return -1;
	int path_fd = walk_path(access, root, path, !(flags & ACCESS_NO_SYMLINK));

	close(root);
	return access_reopen(path_fd);
}
