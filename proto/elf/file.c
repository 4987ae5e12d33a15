/* An ELF file's headers, and checked reads of the rest. No size in the file is believed. */
#include "tally/elf/elf.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>
#include <zstd.h>

#include "tally/base/cursor.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_SECTION_NAMES_BYTES (64 * KIB)
#define MAX_NOTES_BYTES (4 * KIB)
/* Code beyond this many pieces is hashed at evenly spaced places, so a huge file cannot stall. */
#define HASH_PIECE_BYTES (16 * KIB)
#define MAX_HASH_PIECES 1024
#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */

struct TallyElf {
	tally_elf_reader read;
	void *context;
	uint64_t start; /* in what they read */
	GBytes *bytes;	/* in place of those three */
	uint64_t size;
	bool narrow;
	Elf64_Ehdr header;
	Elf64_Phdr *segments;
	Elf64_Shdr *sections;
	char *section_names;
	size_t n_segments, n_sections, section_names_bytes;
	char id[TALLY_ELF_ID_SIZE];
};

size_t tally_elf_read(const TallyElf *elf, uint64_t offset, void *buffer, size_t size)
{
	if (offset >= elf->size || !size)
		return 0;
	size = MIN(size, elf->size - offset);
	if (elf->bytes) {
		memcpy(buffer, (const char *)g_bytes_get_data(elf->bytes, NULL) + offset, size);
		return size;
	}
	return elf->read(elf->context, elf->start + offset, buffer, size);
}

static size_t read_descriptor(void *fd, uint64_t offset, void *buffer, size_t size)
{
	ssize_t got = pread(GPOINTER_TO_INT(fd), buffer, size, (off_t)offset);

	return got < 0 ? 0 : (size_t)got;
}

size_t tally_elf_read_address(const TallyElf *elf, uint64_t address, void *buffer, size_t size)
{
	for (size_t i = 0; i < elf->n_segments; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		uint64_t into = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && into < segment->p_filesz)
			return tally_elf_read(elf, segment->p_offset + into, buffer,
					      MIN(size, segment->p_filesz - into));
	}
	return 0;
}

static uint64_t take_word(const TallyElf *elf, struct cursor *cursor)
{
	return cursor_uint(cursor, elf->narrow ? 4 : 8);
}

static bool read_header(TallyElf *elf)
{
	Elf64_Ehdr *header = &elf->header;
	uint8_t raw[sizeof(*header)];

	if (tally_elf_read(elf, 0, raw, sizeof(raw)) != sizeof(raw) ||
	    memcmp(raw, ELFMAG, SELFMAG) != 0 || raw[EI_DATA] != ELFDATA2LSB)
		return false;
	elf->narrow = raw[EI_CLASS] == ELFCLASS32;
	memcpy(header, raw, sizeof(raw));
	if (!elf->narrow)
		return raw[EI_CLASS] == ELFCLASS64;

	Elf32_Ehdr narrow;

	memcpy(&narrow, raw, sizeof(narrow));
	header->e_entry = narrow.e_entry;
	header->e_phoff = narrow.e_phoff;
	header->e_shoff = narrow.e_shoff;
	memcpy(&header->e_flags, raw + offsetof(Elf32_Ehdr, e_flags),
	       sizeof(narrow) - offsetof(Elf32_Ehdr, e_flags));
	return true;
}

static void *read_whole(const TallyElf *elf, uint64_t offset, size_t size)
{
	g_autofree char *bytes = g_malloc(size + 1);

	bytes[size] = '\0';
	return tally_elf_read(elf, offset, bytes, size) == size ? g_steal_pointer(&bytes) : NULL;
}

static bool read_segments(TallyElf *elf)
{
	size_t count = elf->header.e_phnum;
	size_t size = count * (elf->narrow ? sizeof(Elf32_Phdr) : sizeof(Elf64_Phdr));
	g_autofree void *raw =
		count <= MAX_SEGMENTS ? read_whole(elf, elf->header.e_phoff, size) : NULL;

	if (!raw)
		return false;
	elf->n_segments = count;
	if (!elf->narrow) {
		elf->segments = g_steal_pointer(&raw);
		return true;
	}
	elf->segments = g_new(Elf64_Phdr, count);
	for (size_t i = 0; i < count; i++) {
		const Elf32_Phdr *in = (const Elf32_Phdr *)raw + i;

		elf->segments[i] =
			(Elf64_Phdr){ in->p_type,  in->p_flags,	 in->p_offset, in->p_vaddr,
				      in->p_paddr, in->p_filesz, in->p_memsz,  in->p_align };
	}
	return true;
}

