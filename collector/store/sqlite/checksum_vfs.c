#include "collector/store/sqlite/checksum_vfs.h"

#include <stdatomic.h>

#include "collector/store/sqlite/wal.h"

/* A commit's frames are written together. SQLite's own layer takes under 128 KiB at once. */
#define PENDING_BYTES (31 * WAL_FRAME_BYTES)

struct file {
	sqlite3_file base;
	const char *path;
	/* Of a log, the frames that are not written yet: */
	uint8_t *pending;
	size_t pending_bytes;
	int64_t pending_offset;
	sqlite3_file inner[]; /* as long as the default layer needs */
};

static sqlite3_vfs *system_vfs;
static _Atomic uint64_t n_corrected;
static _Thread_local GHashTable *observed;
static _Thread_local bool tolerant;
/* A checkpoint moves pages with the checksums that they have, so damage cannot make it fail. */
static _Thread_local bool in_checkpoint;

#define INNER(file) (((struct file *)(file))->inner)
#define CALL(file, method, ...) (INNER(file)->pMethods->method(INNER(file), ##__VA_ARGS__))

uint64_t checksum_vfs_count_corrected(void)
{
	return n_corrected;
}

void checksum_vfs_observe(GHashTable *faults)
{
	observed = faults;
}

void checksum_vfs_tolerate(bool on)
{
	tolerant = on;
}

/* Nobody else can be writing the page: SQLite never overwrites what a reader may read. */
static int verify(struct file *file, uint8_t *page, uint32_t number, int64_t offset)
{
	enum page_state state = page_checksum_verify(page, number);

	if (state != PAGE_INTACT && observed) {
		g_hash_table_insert(observed, GUINT_TO_POINTER(number), GUINT_TO_POINTER(state));
	} else if (state == PAGE_CORRECTED) {
		g_warning(
			"corrected a flipped bit in page %u of %s\n  check the disk and the memory",
			number, file->path);
		n_corrected++;
		CALL(file, xWrite, page, PAGE_BYTES, offset);
	}
	return state == PAGE_DAMAGED && !tolerant ? SQLITE_CORRUPT : SQLITE_OK;
}

static int read_database(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
	int64_t start = offset - offset % PAGE_BYTES;
	uint32_t number = start / PAGE_BYTES + 1;
	uint8_t whole[PAGE_BYTES];
	uint8_t *page = size == PAGE_BYTES ? data : whole;
	int result;

	if (offset + size > start + PAGE_BYTES)
		return SQLITE_CORRUPT;
	result = CALL(file, xRead, page, PAGE_BYTES, start);
	/* The header is first read with no lock, and later again with the rest of its page. */
	if (result == SQLITE_OK && number == 1 && page == whole)
		page_checksum_verify(page, number);
	else if (result == SQLITE_OK || (result == SQLITE_IOERR_SHORT_READ && number > 1))
		result = verify((struct file *)file, page, number, start);
	if (page == whole)
		memcpy(data, whole + (offset - start), size);
	return result;
}

static int write_database(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
	uint8_t page[PAGE_BYTES];

	if (size != PAGE_BYTES || in_checkpoint)
		return CALL(file, xWrite, data, size, offset);
	memcpy(page, data, PAGE_BYTES);
	page_checksum_write(page, offset / PAGE_BYTES + 1);
	return CALL(file, xWrite, page, PAGE_BYTES, offset);
}

static int flush(sqlite3_file *base)
{
	struct file *file = (struct file *)base;
	size_t size = file->pending_bytes;

	file->pending_bytes = 0;
	return size ? CALL(file, xWrite, file->pending, size, file->pending_offset) : SQLITE_OK;
}

static int read_log(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
	uint8_t frame[WAL_FRAME_BYTES];
	int result = flush(file);

	if (result != SQLITE_OK || size != PAGE_BYTES || in_checkpoint)
		return result ?: CALL(file, xRead, data, size, offset);
	result = CALL(file, xRead, frame, sizeof(frame), offset - WAL_FRAME_HEADER_BYTES);
	memcpy(data, frame + WAL_FRAME_HEADER_BYTES, PAGE_BYTES);
	return result ?: verify((struct file *)file, data, wal_frame_page_number(frame), offset);
}

/* A long transaction may write a page again, into the frame that it already has. */
static int rewrite_frame(sqlite3_file *file, const void *data, sqlite3_int64 offset)
{
	uint8_t header[WAL_FRAME_HEADER_BYTES], page[PAGE_BYTES];
	int result =
		flush(file) ?: CALL(file, xRead, header, sizeof(header), offset - sizeof(header));

	if (result != SQLITE_OK)
		return result;
	memcpy(page, data, PAGE_BYTES);
	page_checksum_write(page, wal_frame_page_number(header));
	return CALL(file, xWrite, page, PAGE_BYTES, offset);
}

