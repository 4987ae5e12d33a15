/*
 * libdw would hold a whole table in memory, and keep every entry that it had parsed. Here the
 * linker's sorted table in .eh_frame_hdr is searched in the file, with one row in 64 kept to aim
 * the read. A table that has no such header is scanned once, into the same form.
 */
#include "agent/unwind/cfi.h"

#include <dwarf.h>

#define ROWS_PER_READ 64
/* The busiest tables keep all their rows, which halves their reads, up to this many in all. */
#define MAX_HOT_ROWS 98304
#define SEARCHES_UNTIL_HOT 256
#define MAX_SCAN_BYTES (32 * MIB)
#define USUAL_ENTRY_BYTES 256

/* A row of .eh_frame_hdr. Both are relative to `base`. */
struct row {
	int32_t start, entry;
};

struct Cfi {
	const TallyElf *elf;
	CfiCache *cache;
	bool debug;
	Elf64_Shdr section; /* a place in the table is an address, or an offset if `debug` */
	GBytes *unpacked;   /* the section, if it was compressed */
	uint64_t base, cache_table;
	GArray *rows;
	uint64_t rows_address, n_rows; /* in the file, if `rows` has only one in ROWS_PER_READ */
	uint64_t searches;
	struct row *hot_rows; /* a copy of those in the file, or NULL */
	/* Nearly all entries share one CIE. */
	uint64_t common_place;
	size_t common_size;
	uint8_t common[CFI_MAX_COMMON_BYTES];
};

struct encoding {
	uint8_t address;
	bool has_data;
};

static size_t read_at(const Cfi *cfi, uint64_t place, void *buffer, size_t size)
{
	if (!cfi->debug)
		return tally_elf_read_address(cfi->elf, place, buffer, size);
	if (place >= cfi->section.sh_size)
		return 0;
	size = MIN(size, cfi->section.sh_size - place);
	if (!cfi->unpacked)
		return tally_elf_read(cfi->elf, cfi->section.sh_offset + place, buffer, size);
	memcpy(buffer, (const char *)g_bytes_get_data(cfi->unpacked, NULL) + place, size);
	return size;
}