/* A program runs without sections, so damage here costs names and nothing else. */
static void read_sections(TallyElf *elf)
{
	size_t count = elf->header.e_shnum;
	size_t size = count * (elf->narrow ? sizeof(Elf32_Shdr) : sizeof(Elf64_Shdr));
	g_autofree void *raw =
		count <= MAX_SECTIONS ? read_whole(elf, elf->header.e_shoff, size) : NULL;

	if (!raw)
		return;
	struct cursor cursor = cursor_over(raw, size);

	elf->n_sections = count;
	elf->sections = g_new0(Elf64_Shdr, count);
	for (size_t i = 0; i < count; i++) {
		Elf64_Shdr *section = &elf->sections[i];

		section->sh_name = cursor_u32(&cursor);
		section->sh_type = cursor_u32(&cursor);
		section->sh_flags = take_word(elf, &cursor);
		section->sh_addr = take_word(elf, &cursor);
		section->sh_offset = take_word(elf, &cursor);
		section->sh_size = take_word(elf, &cursor);
		section->sh_link = cursor_u32(&cursor);
		section->sh_info = cursor_u32(&cursor);
		section->sh_addralign = take_word(elf, &cursor);
		section->sh_entsize = take_word(elf, &cursor);
	}
	const Elf64_Shdr *names = tally_elf_section(elf, elf->header.e_shstrndx);

	if (names && names->sh_size <= MAX_SECTION_NAMES_BYTES)
		elf->section_names = read_whole(elf, names->sh_offset, names->sh_size);
	if (elf->section_names)
		elf->section_names_bytes = names->sh_size;
}

static TallyElf *parse(TallyElf source, GError **error)
{
	g_autoptr(TallyElf) elf = g_memdup2(&source, sizeof(source));
	const char *problem = NULL;

	if (!read_header(elf))
		problem = "not a little-endian ELF file";
	else if (elf->header.e_type != ET_EXEC && elf->header.e_type != ET_DYN &&
		 elf->header.e_type != ET_REL)
		problem = "the ELF file is not a program, a library or a debug file";
	else if (!read_segments(elf))
		problem = "the ELF file's program headers are damaged or cut short";
	if (problem) {
		tally_error_set(error, TALLY_ERROR_INVALID, "%s", problem);
		return NULL;
	}
	read_sections(elf);
	return g_steal_pointer(&elf);
}

TallyElf *tally_elf_open(int fd, GError **error)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
		tally_error_set(error, TALLY_ERROR_INVALID, "not a regular file");
		return NULL;
	}
	return tally_elf_from_reader(read_descriptor, GINT_TO_POINTER(fd), 0, status.st_size,
				     error);
}

TallyElf *tally_elf_from_reader(tally_elf_reader read, void *context, uint64_t start, uint64_t size,
				GError **error)
{
	return parse((TallyElf){ .read = read, .context = context, .start = start, .size = size },
		     error);
}

TallyElf *tally_elf_from_bytes(GBytes *bytes, GError **error)
{
	return parse((TallyElf){ .bytes = g_bytes_ref(bytes), .size = g_bytes_get_size(bytes) },
		     error);
}

void tally_elf_free(TallyElf *elf)
{
	if (!elf)
		return;
	g_bytes_unref(elf->bytes);
	g_free(elf->segments);
	g_free(elf->sections);
	g_free(elf->section_names);
	g_free(elf);
}

size_t tally_elf_bytes(const TallyElf *elf)
{
	return sizeof(*elf) + elf->n_segments * sizeof(Elf64_Phdr) +
	       elf->n_sections * sizeof(Elf64_Shdr) + elf->section_names_bytes +
	       (elf->bytes ? elf->size : 0);
}

