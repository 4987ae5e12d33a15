/*
 * Somebody else's regular file, open for reading. No call waits past the reader's deadline, so
 * none may be made under a lock that others need. Counted by references. Any thread.
 *
 * The reader process opens and closes every file. If one lies on a local file system the agent gets
 * a descriptor too, and reads what is in the page cache itself, which is nearly everything. Files
 * are never mapped, because a page fault is a read that cannot be abandoned.
 */
#pragma once

#include <sys/stat.h>

#include "agent/files/access.h"
#include "agent/files/reader.h"
#include "tally/elf/elf.h"

typedef struct File File;

/* The inode that a file must be. It is checked before the file is opened for reading. */
struct file_identity {
	uint64_t device, inode;
	/*
	 * overlayfs and btrfs give stat() another device than they give perf, and may add high
	 * bits.
	 */
	bool inode_suffices;
};

/*
 * These set `*file`, to NULL on failure. They never block on a FIFO, or open a device.
 * `identity` may be NULL.
 */
enum read_result file_open(const struct access *access, const char *path, enum access_flags flags,
			   const struct file_identity *identity, File **file);
/* What a link in /proc/PID leads to, such as "exe" or "map_files/RANGE". */
enum read_result file_open_proc_link(pid_t pid, const char *name,
				     const struct file_identity *identity, File **file);
/* An entry that is too long for proc_read(), such as "maps". Read it in order. */
enum read_result file_open_proc(pid_t pid, const char *name, File **file);

/* These take NULL. Dropping the last reference closes the file, which is a call on it. */
File *file_ref(File *file);
void file_unref(File *file);
/* Frees the list too. It closes all the local files in one call to the reader process. */
void file_unref_all(GSList *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(File, file_unref)

/* As it was when it was opened. */
const struct stat *file_status(const File *file);
/* The f_type of statfs(). */
long file_system_type(const File *file);
/* Whether it is outside the root file system, so that holding it open can block an unmount. */
bool file_may_block_unmount(const File *file);
/* Whether the reader process that held it has died, so that it must be opened again. */
bool file_is_lost(const File *file);

/* As it is now. */
enum read_result file_stat(File *file, struct stat *status);
/* Returns how many bytes it read: fewer at the end, at an error, or if the read was abandoned. */
size_t file_read(File *file, uint64_t offset, void *buffer, size_t size);
/*
 * How many calls on it have failed or been abandoned; 0 for NULL. Whatever was worked out from the
 * file while this rose may be wrong, and must not be kept.
 */
unsigned file_failures(const File *file);

/*
 * NULL if `*file` is NULL, or is not an ELF file. It reads through the pointer, so the caller may
 * close the file between uses and open it again.
 */
TallyElf *file_as_elf(File *const *file);
/* The same for one that starts at `offset`, inside an archive. */
TallyElf *file_member_as_elf(File *const *file, uint64_t offset);
