#include "agent/cgroup/reads.h"
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
ssize_t proc_read(pid_t pid, const char *name, char *text, size_t size)
{
	char p[99];
	snprintf(p, sizeof(p), "/proc/%d/%s", pid, name);
	int fd = open(p, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	ssize_t n = read(fd, text, size - 1);
	close(fd);
	if (n < 0)
		n = 0;
	text[n] = 0;
	return n;
}
bool proc_read_link(pid_t pid, const char *name, char *t, size_t size)
{
	char p[99];
	snprintf(p, sizeof(p), "/proc/%d/%s", pid, name);
	ssize_t n = readlink(p, t, size - 1);
	if (n <= 0)
		return false;
	t[n] = 0;
	return true;
}
uint64_t cgroupfs_inode(const char *path)
{
	struct stat s;
	return stat(path, &s) ? 0 : s.st_ino;
}
bool cgroupfs_list(const char *folder,
		   void (*each)(void *context, const char *name, uint64_t inode, bool is_leaf),
		   void *context)
{
	DIR *d = opendir(folder);
	if (!d)
		return false;
	struct stat s;
	for (struct dirent *e; (e = readdir(d));)
		if (e->d_type == DT_DIR && e->d_name[0] != '.' &&
		    !fstatat(dirfd(d), e->d_name, &s, 0))
			each(context, e->d_name, s.st_ino, s.st_nlink == 2);
	closedir(d);
	return true;
}