const Elf64_Ehdr *tally_elf_header(const TallyElf *elf)
{
	return &elf->header;
}

const Elf64_Phdr *tally_elf_segment(const TallyElf *elf, size_t index)
{
	return index < elf->n_segments ? &elf->segments[index] : NULL;
}

const Elf64_Shdr *tally_elf_section(const TallyElf *elf, size_t index)
{
	return index < elf->n_sections ? &elf->sections[index] : NULL;
}

const Elf64_Shdr *tally_elf_section_named(const TallyElf *elf, const char *name)
{
	for (size_t i = 0; i < elf->n_sections; i++) {
		const Elf64_Shdr *section = &elf->sections[i];

		if (section->sh_type != SHT_NOBITS && section->sh_size &&
		    section->sh_name < elf->section_names_bytes &&
		    strcmp(elf->section_names + section->sh_name, name) == 0)
			return section;
	}
	return NULL;
}

static GBytes *decompress(const TallyElf *elf, struct cursor packed, size_t max_bytes)
{
	uint32_t method = (uint32_t)take_word(elf, &packed);
	uint64_t size = take_word(elf, &packed);

	take_word(elf, &packed); /* alignment */
	if (packed.failed || !size || size > max_bytes)
		return NULL;
	g_autofree uint8_t *plain = g_malloc(size);
	uLongf got = size;

	if (method == COMPRESSED_WITH_ZSTD)
		got = ZSTD_decompress(plain, size, packed.at, packed.left);
	else if (method != ELFCOMPRESS_ZLIB ||
		 uncompress(plain, &got, packed.at, packed.left) != Z_OK)
		return NULL;
	return got == size ? g_bytes_new_take(g_steal_pointer(&plain), size) : NULL;
}

GBytes *tally_elf_read_section(const TallyElf *elf, const Elf64_Shdr *section, size_t max_bytes)
{
	if (!section || section->sh_size > MIN(max_bytes, elf->size))
		return NULL;
	g_autofree void *raw = read_whole(elf, section->sh_offset, section->sh_size);

	if (!raw)
		return NULL;
	if (section->sh_flags & SHF_COMPRESSED)
		return decompress(elf, cursor_over(raw, section->sh_size), max_bytes);
	return g_bytes_new_take(g_steal_pointer(&raw), section->sh_size);
}

size_t tally_elf_read_symbols(const TallyElf *elf, const Elf64_Shdr *table, uint64_t first,
			      Elf64_Sym *symbols, size_t count)
{
	size_t each = elf->narrow ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
	uint64_t total = table->sh_size / each;

	if (first >= total)
		return 0;
	count = MIN(count, total - first);
	count = tally_elf_read(elf, table->sh_offset + first * each, symbols, count * each) / each;
	/* Widened in place, from the end, so that no entry is overwritten before it is read. */
	for (size_t i = count; elf->narrow && i-- > 0;) {
		Elf32_Sym in;

		memcpy(&in, (const char *)symbols + i * each, each);
		symbols[i] = (Elf64_Sym){ in.st_name,  in.st_info,  in.st_other,
					  in.st_shndx, in.st_value, in.st_size };
	}
	return count;
}

bool tally_elf_read_name(const TallyElf *elf, const Elf64_Shdr *strings, uint64_t offset,
			 char name[TALLY_MAX_STRING_BYTES])
{
	const size_t usual_bytes = 192;

	if (!strings || offset >= strings->sh_size)
		return false;
	size_t most = MIN(TALLY_MAX_STRING_BYTES - 1, strings->sh_size - offset);
	size_t got = tally_elf_read(elf, strings->sh_offset + offset, name, MIN(most, usual_bytes));

	if (!memchr(name, 0, got))
		got = tally_elf_read(elf, strings->sh_offset + offset, name, most);
	name[got] = '\0';
	/* A name that the end of the file cut short would be a wrong one. */
	return name[0] && (got == TALLY_MAX_STRING_BYTES - 1 || strlen(name) < got);
}

void tally_elf_id_format(const uint8_t *build_id, size_t size, char id[TALLY_ELF_ID_SIZE])
{
	id[0] = '\0';
	for (size_t i = 0; i < MIN(size, TALLY_MAX_BUILD_ID_BYTES); i++)
		g_snprintf(id + 2 * i, 3, "%02x", build_id[i]);
}

