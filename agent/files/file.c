#include "agent/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "agent/files/job.h"
#include "agent/files/proc.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1

/* A descriptor of the reader process. */
struct handle {
	int fd;
	uint64_t resource;
};

struct open_request {
	struct access access; /* only its pid, for an entry of /proc */
	enum access_flags flags;
	bool has_identity;
	struct file_identity identity;
	char path[PATH_MAX];
};

struct opened {
	struct handle handle;
	struct stat status;
	long system_type;
	bool on_root;
};

struct handle_request {
	struct handle handle;
	uint64_t offset; /* of a read */
};

#define MAX_CLOSES 256

struct close_request {
	unsigned count, process;
	struct handle handles[MAX_CLOSES];
};

/* Set while this thread is in file_unref_all(). */
static _Thread_local struct close_request *gathered;

struct File {
	struct opened opened;
	unsigned process;
	int fd; /* the agent's own, or -1 if the file system is not local */
	atomic_bool lacks_nowait;
	atomic_uint failures;
	char path[];
};

/* Those whose fstat() and close() wait for no server. */
static const uint32_t local_systems[] = { EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
					  F2FS_SUPER_MAGIC, ZFS_SUPER_MAGIC, SQUASHFS_MAGIC,
					  TMPFS_MAGIC,	    RAMFS_MAGIC };

static bool is_local(int fd, long system_type)
{
	struct fiemap extents = { .fm_length = 1 };

	/*
	 * overlayfs passes this to the layer that has the file, and FUSE and NFS have no extents.
	 */
	if (system_type == OVERLAYFS_SUPER_MAGIC)
		return ioctl(fd, FS_IOC_FIEMAP, &extents) == 0;
	for (size_t i = 0; i < G_N_ELEMENTS(local_systems); i++)
		if ((uint32_t)system_type == local_systems[i])
			return true;
	return false;
}

static bool is_wanted(const struct open_request *request, const struct opened *file)
{
	const struct file_identity *identity = &request->identity;

	if (!S_ISREG(file->status.st_mode))
		return false;
	if (!request->has_identity ||
	    (file->status.st_ino == identity->inode && file->status.st_dev == identity->device))
		return true;
	return identity->inode_suffices &&
	       (uint32_t)file->status.st_ino == (uint32_t)identity->inode &&
	       (file->system_type == OVERLAYFS_SUPER_MAGIC ||
		file->system_type == BTRFS_SUPER_MAGIC);
}

/* Takes an O_PATH descriptor, or -1. */
static bool open_for_reading(int path_fd, const struct open_request *request,
			     struct reader_reply *reply)
{
	struct opened *file = reply->bytes;
	struct statfs system;
	struct stat root;
	char path[32];

