#include "agent/process/binary.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MAX_BINARIES 4096
#define MAX_OPEN_BINARIES 320
#define MAX_UNMAPPED_US (15 * G_USEC_PER_SEC)
#define DELETED " (deleted)"

struct Binaries {
	GMutex lock; /* never held while a path is opened */
	GPtrArray *all;
	GHashTable *current; /* those whose device, inode and path still mean them */
	GQueue closable;     /* open and not pinned, the least recently used first */
	unsigned n_open;
	uint32_t serial;
};

static guint hash_binary(const void *pointer)
{
	const Binary *binary = pointer;

	return binary->inode ? (guint)(binary->inode * 31 + binary->device)
			     : g_str_hash(binary->path);
}

static gboolean equal_binaries(const void *left, const void *right)
{
	const Binary *a = left, *b = right;

	return a->inode == b->inode && a->device == b->device && a->live == b->live &&
	       strcmp(a->path, b->path) == 0 && g_strcmp0(a->recorded_id, b->recorded_id) == 0;
}

Binaries *binaries_new(void)
{
	Binaries *binaries = g_new0(Binaries, 1);

	g_mutex_init(&binaries->lock);
	binaries->all = g_ptr_array_new();
	binaries->current = g_hash_table_new(hash_binary, equal_binaries);
	return binaries;
}

static void close_binary(Binaries *binaries, Binary *binary)
{
	if (binary->fd < 0 || binary->pinned)
		return;
	g_queue_unlink(&binaries->closable, &binary->open_link);
	close(binary->fd);
	binary->fd = -1;
	binaries->n_open--;
}

static void retire(Binaries *binaries, Binary *binary)
{
	if (g_hash_table_lookup(binaries->current, binary) == binary)
		g_hash_table_remove(binaries->current, binary);
}

static void sweep(Binaries *binaries, int64_t unused_since_us)
{
	for (guint i = binaries->all->len; i-- > 0;) {
		Binary *binary = binaries->all->pdata[i];

		if (binary_is_mapped(binary) || binary->pinned || binary->used_us > unused_since_us)
			continue;
		retire(binaries, binary);
		close_binary(binaries, binary);
		g_ptr_array_remove_index_fast(binaries->all, i);
		g_free(binary->path);
		g_free(binary->recorded_id);
		g_free(binary->id);
		g_free(binary);
	}
}

void binaries_free(Binaries *binaries)
{
	sweep(binaries, INT64_MAX);
	g_ptr_array_unref(binaries->all);
	g_hash_table_unref(binaries->current);
	g_mutex_clear(&binaries->lock);
	g_free(binaries);
}

void binaries_trim(Binaries *binaries)
{
	g_mutex_lock(&binaries->lock);
	sweep(binaries, g_get_monotonic_time() - MAX_UNMAPPED_US);
	g_mutex_unlock(&binaries->lock);
}

Binary *binary_ref(Binary *binary)
{
	if (binary)
		g_atomic_int_inc(&binary->references);
	return binary;
}

void binary_unref(Binary *binary)
{
	if (binary)
		g_atomic_int_add(&binary->references, -1);
}

bool binary_is_mapped(const Binary *binary)
{
	return g_atomic_int_get(&binary->references) > 0;
}

