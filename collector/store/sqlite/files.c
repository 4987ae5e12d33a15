#include "collector/store/sqlite/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/store/sqlite/page_checksum.h"
#include "collector/store/sqlite/schema.h"

#define APPLICATION_ID_AT 68

/* The database is removed last, so that no log is ever left to be taken for that of a new one. */
static const char *const suffixes[] = { "-wal", "-shm", "-journal", "" };

/* SQLite gives the files that it makes beside a database the mode of the database. */
void files_make_private(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0)
		close(fd);
	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(path, suffixes[i], NULL);
		struct stat file;

		if (stat(name, &file) == 0 && file.st_mode & 0077 &&
		    chmod(name, file.st_mode & 0700) != 0)
			g_warning("cannot keep other users from reading %s: %s\n"
				  "  give it to the collector's user",
				  name, g_strerror(errno));
	}
}

void files_remove(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(path, suffixes[i], NULL);

		unlink(name);
	}
}

static bool add_checksum(int fd, uint32_t number)
{
	off_t offset = (off_t)(number - 1) * PAGE_BYTES;
	uint8_t page[PAGE_BYTES];

	if (pread(fd, page, PAGE_BYTES, offset) != PAGE_BYTES)
		return false;
	if (!page_checksum_is_absent(page))
		return true;
	page_checksum_write(page, number);
	return pwrite(fd, page, PAGE_BYTES, offset) == PAGE_BYTES;
}

/* The first page goes last, so that a start after a crash does this again. */
static bool add_checksums(int fd)
{
	uint32_t n_pages = MAX(lseek(fd, 0, SEEK_END), 0) / PAGE_BYTES;

	for (uint32_t number = 2; number <= n_pages; number++)
		if (!add_checksum(fd, number))
			return false;
	return fdatasync(fd) == 0 && add_checksum(fd, 1) && fdatasync(fd) == 0;
}

bool files_add_checksums(const char *path, GError **error)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	uint8_t first[PAGE_BYTES];
	bool done = true;

	/* SQLite will say what is wrong with it. */
	if (fd < 0)
		return true;
	if (pread(fd, first, PAGE_BYTES, 0) == PAGE_BYTES &&
	    page_checksum_file_kind(first) == FILE_VACUUMED &&
	    big_endian_u32(first + APPLICATION_ID_AT) == SCHEMA_APPLICATION_ID) {
		g_message("%s was written by VACUUM, so checksums are being added", path);
		done = add_checksums(fd) ||
		       tally_fail(error, TALLY_ERROR_FAILED, "cannot add checksums to %s: %s", path,
				  g_strerror(errno));
	}
	close(fd);
	return done;
}