static uint64_t take_encoded(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata2:
		return cursor_u16(cursor);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_u16(cursor);
	case DW_EH_PE_uleb128:
		return cursor_varint(cursor);
	case DW_EH_PE_sleb128:
		return (uint64_t)cfi_take_signed(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

/* What a CIE and an FDE both begin with. */
struct head {
	uint64_t size; /* of the whole entry; 0 if it is unreadable or ends the table */
	bool is_common;
	uint64_t common_place;
	struct cursor body; /* as much as was read */
};

static struct head take_head(const Cfi *cfi, uint64_t place, const uint8_t *bytes, size_t got)
{
	struct cursor cursor = cursor_over(bytes, got);
	uint64_t length = cursor_u32(&cursor);
	bool wide = length == UINT32_MAX;

	if (wide)
		length = cursor_u64(&cursor);
	uint64_t id_offset = got - cursor.left;

	cursor.left = MIN(cursor.left, length);
	uint64_t id = cursor_uint(&cursor, wide && cfi->debug ? 8 : 4);

	if (cursor.failed || length > UINT32_MAX)
		return (struct head){ 0 };
	return (struct head){ .size = id_offset + length,
			      .is_common =
				      cfi->debug ? id == (wide ? UINT64_MAX : UINT32_MAX) : !id,
			      .common_place = cfi->debug ? id : place + id_offset - id,
			      .body = cursor };
}

static bool take_augmentation(struct cursor *common, const char *letters, struct cfi_entry *entry,
			      struct encoding *encoding)
{
	*encoding = (struct encoding){ .address = DW_EH_PE_absptr, .has_data = letters[0] == 'z' };
	entry->signal = strchr(letters, 'S');
	if (!encoding->has_data)
		return !letters[entry->signal];
	uint64_t size = cursor_varint(common);
	const uint8_t *bytes = cursor_take(common, size);
	struct cursor data = cursor_over(bytes, bytes ? size : 0);

	for (const char *letter = letters + 1; *letter; letter++) {
		if (*letter == 'R')
			encoding->address = cursor_u8(&data);
		else if (*letter == 'P')
			take_encoded(&data, cursor_u8(&data));
		else if (*letter == 'L')
			cursor_u8(&data);
		else if (!strchr("SBG", *letter))
			return false;
	}
	return !data.failed;
}

static bool read_common(Cfi *cfi, uint64_t place, struct cfi_entry *entry,
			struct encoding *encoding)
{
	if (!cfi->common_size || cfi->common_place != place) {
		cfi->common_place = place;
		cfi->common_size = read_at(cfi, place, cfi->common, sizeof(cfi->common));
	}
	entry->bytes = memcpy(cfi->cache->latest, cfi->common, cfi->common_size);

	struct head head = take_head(cfi, place, entry->bytes, cfi->common_size);
	uint8_t version = cursor_u8(&head.body);
	const char *letters = cursor_string(&head.body);

	if (!head.is_common || head.size > cfi->common_size)
		return false;
	if (version >= 4)
		cursor_u16(&head.body); /* the sizes of an address and of a segment */
	entry->code_factor = cursor_varint(&head.body);
	entry->data_factor = cfi_take_signed(&head.body);
	entry->return_column = version == 1 ? cursor_u8(&head.body) : cursor_varint(&head.body);
	if (!take_augmentation(&head.body, letters, entry, encoding))
		return false;
	entry->initial = head.body;
	return !head.body.failed;
}

/* False if it is not a sound FDE. `*size` is set all the same, so that a scan can step over it. */
static bool read_entry(Cfi *cfi, uint64_t place, struct cfi_entry *entry, uint64_t *size)
{
	uint8_t *bytes = cfi->cache->latest + CFI_MAX_COMMON_BYTES;
	size_t cached = cfi_cache_get(cfi->cache, cfi->cache_table, place, bytes);
	size_t got = cached ?: read_at(cfi, place, bytes, USUAL_ENTRY_BYTES);
	struct head head = take_head(cfi, place, bytes, got);
	struct encoding encoding;

	*size = head.size;
	if (!head.size || head.is_common || head.size > CFI_MAX_ENTRY_BYTES)
		return false;
	if (head.size > got) {
		got = read_at(cfi, place, bytes, head.size);
		head = take_head(cfi, place, bytes, got);
	}
	if (!head.size || head.size > got || !read_common(cfi, head.common_place, entry, &encoding))
		return false;
	if (!cached)
		cfi_cache_put(cfi->cache, cfi->cache_table, place, bytes, head.size);
	uint64_t here = place + (head.body.at - bytes);

	entry->start = take_encoded(&head.body, encoding.address);
	if ((encoding.address & 0xf0) == DW_EH_PE_pcrel)
		entry->start += here;
	else if (encoding.address & 0xf0)
		return false;
	entry->size = take_encoded(&head.body, encoding.address);
	if (encoding.has_data)
		cursor_take(&head.body, cursor_varint(&head.body));
	entry->instructions = head.body;
	return !head.body.failed;
}

static bool index_from_header(Cfi *cfi, size_t max_bytes)
{
	const Elf64_Phdr *segment;
	uint8_t raw[24];

	for (size_t i = 0; (segment = tally_elf_segment(cfi->elf, i)); i++)
		if (segment->p_type == PT_GNU_EH_FRAME)
			break;
	if (!segment)
		return false;
	struct cursor header = cursor_over(raw, read_at(cfi, segment->p_vaddr, raw, sizeof(raw)));
	uint8_t version = cursor_u8(&header), pointer_encoding = cursor_u8(&header);
	uint8_t count_encoding = cursor_u8(&header), row_encoding = cursor_u8(&header);

	take_encoded(&header, pointer_encoding);
	uint64_t count = take_encoded(&header, count_encoding);

	if (header.failed || version != 1 || row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    !count || count > max_bytes / sizeof(struct row) * ROWS_PER_READ)
		return false;
	cfi->base = segment->p_vaddr;
	cfi->rows_address = segment->p_vaddr + (header.at - raw);
	cfi->n_rows = count;

	struct row chunk[32 * ROWS_PER_READ];

	for (uint64_t first = 0; first < count; first += G_N_ELEMENTS(chunk)) {
		size_t size = MIN(count - first, G_N_ELEMENTS(chunk)) * sizeof(struct row);

		if (read_at(cfi, cfi->rows_address + first * sizeof(struct row), chunk, size) !=
		    size)
			break;
		for (size_t i = 0; i < size / sizeof(struct row); i += ROWS_PER_READ)
			g_array_append_val(cfi->rows, chunk[i]);
	}
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static bool index_by_scan(Cfi *cfi, size_t max_bytes)
{
	const Elf64_Phdr *segment;
	struct cfi_entry entry;
	uint64_t first = cfi->debug ? 0 : cfi->section.sh_addr, size;

	for (size_t i = 0; (segment = tally_elf_segment(cfi->elf, i)); i++)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			cfi->base = segment->p_vaddr;
	/* Each entry costs a read, so the count of them is bounded too. */
	for (uint64_t at = 0, left = max_bytes / sizeof(struct row);
	     at < MIN(cfi->section.sh_size, MAX_SCAN_BYTES) && left; at += size, left--) {
		/* The entry of a function that the linker discarded is left at address 0. */
		if (read_entry(cfi, first + at, &entry, &size) && entry.start && entry.size) {
			struct row row = { (int32_t)(entry.start - cfi->base),
					   (int32_t)(cfi->debug ? at : first + at - cfi->base) };

			g_array_append_val(cfi->rows, row);
		}
		if (!size)
			break;
	}
	g_array_sort(cfi->rows, compare_rows);
	return cfi->rows->len > 0;
}

static Cfi *cfi_new(const TallyElf *elf, CfiCache *cache, const char *section_name)
{
	const Elf64_Shdr *section = tally_elf_section_named(elf, section_name);
	Cfi *cfi = g_new0(Cfi, 1);

	cfi->elf = elf;
	cfi->cache = cache;
	cfi->cache_table = ++cache->n_tables;
	cfi->rows = g_array_new(false, false, sizeof(struct row));
	if (section)
		cfi->section = *section;
	return cfi;
}

Cfi *cfi_open_eh_frame(const TallyElf *elf, CfiCache *cache, size_t max_bytes)
{
	g_autoptr(Cfi) cfi = cfi_new(elf, cache, ".eh_frame");

	if (index_from_header(cfi, max_bytes) || index_by_scan(cfi, max_bytes))
		return g_steal_pointer(&cfi);
	return NULL;
}

Cfi *cfi_open_debug_frame(const TallyElf *elf, CfiCache *cache, size_t max_bytes)
{
	g_autoptr(Cfi) cfi = cfi_new(elf, cache, ".debug_frame");

	cfi->debug = true;
	if (cfi->section.sh_flags & SHF_COMPRESSED) {
		cfi->unpacked = tally_elf_read_section(elf, &cfi->section, max_bytes);
		cfi->section.sh_size = cfi->unpacked ? g_bytes_get_size(cfi->unpacked) : 0;
		max_bytes -= cfi->section.sh_size;
	}
	return index_by_scan(cfi, max_bytes) ? g_steal_pointer(&cfi) : NULL;
}

void cfi_free(Cfi *cfi)
{
	if (!cfi)
		return;
	if (cfi->hot_rows)
		cfi->cache->hot_rows -= cfi->n_rows;
	g_free(cfi->hot_rows);
	g_array_unref(cfi->rows);
	g_bytes_unref(cfi->unpacked);
	g_free(cfi);
}

size_t cfi_bytes(const Cfi *cfi)
{
	return sizeof(*cfi) + cfi->rows->len * sizeof(struct row) +
	       (cfi->unpacked ? cfi->section.sh_size : 0);
}

/* The last row that starts at or before `start`. */
static const struct row *find_row(const struct row *rows, size_t count, int64_t start)
{
	if (!count || rows[0].start > start)
		return NULL;
	while (count > 1) {
		size_t half = count / 2;

		if (rows[half].start <= start)
			rows += half;
		count -= half;
	}
	return rows;
}

static void keep_all_rows(Cfi *cfi)
{
	cfi->hot_rows = g_new(struct row, cfi->n_rows);
	cfi->n_rows =
		read_at(cfi, cfi->rows_address, cfi->hot_rows, cfi->n_rows * sizeof(struct row)) /
		sizeof(struct row);
	cfi->cache->hot_rows += cfi->n_rows;
}

/* A copy fetches all its cache lines at once, where a search would wait for one after another. */
static size_t read_rows(Cfi *cfi, uint64_t first, struct row rows[ROWS_PER_READ])
{
	if (!cfi->hot_rows && ++cfi->searches > SEARCHES_UNTIL_HOT &&
	    cfi->cache->hot_rows + cfi->n_rows <= MAX_HOT_ROWS)
		keep_all_rows(cfi);
	if (first >= cfi->n_rows)
		return 0;
	size_t size = MIN(cfi->n_rows - first, ROWS_PER_READ) * sizeof(*rows);

	if (cfi->hot_rows)
		memcpy(rows, cfi->hot_rows + first, size);
	else
		size = read_at(cfi, cfi->rows_address + first * sizeof(*rows), rows, size);
	return size / sizeof(*rows);
}

bool cfi_find(Cfi *cfi, uint64_t address, struct cfi_entry *entry)
{
	const struct row *kept = (const void *)cfi->rows->data;
	int64_t start = (int64_t)(address - cfi->base);
	const struct row *row = find_row(kept, cfi->rows->len, start);
	struct row near[ROWS_PER_READ];
	uint64_t size;

	if (row && cfi->rows_address)
		row = find_row(near, read_rows(cfi, (uint64_t)(row - kept) * ROWS_PER_READ, near),
			       start);
	return row && read_entry(cfi, (cfi->debug ? 0 : cfi->base) + row->entry, entry, &size) &&
	       address - entry->start < entry->size;
}