	if (path_fd < 0)
		return false;
	*file = (struct opened){ .handle.fd = -1 };
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	if (job_wait_for_device(path_fd, &file->handle.resource) &&
	    fstat(path_fd, &file->status) == 0) {
		file->system_type = fstatfs(path_fd, &system) == 0 ? system.f_type : 0;
		/* Without O_NONBLOCK, whoever holds a lease on the file could keep it waiting. */
		if (is_wanted(request, file))
			file->handle.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
	close(path_fd);
	if (file->handle.fd < 0)
		return false;
	job_keep(file->handle.fd, file->handle.resource);
	file->on_root = stat("/", &root) == 0 && root.st_dev == file->status.st_dev;
	if (is_local(file->handle.fd, file->system_type))
		reply->fd = file->handle.fd;
	return true;
}

static bool open_path_job(const void *bytes, struct reader_reply *reply)
{
	const struct open_request *request = bytes;

	return open_for_reading(access_resolve(&request->access, request->path, request->flags),
				request, reply);
}

static bool open_proc_link_job(const void *bytes, struct reader_reply *reply)
{
	const struct open_request *request = bytes;

	return open_for_reading(proc_open(request->access.pid, request->path, O_PATH), request,
				reply);
}

static bool open_proc_job(const void *bytes, struct reader_reply *reply)
{
	const struct open_request *request = bytes;
	struct handle handle = { proc_open(request->access.pid, request->path, O_RDONLY),
				 proc_resource(request->access.pid, request->path) };

	*(struct opened *)reply->bytes = (struct opened){ handle };
	job_keep(handle.fd, handle.resource);
	return handle.fd >= 0;
}

static bool read_job(const void *bytes, struct reader_reply *reply)
{
	const struct handle_request *request = bytes;
	size_t done = 0;
	ssize_t got = 1;

	if (!job_wait_for(request->handle.resource))
		return false;
	while (done < reply->size && got > 0) {
		got = pread(request->handle.fd, (char *)reply->bytes + done, reply->size - done,
			    (off_t)(request->offset + done));
		done += MAX(got, 0);
	}
	reply->size = done;
	return got >= 0;
}

static bool stat_job(const void *request, struct reader_reply *reply)
{
	const struct handle *handle = &((const struct handle_request *)request)->handle;

	return job_wait_for(handle->resource) && fstat(handle->fd, reply->bytes) == 0;
}

static bool close_job(const void *bytes, struct reader_reply *reply)
{
	const struct close_request *request = bytes;

	for (unsigned i = 0; i < request->count; i++)
		job_close(request->handles[i].fd, request->handles[i].resource);
	return true;
}

static enum read_result ask_to_open(reader_job job, const struct open_request *request,
				    const char *shown_path, File **file)
{
	size_t size = offsetof(struct open_request, path) + strlen(request->path) + 1;
	struct opened opened;
	struct reader_reply reply = { &opened, sizeof(opened) };
	enum read_result result =
		reader_run(&(struct reader_call){ job, request, size, shown_path }, &reply);

	*file = NULL;
	if (result != READ_OK)
		return result;
	*file = g_atomic_rc_box_alloc0(sizeof(**file) + strlen(shown_path) + 1);
	(*file)->opened = opened;
	(*file)->process = reply.process;
	(*file)->fd = reply.fd;
	memcpy((*file)->path, shown_path, strlen(shown_path) + 1);
	return READ_OK;
}

static void set_target(struct open_request *request, const char *path,
		       const struct file_identity *identity)
{
	/* A path that does not fit is left empty, which is the root and so no regular file. */
	if (strlen(path) < sizeof(request->path))
		g_strlcpy(request->path, path, sizeof(request->path));
	request->has_identity = identity;
	if (identity)
		request->identity = *identity;
}

enum read_result file_open(const struct access *access, const char *path, enum access_flags flags,
			   const struct file_identity *identity, File **file)
{
	struct open_request request = { *access, flags };

	*file = NULL;
	if (!access->shares_root && !(flags & ACCESS_AGENT_ROOT) && !proc_exists(access->pid))
		return READ_FAILED;
	set_target(&request, path, identity);
	return ask_to_open(open_path_job, &request, path, file);
}

static enum read_result open_in_proc(reader_job job, pid_t pid, const char *name,
				     const struct file_identity *identity, File **file)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	struct open_request request = { .access.pid = pid };

	*file = NULL;
	if (!proc_exists(pid))
		return READ_FAILED;
	set_target(&request, name, identity);
	return ask_to_open(job, &request, path, file);
}

enum read_result file_open_proc_link(pid_t pid, const char *name,
				     const struct file_identity *identity, File **file)
{
	return open_in_proc(open_proc_link_job, pid, name, identity, file);
}

enum read_result file_open_proc(pid_t pid, const char *name, File **file)
{
	return open_in_proc(open_proc_job, pid, name, NULL, file);
}

static enum read_result ask(File *file, reader_job job, uint64_t offset, struct reader_reply *reply)
{
	struct handle_request request = { file->opened.handle, offset };
	enum read_result result = reader_run(
		&(struct reader_call){ job, &request, sizeof(request), file->path, file->process },
		reply);

	if (result != READ_OK)
		file->failures++;
	return result;
}

