#include "agent/process/binary.h"

#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>

/* About 50,000 files. Only those that some process maps come near it. */
#define MAX_TABLE_BYTES (16 * MIB)
#define MAX_UNMAPPED_BYTES MIB
#define MAX_OPEN_BINARIES 320
#define MAX_UNMAPPED_US (15 * G_USEC_PER_SEC)
#define RETRY_US (G_USEC_PER_SEC / 2)
#define DELETED " (deleted)"

static const size_t max_table_bytes[] = {
	[NEED_UNLIKELY] = MAX_TABLE_BYTES / 4 * 3,
	[NEED_LIKELY] = MAX_TABLE_BYTES / 16 * 15,
	[NEED_CERTAIN] = MAX_TABLE_BYTES,
};

struct Binaries {
	GMutex lock;
	GPtrArray *all;
	GHashTable *current; /* those whose device, inode and path still mean them */
	GQueue open;	     /* the least recently used first */
	GSList *closing;     /* files to let go of once the lock is released */
	size_t bytes, swept_bytes;
	int64_t swept_us;
	uint32_t serial;
	Binary overflow;
};

static guint hash_binary(const void *pointer)
{
	const struct mapped_file *source = &((const Binary *)pointer)->source;

	return source->inode ? (guint)(source->inode * 31 + source->device)
			     : g_str_hash(source->path);
}

static gboolean equal_binaries(const void *left, const void *right)
{
	const struct mapped_file *a = &((const Binary *)left)->source;
	const struct mapped_file *b = &((const Binary *)right)->source;

	return a->inode == b->inode && a->device == b->device && a->live == b->live &&
	       a->member_offset == b->member_offset && strcmp(a->path, b->path) == 0 &&
	       g_strcmp0(a->recorded_id, b->recorded_id) == 0;
}

Binaries *binaries_new(void)
{
	static char overflow_name[] = "[too many files]";
	Binaries *binaries = g_new0(Binaries, 1);

	g_mutex_init(&binaries->lock);
	binaries->all = g_ptr_array_new();
	binaries->current = g_hash_table_new(hash_binary, equal_binaries);
	binaries->overflow.name = binaries->overflow.source.path = overflow_name;
	binaries->overflow.is_overflow = true;
	binaries->overflow.serial = ++binaries->serial;
	return binaries;
}

static void lock(Binaries *binaries)
{
	g_mutex_lock(&binaries->lock);
}

static void unlock(Binaries *binaries)
{
	GSList *closing = g_steal_pointer(&binaries->closing);

	g_mutex_unlock(&binaries->lock);
	file_unref_all(closing);
}

static void close_binary(Binaries *binaries, Binary *binary)
{
	if (!binary->file)
		return;
	g_queue_unlink(&binaries->open, &binary->open_link);
	binaries->closing = g_slist_prepend(binaries->closing, g_steal_pointer(&binary->file));
}

static void retire(Binaries *binaries, Binary *binary)
{
	if (g_hash_table_lookup(binaries->current, binary) == binary)
		g_hash_table_remove(binaries->current, binary);
	close_binary(binaries, binary);
}

static size_t bytes_of(const Binary *binary)
{
	return sizeof(*binary) + strlen(binary->source.path);
}

static void sweep(Binaries *binaries, int64_t unused_since_us)
{
	for (guint i = binaries->all->len; i-- > 0;) {
		Binary *binary = binaries->all->pdata[i];

		if (binary_is_mapped(binary) || binary->pins || binary->used_us > unused_since_us)
			continue;
		retire(binaries, binary);
		g_ptr_array_remove_index_fast(binaries->all, i);
		binaries->bytes -= bytes_of(binary);
		g_free(binary->source.path);
		g_free(binary->source.recorded_id);
		g_free(binary->elf);
		g_free(binary->runtime);
		g_free(binary);
	}
	binaries->swept_bytes = MIN(binaries->swept_bytes, binaries->bytes);
}

void binaries_free(Binaries *binaries)
{
	lock(binaries);
	sweep(binaries, INT64_MAX);
	unlock(binaries);
	g_ptr_array_unref(binaries->all);
	g_hash_table_unref(binaries->current);
	g_mutex_clear(&binaries->lock);
	g_free(binaries);
}