static bool is_same_content(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_dev == b->st_dev && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* An inode's number is soon used again, and a file can be overwritten where it is. */
static bool is_after(struct timespec change, const Binary *key, const struct record *mapping)
{
	if (!key->live || !mapping->time_ns)
		return false;
	i128 age_ns = tally_unix_ns() - (i128)change.tv_sec * NS_PER_S - change.tv_nsec;

	return age_ns >= 0 && age_ns < tally_monotonic_ns() - (int64_t)mapping->time_ns;
}

static long file_system_of(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 ? system.f_type : 0;
}

/* overlayfs and btrfs tell stat() of another device than records name, and may add high bits. */
static bool has_inode(int fd, const Binary *key, const struct stat *file, bool exactly)
{
	if (file->st_ino == key->inode && file->st_dev == key->device)
		return true;
	if (exactly || (uint32_t)file->st_ino != (uint32_t)key->inode)
		return false;
	long system = file_system_of(fd);

	return system == OVERLAYFS_SUPER_MAGIC || system == BTRFS_SUPER_MAGIC;
}

static bool has_recorded_id(int fd, const Binary *key)
{
	g_autoptr(TallyElf) elf = tally_elf_open(fd, NULL);
	const char *id = elf ? tally_elf_id(elf) : "x";
	size_t length = strlen(id);

	/* Older perf.data files pad a short ID with zeros. */
	return length && strncmp(key->recorded_id, id, length) == 0 &&
	       !key->recorded_id[length + strspn(key->recorded_id + length, "0")];
}

enum proof {
	PROOF_OF_MAPPING, /* the kernel gave it for the address, so only a write matters */
	PROOF_OF_INODE,	  /* the device and inode are the record's, so the path does not matter */
	PROOF_OF_ACCESS,  /* the process could open it, so a looser match is safe */
};

/* Takes `fd`, which need only be an O_PATH one, and returns one to read by if it is the file. */
static int verify(int fd, enum proof proof, const Binary *key, const struct record *mapping)
{
	struct stat file;

	if (fd < 0)
		return -1;
	if (key->recorded_id && proof != PROOF_OF_INODE) {
		fd = access_reopen(fd);
		if (fd < 0 || has_recorded_id(fd, key))
			return fd;
	} else if (!key->recorded_id && fstat(fd, &file) == 0 &&
		   has_inode(fd, key, &file, proof == PROOF_OF_INODE) &&
		   !is_after(proof == PROOF_OF_MAPPING ? file.st_mtim : file.st_ctim, key,
			     mapping)) {
		return access_reopen(fd);
	}
	close(fd);
	return -1;
}

static int open_in_proc(const struct record *mapping, const char *name, const char *rest)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s%s", mapping->pid, name, rest);

	return open(path, O_PATH | O_CLOEXEC);
}

/* map_files finds even a deleted file, but needs a capability and a process that still runs. */
static int open_mapped(const Binary *key, const struct record *mapping)
{
	char range[40];
	int fd = -1;

	snprintf(range, sizeof(range), "%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x",
		 mapping->mmap.start, mapping->mmap.start + mapping->mmap.length);
	if (key->live)
		fd = verify(open_in_proc(mapping, "map_files/", range), PROOF_OF_MAPPING, key,
			    mapping);
	if (fd < 0 && key->live)
		fd = verify(open_in_proc(mapping, "exe", ""), PROOF_OF_MAPPING, key, mapping);
	if (fd < 0 && key->live)
		fd = verify(open_in_proc(mapping, "root", key->path), PROOF_OF_INODE, key, mapping);
	if (fd < 0)
		fd = verify(open(key->path, O_PATH | O_CLOEXEC), PROOF_OF_INODE, key, mapping);
	if (fd < 0)
		fd = verify(access_open(&key->mapper, key->path, 0), PROOF_OF_ACCESS, key, mapping);
	if (fd < 0 && !key->mapper.shares_root)
		fd = verify(access_open(&key->mapper, key->path, ACCESS_AGENT_ROOT),
			    PROOF_OF_ACCESS, key, mapping);
	return fd;
}

static void touch(Binaries *binaries, Binary *binary)
{
	binary->used_us = g_get_monotonic_time();
	if (binary->fd >= 0 && !binary->pinned) {
		g_queue_unlink(&binaries->closable, &binary->open_link);
		g_queue_push_tail_link(&binaries->closable, &binary->open_link);
	}
}

/* Gives it `fd`, unless it has been another file. */
static bool attach(Binaries *binaries, Binary *binary, int fd)
{
	struct stat file;

	if (fstat(fd, &file) != 0 ||
	    (binary->status.st_ino && !is_same_content(&binary->status, &file)))
		return false;
	if (binary->fd >= 0) {
		close(fd);
		return true;
	}
	if (binaries->n_open >= MAX_OPEN_BINARIES && binaries->closable.head)
		close_binary(binaries, binaries->closable.head->data);
	if (!binary->status.st_ino)
		binary->status = file;
	/* Snapshots on btrfs share their device and their inode numbers. */
	binary->ambiguous =
		file.st_dev != binary->device && file_system_of(fd) == BTRFS_SUPER_MAGIC;
	binary->fd = fd;
	binaries->n_open++;
	g_queue_push_tail_link(&binaries->closable, &binary->open_link);
	return true;
}

static void look_for_change(Binaries *binaries, Binary *binary)
{
	struct stat file;

	if (binary->fd < 0 ||
	    (fstat(binary->fd, &file) == 0 && is_same_content(&binary->status, &file)))
		return;
	binary->overwritten = true;
	retire(binaries, binary);
	close_binary(binaries, binary);
}

