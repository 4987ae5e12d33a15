#include "agent/files/debug_file.h"

#include <lzma.h>
#include <zlib.h>

#include "tally/base/cursor.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUM_BYTES (128 * MIB)
/* Enough for xz -9. Only as much of it is touched as is unpacked. */
#define MAX_XZ_DICTIONARY_BYTES (66 * MIB)

struct wanted {
	const char *id;
	uint32_t checksum;
	const struct access *access;
	bool abandoned; /* some place that might have it did not answer */
};

static bool has_checksum(const TallyElf *candidate, uint32_t expected)
{
	uint8_t piece[32 * KIB];
	uLong checksum = 0;
	size_t got;

	if (tally_elf_read(candidate, MAX_CHECKSUM_BYTES, piece, 1))
		return false;
	for (uint64_t at = 0; (got = tally_elf_read(candidate, at, piece, sizeof(piece)));
	     at += got)
		checksum = crc32(checksum, piece, got);
	return checksum == expected;
}

static bool belongs(File *file, const struct wanted *wanted)
{
	g_autoptr(TallyElf) candidate = file_as_elf(&file);

	/* A link may give the stripped file's own name, to be found in another folder. */
	if (!candidate || !tally_elf_section_named(candidate, ".symtab"))
		return false;
	if (wanted->id[0] == 'x')
		return has_checksum(candidate, wanted->checksum);
	return strcmp(tally_elf_id(candidate), wanted->id) == 0;
}

/* Looks in the process's files, and then in the host's, which may serve a container too. */
static File *try_path(struct wanted *wanted, const char *prefix, const char *folder,
		      const char *infix, const char *name)
{
	g_autofree char *path = g_strconcat(prefix, folder, infix, name, NULL);

	for (int round = wanted->access->shares_root; round < 2; round++) {
		g_autoptr(File) file = NULL;
		enum read_result result =
			file_open(wanted->access, path, round ? ACCESS_AGENT_ROOT : 0, NULL, &file);

		if (file && belongs(file, wanted) && !file_failures(file))
			return g_steal_pointer(&file);
		wanted->abandoned |= result == READ_ABANDONED || file_failures(file);
	}
	return NULL;
}

static File *open_by_link(const TallyElf *elf, const char *path, struct wanted *wanted)
{
	const Elf64_Shdr *section = tally_elf_section_named(elf, ".gnu_debuglink");
	g_autoptr(GBytes) link = tally_elf_read_section(elf, section, NAME_MAX + 8);

	if (!link)
		return NULL;
	struct cursor cursor = cursor_over(g_bytes_get_data(link, NULL), g_bytes_get_size(link));
	const char *name = cursor_string(&cursor);
	g_autofree char *folder = g_path_get_dirname(path);

	cursor_take(&cursor, -(strlen(name) + 1) & 3);
	wanted->checksum = cursor_u32(&cursor);
	if (cursor.failed || strchr(name, '/'))
		return NULL;
	File *file = try_path(wanted, "", folder, "/", name);

	if (!file)
		file = try_path(wanted, "", folder, "/.debug/", name);
	return file ? file : try_path(wanted, DEBUG_FOLDER, folder, "/", name);
}

enum read_result debug_file_open(TallyElf *elf, const char *path, const struct access *access,
				 File **file)
{
	struct wanted wanted = { .id = tally_elf_id(elf), .access = access };

	*file = NULL;
	if (!wanted.id[0])
		return READ_FAILED;
	if (wanted.id[0] != 'x') {
		g_autofree char *name = g_strdup_printf("%.2s/%s.debug", wanted.id, wanted.id + 2);

		*file = try_path(&wanted, DEBUG_FOLDER, "/.build-id", "/", name);
	}
	if (!*file)
		*file = open_by_link(elf, path, &wanted);
	return *file ? READ_OK : wanted.abandoned ? READ_ABANDONED : READ_FAILED;
}

TallyElf *debug_file_embedded(const TallyElf *elf, size_t max_bytes)
{
	const Elf64_Shdr *section = tally_elf_section_named(elf, ".gnu_debugdata");
	g_autoptr(GBytes) packed = tally_elf_read_section(elf, section, max_bytes);

	if (!packed)
		return NULL;
	uint8_t *plain = g_malloc(max_bytes);
	uint64_t memory = MAX_XZ_DICTIONARY_BYTES;
	size_t taken = 0, size = 0;

	if (lzma_stream_buffer_decode(&memory, 0, NULL, g_bytes_get_data(packed, NULL), &taken,
				      g_bytes_get_size(packed), plain, &size, max_bytes) != LZMA_OK)
		size = 0;
	g_autoptr(GBytes) bytes = g_bytes_new_take(g_realloc(plain, size), size);

	return tally_elf_from_bytes(bytes, NULL);
}