void binaries_trim(Binaries *binaries)
{
	lock(binaries);
	sweep(binaries, g_get_monotonic_time() - MAX_UNMAPPED_US);
	unlock(binaries);
}

void binaries_release(Binaries *binaries)
{
	lock(binaries);
	for (GList *link = binaries->open.head, *next; link; link = next) {
		Binary *binary = link->data;

		next = link->next;
		if (!binary_is_mapped(binary) && file_may_block_unmount(binary->file))
			close_binary(binaries, binary);
	}
	unlock(binaries);
}

Binary *binary_ref(Binary *binary)
{
	if (binary)
		binary->references++;
	return binary;
}

void binary_unref(Binary *binary)
{
	if (binary)
		binary->references--;
}

bool binary_is_mapped(const Binary *binary)
{
	return binary->references > 0;
}

void binary_postpone(Binary *binary)
{
	binary->retry_us = g_get_monotonic_time() + RETRY_US;
}

static bool is_version(const struct file_version *version, const struct stat *status)
{
	return version->inode == status->st_ino && version->device == status->st_dev &&
	       version->size == (uint64_t)status->st_size &&
	       version->modified.tv_sec == status->st_mtim.tv_sec &&
	       version->modified.tv_nsec == status->st_mtim.tv_nsec;
}

static void touch(Binaries *binaries, Binary *binary)
{
	binary->used_us = g_get_monotonic_time();
	if (binary->file) {
		g_queue_unlink(&binaries->open, &binary->open_link);
		g_queue_push_tail_link(&binaries->open, &binary->open_link);
	}
}

static void make_room_to_open(Binaries *binaries)
{
	GList *link = binaries->open.length >= MAX_OPEN_BINARIES ? binaries->open.head : NULL;

	while (link && ((Binary *)link->data)->pins)
		link = link->next;
	if (link)
		close_binary(binaries, link->data);
}

/* Gives it a reference to `file`, unless it has been another file. */
static bool attach(Binaries *binaries, Binary *binary, File *file)
{
	const struct stat *status = file_status(file);

	if (binary->overwritten || (binary->version.inode && !is_version(&binary->version, status)))
		return false;
	close_binary(binaries, binary);
	make_room_to_open(binaries);
	if (!binary->version.inode)
		binary->version =
			(struct file_version){ status->st_dev, status->st_ino, status->st_size,
					       status->st_mtim, status->st_ctim };
	/* Snapshots on btrfs share their device and their inode numbers. */
	binary->ambiguous = status->st_dev != binary->source.device &&
			    file_system_type(file) == BTRFS_SUPER_MAGIC;
	binary->file = file_ref(file);
	binary->was_opened = true;
	g_queue_push_tail_link(&binaries->open, &binary->open_link);
	return true;
}

static File *file_if_open(Binaries *binaries, Binary *binary)
{
	lock(binaries);
	if (binary->file && file_is_lost(binary->file))
		close_binary(binaries, binary);
	File *file = file_ref(binary->file);

	unlock(binaries);
	return file;
}

/* The version is fixed once the binary has had a file, so it is read with no lock. */
bool binaries_verify(Binaries *binaries, Binary *binary, File *file)
{
	uint64_t asked_ns = tally_monotonic_ns();
	struct stat status;
	enum read_result result = file_stat(file, &status);

	if (result == READ_OK && is_version(&binary->version, &status)) {
		binary->verified_ns = asked_ns;
		return true;
	}
	if (result == READ_ABANDONED) {
		binary_postpone(binary);
		return false;
	}
	lock(binaries);
	binary->overwritten = true;
	retire(binaries, binary);
	unlock(binaries);
	return false;
}

static bool has_room(Binaries *binaries, size_t max_bytes)
{
	int64_t now_us = g_get_monotonic_time();

	if (binaries->bytes > binaries->swept_bytes + MAX_UNMAPPED_BYTES ||
	    (binaries->bytes >= max_bytes && now_us - binaries->swept_us > G_USEC_PER_SEC)) {
		sweep(binaries, INT64_MAX);
		binaries->swept_bytes = binaries->bytes;
		binaries->swept_us = now_us;
	}
	return binaries->bytes < max_bytes;
}