bool tally_elf_id_in_notes(const void *notes, size_t size, char id[TALLY_ELF_ID_SIZE])
{
	struct cursor cursor = cursor_over(notes, size);

	while (cursor.left) {
		uint64_t name_bytes = cursor_u32(&cursor);
		uint64_t value_bytes = cursor_u32(&cursor);
		uint32_t type = cursor_u32(&cursor);
		const char *name = cursor_take(&cursor, (name_bytes + 3) & ~3ULL);
		const uint8_t *value = cursor_take(&cursor, value_bytes);

		if (!cursor.failed && type == NT_GNU_BUILD_ID && name_bytes == 4 && value_bytes &&
		    memcmp(name, "GNU", 4) == 0) {
			tally_elf_id_format(value, value_bytes, id);
			return true;
		}
		cursor_take(&cursor, -value_bytes & 3);
	}
	return false;
}

static bool read_build_id(TallyElf *elf, uint64_t offset, uint64_t size)
{
	uint8_t notes[MAX_NOTES_BYTES];

	size = tally_elf_read(elf, offset, notes, MIN(size, sizeof(notes)));
	return tally_elf_id_in_notes(notes, size, elf->id);
}

static void hash_code(TallyElf *elf)
{
	/* The first segment may hold the headers, which strip rewrites. */
	uint64_t headers_end = elf->header.e_phoff + elf->n_segments * elf->header.e_phentsize;
	uint8_t piece[HASH_PIECE_BYTES];
	XXH128_hash_t hash = { 0 };
	unsigned pieces = 0;

	for (size_t i = 0; i < elf->n_segments; i++) {
		const Elf64_Phdr *code = &elf->segments[i];

		if (code->p_type != PT_LOAD || !(code->p_flags & PF_X) ||
		    code->p_filesz > elf->size)
			continue;
		uint64_t end = MIN(code->p_offset + code->p_filesz, elf->size);
		uint64_t stride = MAX(sizeof(piece), code->p_filesz / MAX_HASH_PIECES);
		uint64_t at = code->p_offset < elf->header.e_phoff ? headers_end : code->p_offset;

		for (; at < end && pieces < 2 * MAX_HASH_PIECES; at += stride, pieces++) {
			size_t got = tally_elf_read(elf, at, piece, MIN(sizeof(piece), end - at));

			hash = XXH3_128bits_withSeed(piece, got, hash.low64 ^ code->p_vaddr);
		}
	}
	if (pieces)
		g_snprintf(elf->id, sizeof(elf->id),
			   "x%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", hash.high64,
			   hash.low64);
}

const char *tally_elf_id(TallyElf *elf)
{
	/* Sections come first: in a debug file the segments' offsets may be stale. */
	for (size_t i = 0; !elf->id[0] && i < elf->n_sections; i++)
		if (elf->sections[i].sh_type == SHT_NOTE)
			read_build_id(elf, elf->sections[i].sh_offset, elf->sections[i].sh_size);
	for (size_t i = 0; !elf->id[0] && i < elf->n_segments; i++)
		if (elf->segments[i].p_type == PT_NOTE)
			read_build_id(elf, elf->segments[i].p_offset, elf->segments[i].p_filesz);
	if (!elf->id[0])
		hash_code(elf);
	return elf->id;
}

uint64_t tally_elf_code_shift(const TallyElf *elf)
{
	const Elf64_Phdr *segment;
	uint64_t end = 0;

	for (size_t i = 0; (segment = tally_elf_segment(elf, i)); i++) {
		if (segment->p_type != PT_LOAD)
			continue;

		/* A debug file has lost its offsets. Linkers take the first that can be mapped. */
		uint64_t offset =
			segment->p_filesz == segment->p_memsz && segment->p_flags & PF_X
				? segment->p_offset
				: end + (segment->p_vaddr - end) % MAX(segment->p_align, 1);

		if (segment->p_flags & PF_X)
			return segment->p_vaddr - offset;
		end = offset + segment->p_memsz;
	}
	return 0;
}