/* SQLite writes a frame's header and then its page. */
static int write_log(sqlite3_file *base, const void *data, int size, sqlite3_int64 offset)
{
	struct file *file = (struct file *)base;
	bool follows = offset == file->pending_offset + (int64_t)file->pending_bytes;
	uint8_t *frame;
	int result;

	if (size == WAL_FRAME_HEADER_BYTES) {
		if ((!follows || file->pending_bytes == PENDING_BYTES) && (result = flush(base)))
			return result;
		if (!file->pending)
			file->pending = g_malloc(PENDING_BYTES);
		if (!file->pending_bytes)
			file->pending_offset = offset;
		memcpy(file->pending + file->pending_bytes, data, size);
		file->pending_bytes += size;
		return SQLITE_OK;
	}
	if (size != PAGE_BYTES)
		return flush(base) ?: CALL(file, xWrite, data, size, offset);
	if (!follows || file->pending_bytes % WAL_FRAME_BYTES != WAL_FRAME_HEADER_BYTES)
		return rewrite_frame(base, data, offset);
	frame = file->pending + file->pending_bytes - WAL_FRAME_HEADER_BYTES;
	memcpy(frame + WAL_FRAME_HEADER_BYTES, data, PAGE_BYTES);
	page_checksum_write(frame + WAL_FRAME_HEADER_BYTES, wal_frame_page_number(frame));
	file->pending_bytes += PAGE_BYTES;
	return wal_frame_commits(frame) ? flush(base) : SQLITE_OK;
}

static int close_file(sqlite3_file *file)
{
	/* Whatever is pending was never committed. */
	g_free(((struct file *)file)->pending);
	return CALL(file, xClose);
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
	return flush(file) ?: CALL(file, xTruncate, size);
}

static int sync_file(sqlite3_file *file, int flags)
{
	return flush(file) ?: CALL(file, xSync, flags);
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
	return flush(file) ?: CALL(file, xFileSize, size);
}

static int lock(sqlite3_file *file, int level)
{
	return CALL(file, xLock, level);
}

static int unlock(sqlite3_file *file, int level)
{
	return CALL(file, xUnlock, level);
}

static int check_reserved_lock(sqlite3_file *file, int *reserved)
{
	return CALL(file, xCheckReservedLock, reserved);
}

static int control(sqlite3_file *file, int operation, void *argument)
{
	if (operation == SQLITE_FCNTL_CKPT_START || operation == SQLITE_FCNTL_CKPT_DONE)
		in_checkpoint = operation == SQLITE_FCNTL_CKPT_START;
	return CALL(file, xFileControl, operation, argument);
}

static int sector_size(sqlite3_file *file)
{
	return CALL(file, xSectorSize);
}

/* Without this flag, which is the default, SQLite would split frames at sector boundaries. */
static int characteristics(sqlite3_file *file)
{
	return CALL(file, xDeviceCharacteristics) | SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int map_index(sqlite3_file *file, int region, int size, int extend, void volatile **memory)
{
	return CALL(file, xShmMap, region, size, extend, memory);
}

static int lock_index(sqlite3_file *file, int offset, int n_locks, int flags)
{
	return CALL(file, xShmLock, offset, n_locks, flags);
}

static void index_barrier(sqlite3_file *file)
{
	CALL(file, xShmBarrier);
}

static int unmap_index(sqlite3_file *file, int delete)
{
	return CALL(file, xShmUnmap, delete);
}

/* Version 2 has no mapped reads, which would pass by the checksums. */
#define METHODS(read, write)                                                                       \
	{                                                                                          \
		2, close_file, read, write, truncate_file, sync_file, file_size, lock, unlock,     \
			check_reserved_lock, control, sector_size, characteristics, map_index,     \
			lock_index, index_barrier, unmap_index                                     \
	}

static const sqlite3_io_methods database_methods = METHODS(read_database, write_database);
static const sqlite3_io_methods log_methods = METHODS(read_log, write_log);

sqlite3_file *checksum_vfs_file(sqlite3 *db)
{
	sqlite3_file *file;

	sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	return file->pMethods == &database_methods ? file : NULL;
}

/* A new file gets them, and one that cannot be read fails later. */
static bool has_checksums(struct file *file)
{
	uint8_t first[PAGE_BYTES];

	return CALL(file, xRead, first, PAGE_BYTES, 0) != SQLITE_OK ||
	       page_checksum_file_kind(first) == FILE_WITH_CHECKSUMS;
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *base, int flags,
		     int *opened_flags)
{
	struct file *file = (struct file *)base;
	bool is_log = flags & SQLITE_OPEN_WAL &&
		      sqlite3_database_file_object(path)->pMethods == &database_methods;

	if (is_log || flags & SQLITE_OPEN_MAIN_DB) {
		int result;

		*file = (struct file){ .path = path };
		result = system_vfs->xOpen(system_vfs, path, file->inner, flags, opened_flags);
		if (result != SQLITE_OK)
			return result;
		if (is_log || has_checksums(file)) {
			base->pMethods = is_log ? &log_methods : &database_methods;
			return SQLITE_OK;
		}
		CALL(file, xClose);
	}
	return system_vfs->xOpen(system_vfs, path, base, flags, opened_flags);
}

static void *register_vfs(void *unused)
{
	static sqlite3_vfs vfs;

	system_vfs = sqlite3_vfs_find(NULL);
	vfs = *system_vfs;
	vfs.zName = "tally-checksums";
	vfs.szOsFile += sizeof(struct file);
	vfs.xOpen = open_file;
	sqlite3_vfs_register(&vfs, false);
	return (void *)vfs.zName;
}

const char *checksum_vfs(void)
{
	static GOnce once = G_ONCE_INIT;

	return g_once(&once, register_vfs, NULL);
}