static Binary *add_binary(Binaries *binaries, const Binary *key)
{
	if (binaries->all->len == MAX_BINARIES)
		sweep(binaries, INT64_MAX);
	if (binaries->all->len == MAX_BINARIES)
		return NULL;
	Binary *binary = g_memdup2(key, sizeof(*key));

	binary->path = g_strdup(key->path);
	binary->name = strrchr(binary->path, '/') ? strrchr(binary->path, '/') + 1 : binary->path;
	binary->recorded_id = g_strdup(key->recorded_id);
	binary->serial = ++binaries->serial;
	binary->fd = -1;
	binary->open_link.data = binary;
	g_ptr_array_add(binaries->all, binary);
	g_hash_table_add(binaries->current, binary);
	return binary;
}

static Binary *find_open(Binaries *binaries, const Binary *key, const struct record *mapping)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
	Binary *binary = g_hash_table_lookup(binaries->current, key);

	if (binary)
		look_for_change(binaries, binary);
	if (!binary || (binary->fd < 0 && key->live && !binary_is_vdso(key)) ||
	    binary->overwritten || binary->ambiguous ||
	    is_after(binary->status.st_ctim, key, mapping))
		return NULL;
	touch(binaries, binary);
	return binary_ref(binary);
}

/* Takes `fd`. A file that would not open must not pass for one that did, nor the reverse. */
static Binary *find_or_add(Binaries *binaries, const Binary *key, int fd)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);
	Binary *binary = g_hash_table_lookup(binaries->current, key);

	if (binary && (fd < 0 ? binary->status.st_ino : !binary->status.st_ino))
		binary = NULL;
	if (!binary || (fd >= 0 && !attach(binaries, binary, fd))) {
		binary = add_binary(binaries, key);
		if (fd >= 0 && !(binary && attach(binaries, binary, fd)))
			close(fd);
	}
	if (binary)
		touch(binaries, binary);
	return binary_ref(binary);
}

static bool has_file(const struct record_mmap *map)
{
	/* A 32-bit process has another vDSO than the agent's. */
	if (strcmp(map->path, "[vdso]") == 0)
		return map->start > UINT32_MAX;
	return map->path[0] == '/' && map->path[1] != '/' &&
	       !g_str_has_prefix(map->path, "/dev/zero") &&
	       !g_str_has_prefix(map->path, "/anon_hugepage") &&
	       !g_str_has_prefix(map->path, "/SYSV");
}

Binary *binaries_find(Binaries *binaries, const struct record *mapping, bool live)
{
	const struct record_mmap *map = &mapping->mmap;
	char path[PATH_MAX], id[TALLY_ELF_ID_SIZE];
	Binary key = { .path = path, .live = live }, *binary;

	if (!has_file(map))
		return NULL;
	g_strlcpy(path, map->path, sizeof(path));
	if (g_str_has_suffix(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	if (map->build_id_length) {
		tally_elf_id_format(map->build_id, map->build_id_length, id);
		key.recorded_id = id;
	} else {
		key.device = makedev(map->major, map->minor);
		key.inode = map->inode;
	}
	if ((binary = find_open(binaries, &key, mapping)))
		return binary;
	key.mapper = live ? access_of_process((pid_t)mapping->pid) : access_of_agent();
	return find_or_add(binaries, &key, binary_is_vdso(&key) ? -1 : open_mapped(&key, mapping));
}

static int pin_if_open(Binaries *binaries, Binary *binary, int fd)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&binaries->lock);

	if (fd >= 0 && !attach(binaries, binary, fd))
		close(fd);
	look_for_change(binaries, binary);
	if (binary->fd >= 0) {
		g_queue_unlink(&binaries->closable, &binary->open_link);
		binary->pinned = true;
	}
	return binary->fd;
}

int binaries_pin(Binaries *binaries, Binary *binary, const struct record *mapping)
{
	int fd = pin_if_open(binaries, binary, -1);

	/* With nothing to compare it to, a file that opens only now may be a successor. */
	if (fd >= 0 || !binary->status.st_ino || binaries_is_overwritten(binaries, binary, false))
		return fd;
	return pin_if_open(binaries, binary, open_mapped(binary, mapping));
}

void binaries_unpin(Binaries *binaries, Binary *binary)
{
	g_mutex_lock(&binaries->lock);
	if (binary->pinned)
		g_queue_push_tail_link(&binaries->closable, &binary->open_link);
	binary->pinned = false;
	if (binary->overwritten)
		close_binary(binaries, binary);
	g_mutex_unlock(&binaries->lock);
}

bool binaries_is_overwritten(Binaries *binaries, Binary *binary, bool look)
{
	g_mutex_lock(&binaries->lock);
	if (look)
		look_for_change(binaries, binary);
	bool overwritten = binary->overwritten;

	g_mutex_unlock(&binaries->lock);
	return overwritten;
}