static Binary *add_binary(Binaries *binaries, const Binary *key)
{
	const struct mapped_file *source = &key->source;
	Binary *binary = g_new0(Binary, 1);
	char *path = g_strdup(source->path);

	binary->source = *source;
	binary->deferred = key->deferred;
	binary->source.path = path;
	binary->source.recorded_id = g_strdup(source->recorded_id);
	/* It may be opened much later, and must then be no newer than it is now. */
	if (!source->mapped_ns)
		binary->source.mapped_ns = tally_monotonic_ns();
	binary->name = basename(path);
	binary->serial = ++binaries->serial;
	binary->open_link.data = binary;
	binaries->bytes += bytes_of(binary);
	g_ptr_array_add(binaries->all, binary);
	g_hash_table_add(binaries->current, binary);
	return binary;
}

/* The known binary that the mapping is sure to mean, with no need to open it again; or NULL. */
static Binary *find_known(Binaries *binaries, const Binary *key)
{
	lock(binaries);
	Binary *binary = g_hash_table_lookup(binaries->current, key);

	if (binary &&
	    (binary->ambiguous || mapped_file_predates(&key->source, binary->version.changed)))
		binary = NULL;
	if (binary)
		touch(binaries, binary_ref(binary));
	unlock(binaries);

	g_autoptr(File) file = binary ? file_if_open(binaries, binary) : NULL;

	/* In a burst of new processes, one answer comes after all their mappings of a library. */
	if (file && key->source.live && key->source.mapped_ns &&
	    key->source.mapped_ns < binary->verified_ns)
		return binary;
	if (file ? binaries_verify(binaries, binary, file)
		 : !key->source.live || binary_is_vdso(key))
		return binary;
	binary_unref(binary);
	return NULL;
}