static void ask_to_close(struct close_request *request, const char *path)
{
	size_t size = offsetof(struct close_request, handles[request->count]);

	if (request->count)
		reader_run(
			&(struct reader_call){ close_job, request, size, path, request->process },
			&(struct reader_reply){ 0 });
	request->count = 0;
}

static void add_close(struct close_request *request, const File *file)
{
	if (request->count == MAX_CLOSES || request->process != file->process)
		ask_to_close(request, "local files");
	request->process = file->process;
	request->handles[request->count++] = file->opened.handle;
}

/* The reader closes last, since the last close of a deleted file writes to its disk. */
static void close_file(void *pointer)
{
	File *file = pointer;
	struct close_request alone = { 0 };

	if (file->fd >= 0)
		close(file->fd);
	if (file_is_lost(file))
		return;
	/* A close that waits for a server goes alone, so that it holds up no other. */
	add_close(gathered && file->fd >= 0 ? gathered : &alone, file);
	ask_to_close(&alone, file->path);
}

File *file_ref(File *file)
{
	return file ? g_atomic_rc_box_acquire(file) : NULL;
}

void file_unref(File *file)
{
	if (file)
		g_atomic_rc_box_release_full(file, close_file);
}

void file_unref_all(GSList *files)
{
	if (!files)
		return;
	struct close_request request = { 0 };

	gathered = &request;
	g_slist_free_full(files, (GDestroyNotify)file_unref);
	gathered = NULL;
	ask_to_close(&request, "local files");
}

const struct stat *file_status(const File *file)
{
	return &file->opened.status;
}

long file_system_type(const File *file)
{
	return file->opened.system_type;
}

bool file_may_block_unmount(const File *file)
{
	return !file->opened.on_root;
}

bool file_is_lost(const File *file)
{
	return file->process != reader_process_number();
}

unsigned file_failures(const File *file)
{
	return file ? file->failures : 0;
}

enum read_result file_stat(File *file, struct stat *status)
{
	if (file->fd >= 0)
		return fstat(file->fd, status) == 0 ? READ_OK : READ_FAILED;
	return ask(file, stat_job, 0, &(struct reader_reply){ status, sizeof(*status) });
}

/* -1 if a reader must do it, because it would wait for a disk or a server. */
static ssize_t read_locally(File *file, uint64_t offset, struct iovec into)
{
	if (file->fd < 0)
		return -1;
	if (!file->lacks_nowait) {
		ssize_t got = preadv2(file->fd, &into, 1, (off_t)offset, RWF_NOWAIT);

		/* Linux 5.9 and 5.10 can return 0 for what is not cached. */
		if (got == 0 && offset < (uint64_t)file->opened.status.st_size)
			return -1;
		if (got >= 0 || errno != EOPNOTSUPP)
			return got;
		file->lacks_nowait = true;
	}
	return pread(file->fd, into.iov_base, into.iov_len, (off_t)offset);
}

size_t file_read(File *file, uint64_t offset, void *buffer, size_t size)
{
	size_t done = 0;

	while (done < size && offset + done <= INT64_MAX) {
		struct iovec rest = { (char *)buffer + done, size - done };
		ssize_t got = read_locally(file, offset + done, rest);

		if (got == 0)
			break;
		if (got > 0) {
			done += got;
			continue;
		}
		size_t wanted = MIN(rest.iov_len, READER_MAX_REPLY_BYTES);
		struct reader_reply reply = { rest.iov_base, wanted };

		ask(file, read_job, offset + done, &reply);
		done += reply.size;
		if (reply.size < wanted)
			break;
	}
	return done;
}

static size_t read_for_elf(void *file, uint64_t offset, void *buffer, size_t size)
{
	return file_read(*(File **)file, offset, buffer, size);
}

TallyElf *file_member_as_elf(File *const *file, uint64_t offset)
{
	uint64_t size = *file ? (*file)->opened.status.st_size : 0;

	return offset < size ? tally_elf_from_reader(read_for_elf, (void *)file, offset,
						     size - offset, NULL)
			     : NULL;
}

TallyElf *file_as_elf(File *const *file)
{
	return file_member_as_elf(file, 0);
}