/* A file that would not open must not pass for one that did, nor the reverse. */
static Binary *find_or_add(Binaries *binaries, const Binary *key, File *file, enum file_need need)
{
	lock(binaries);
	Binary *binary = g_hash_table_lookup(binaries->current, key);

	if (binary && (file ? !binary->version.inode : binary->version.inode))
		binary = NULL;
	if (!binary || (file && !attach(binaries, binary, file))) {
		binary = has_room(binaries, max_table_bytes[need]) ? add_binary(binaries, key)
								   : NULL;
		if (binary && file)
			attach(binaries, binary, file);
	}
	binary = binary_ref(binary ? binary : &binaries->overflow);
	touch(binaries, binary);
	unlock(binaries);
	return binary;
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

Binary *binaries_find(Binaries *binaries, const struct record *mapping, struct access *mapper,
		      enum file_need need)
{
	bool live = mapper;
	const struct record_mmap *map = &mapping->mmap;
	struct mapped_at at = { mapping->pid, map->start, map->start + map->length };
	char path[PATH_MAX], id[TALLY_ELF_ID_SIZE];
	Binary key = { .source = { .path = path, .live = live, .mapped_ns = mapping->time_ns } };
	g_autoptr(File) file = NULL;
	Binary *binary;

	if (!has_file(map))
		return NULL;
	g_strlcpy(path, map->path, sizeof(path));
	if (g_str_has_suffix(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
	if (map->build_id_length) {
		tally_elf_id_format(map->build_id, map->build_id_length, id);
		key.source.recorded_id = id;
	} else {
		key.source.device = makedev(map->major, map->minor);
		key.source.inode = map->inode;
	}
	if ((binary = find_known(binaries, &key)))
		return binary;
	key.deferred = need == NEED_UNLIKELY && !binary_is_vdso(&key);
	if (key.deferred)
		return find_or_add(binaries, &key, NULL, need);
	if (live && mapper->pid != (pid_t)mapping->pid)
		*mapper = access_of_process((pid_t)mapping->pid);
	key.source.mapper = live ? *mapper : access_of_agent();

	bool abandoned =
		!binary_is_vdso(&key) && mapped_file_open(&key.source, at, &file) == READ_ABANDONED;

	if (file && map->file_offset)
		key.source.member_offset = mapped_file_find_member(file, map->file_offset);
	binary = find_or_add(binaries, &key, file, need);
	if (abandoned && !binary->is_overflow)
		binary_postpone(binary);
	return binary;
}

File *binaries_open(Binaries *binaries, Binary *binary, struct mapped_at at)
{
	int64_t retry_us = binary->retry_us;

	if (retry_us > g_get_monotonic_time() || binary->overwritten || binary->is_overflow)
		return NULL;
	g_autoptr(File) file = file_if_open(binaries, binary);

	if (file) {
		binary->retry_us = 0;
		return binaries_verify(binaries, binary, file) ? g_steal_pointer(&file) : NULL;
	}
	struct mapped_file wanted = binary->source;
	bool was_open = binary->was_opened;

	/* If it was refused then, a file that opens only now may be a successor. */
	if (!was_open && !retry_us && !binary->deferred)
		return NULL;
	if (wanted.live && !wanted.mapper.pid)
		wanted.mapper = access_of_process((pid_t)at.pid);
	/* Its version is a better test than its times, which a rename or an unlink changes. */
	if (was_open)
		wanted.mapped_ns = 0;
	if (mapped_file_open(&wanted, at, &file) == READ_ABANDONED) {
		binary_postpone(binary);
		return NULL;
	}
	binary->retry_us = 0;
	binary->deferred = false;
	lock(binaries);
	bool attached = file && attach(binaries, binary, file);

	unlock(binaries);
	return attached ? g_steal_pointer(&file) : NULL;
}

void binaries_pin(Binaries *binaries, Binary *binary)
{
	lock(binaries);
	binary->pins++;
	unlock(binaries);
}

void binaries_unpin(Binaries *binaries, Binary *binary)
{
	lock(binaries);
	binary->pins--;
	unlock(binaries);
}

/* Every 64-bit process has the same vDSO, so the agent reads its own. */
static TallyElf *read_vdso(const struct mapped_file *source)
{
	const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));

	if (!header)
		return NULL;
	g_autoptr(GBytes) bytes =
		g_bytes_new_static(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	g_autoptr(TallyElf) elf = tally_elf_from_bytes(bytes, NULL);

	if (!elf || (!source->live && g_strcmp0(source->recorded_id, tally_elf_id(elf)) != 0))
		return NULL;
	return g_steal_pointer(&elf);
}

/* A file with several executable segments gets one mapping, from the first to the last. */
static struct elf_summary *summarize(TallyElf *elf)
{
	const char *id = tally_elf_id(elf);
	struct elf_summary *summary = g_malloc0(sizeof(*summary) + strlen(id) + 1);
	struct tally_mapping *code = &summary->code;
	const Elf64_Phdr *segment;

	memcpy(summary->id, id, strlen(id) + 1);
	for (size_t i = 0; (segment = tally_elf_segment(elf, i)); i++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    segment->p_vaddr < code->start + code->size ||
		    segment->p_memsz > UINT64_MAX - segment->p_vaddr)
			continue;
		if (!code->size)
			*code = (struct tally_mapping){ segment->p_vaddr, 0, segment->p_offset };
		code->size = segment->p_vaddr + segment->p_memsz - code->start;
	}
	return summary;
}

TallyElf *binary_read_elf(Binary *binary, File *const *file)
{
	if (!*file && !binary_is_vdso(binary))
		return NULL;
	unsigned failures = file_failures(*file);
	g_autoptr(TallyElf) elf = *file ? file_member_as_elf(file, binary->source.member_offset)
					: read_vdso(&binary->source);
	g_autofree struct elf_summary *summary = elf && !binary->elf ? summarize(elf) : NULL;

	if (file_failures(*file) != failures) {
		binary_postpone(binary);
		return NULL;
	}
	binary->is_not_elf = !elf;
	if (summary &&
	    atomic_compare_exchange_strong(&binary->elf, &(struct elf_summary *){ 0 }, summary))
		summary = NULL;
	return g_steal_pointer(&elf);
}

const char *binaries_id(Binaries *binaries, Binary *binary, struct mapped_at at)
{
	if (!binary->elf && !binary->is_not_elf) {
		g_autoptr(File) file = binaries_open(binaries, binary, at);

		tally_elf_free(binary_read_elf(binary, &file));
	}
	return binary->elf ? binary->elf->id : NULL;
}
