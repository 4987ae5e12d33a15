/*
 * libdw finds a .dwo only by its path, and reads no .dwp before version 0.191. So each unit is
 * handed to it as an ELF file of its own, whose sections are that unit's parts of the real ones.
 */
#include "collector/symbols/split_units.h"

#include <dwarf.h>

#include "tally/base/cursor.h"

#define MAX_SECTION_BYTES (256 * MIB) /* decompressed */
#define RANGES_HEADER_BYTES 12

enum { INFO, ABBREV, STR_OFFSETS, RNGLISTS, STR, ADDR, N_SECTIONS };

/* DWARF 5's DW_SECT_ numbers, which older elfutils lack. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

static const struct {
	const char *name;
	uint32_t column; /* in a package's index; 0 if all units share the section */
} sections[N_SECTIONS] = {
	[INFO] = { ".debug_info", COLUMN_INFO },
	[ABBREV] = { ".debug_abbrev", COLUMN_ABBREV },
	[STR_OFFSETS] = { ".debug_str_offsets", COLUMN_STR_OFFSETS },
	[RNGLISTS] = { ".debug_rnglists", COLUMN_RNGLISTS },
	[STR] = { ".debug_str" },
	[ADDR] = { ".debug_addr" },
};

struct unit_parts {
	uint64_t id;
	struct cursor sections[N_SECTIONS];
};

struct image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[1 + N_SECTIONS + 1]; /* between the null section and the names */
	char names[128];
};

struct SplitUnits {
	GBytes *contents[N_SECTIONS];
	GHashTable *parts; /* from an ID to its struct unit_parts */
	const struct unit_parts *open;
	struct image image;
	Elf *elf;
	Dwarf *dwarf;
};

/* Empty if there is none. */
static GBytes *read_section(const TallyElf *file, const char *name)
{
	const Elf64_Shdr *section = tally_elf_section_named(file, name);

	return (section ? tally_elf_read_section(file, section, MAX_SECTION_BYTES) : NULL)
		       ?: g_bytes_new(NULL, 0);
}

static struct cursor all_of(GBytes *bytes)
{
	return cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static struct cursor part_of(struct cursor whole, uint64_t offset, uint64_t size)
{
	cursor_take(&whole, offset);
	whole.left = MIN(whole.left, size);
	return whole;
}

bool split_is_part(const TallyElf *file)
{
	return tally_elf_section_named(file, ".debug_info.dwo");
}

bool split_is_package(const TallyElf *file)
{
	return tally_elf_section_named(file, ".debug_cu_index");
}

GArray *split_unit_ids(const TallyElf *file)
{
	g_autoptr(GBytes) info =
		read_section(file, split_is_part(file) ? ".debug_info.dwo" : ".debug_info");
	GArray *ids = g_array_new(false, false, sizeof(uint64_t));

	for (struct cursor rest = all_of(info); rest.left;) {
		uint32_t length = cursor_u32(&rest);
		struct cursor header = part_of(rest, 0, length);
		uint16_t version = cursor_u16(&header);
		uint8_t type = cursor_u8(&header);

		cursor_take(&header, 1 + 4); /* the size of an address, and the abbreviations */

		uint64_t id = cursor_u64(&header);

		if (!header.failed && version == 5 &&
		    (type == DW_UT_skeleton || type == DW_UT_split_compile))
			g_array_append_val(ids, id);
		cursor_take(&rest, length);
	}
	return ids;
}

static struct unit_parts *add_unit(SplitUnits *units, uint64_t id)
{
	struct unit_parts *parts = g_new(struct unit_parts, 1);

	parts->id = id;
	for (size_t i = 0; i < N_SECTIONS; i++)
		parts->sections[i] = all_of(units->contents[i]);
	g_hash_table_replace(units->parts, &parts->id, parts);
	return parts;
}

/* The index has the units' IDs, their rows, the columns, and tables of offsets and of sizes. */
static void read_index(SplitUnits *units, struct cursor index)
{
	uint32_t version = cursor_u32(&index);
	uint64_t n_columns = cursor_u32(&index), n_rows = cursor_u32(&index);
	uint64_t n_slots = cursor_u32(&index), row_bytes = 4 * n_columns;
	struct cursor ids = index, rows = part_of(ids, 8 * n_slots, UINT64_MAX);
	struct cursor table = part_of(rows, 4 * n_slots, UINT64_MAX);

	if (version != 5 || table.failed || n_columns > COLUMN_RNGLISTS)
		return;
	while (n_slots--) {
		uint64_t id = cursor_u64(&ids), row = cursor_u32(&rows);
		struct unit_parts *parts = row ? add_unit(units, id) : NULL;
		struct cursor columns = table, offsets = part_of(table, row * row_bytes, row_bytes);
		struct cursor sizes = part_of(table, (n_rows + row) * row_bytes, row_bytes);

		for (uint64_t n = 0; parts && n < n_columns; n++) {
			uint32_t column = cursor_u32(&columns);
			uint32_t offset = cursor_u32(&offsets), size = cursor_u32(&sizes);

			for (size_t i = 0; column && i < N_SECTIONS; i++)
				if (sections[i].column == column)
					parts->sections[i] =
						part_of(parts->sections[i], offset, size);
		}
	}
}

/* Each section has one byte, until it is given its content. */
static void make_image(struct image *image)
{
	Elf64_Shdr section = { .sh_type = SHT_PROGBITS,
			       .sh_offset = offsetof(struct image, names),
			       .sh_size = 1,
			       .sh_name = 1 };

	image->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct image, sections),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = G_N_ELEMENTS(image->sections),
		.e_shstrndx = N_SECTIONS + 1,
	};
	for (size_t i = 0; i < N_SECTIONS; i++) {
		image->sections[i + 1] = section;
		section.sh_name += g_strlcpy(image->names + section.sh_name, sections[i].name,
					     sizeof(image->names) - section.sh_name) +
				   1;
	}
	section.sh_type = SHT_STRTAB;
	section.sh_size = sizeof(image->names);
	image->sections[N_SECTIONS + 1] = section;
}

SplitUnits *split_units_new(const TallyElf *program, const TallyElf *part)
{
	SplitUnits *units = g_new0(SplitUnits, 1);

	units->parts = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	make_image(&units->image);
	for (size_t i = 0; i < N_SECTIONS; i++) {
		g_autofree char *name =
			g_strconcat(sections[i].name, i == ADDR ? "" : ".dwo", NULL);

		units->contents[i] = read_section(i == ADDR ? program : part, name);
	}
	if (split_is_package(part)) {
		g_autoptr(GBytes) index = read_section(part, ".debug_cu_index");

		read_index(units, all_of(index));
	} else {
		g_autoptr(GArray) ids = split_unit_ids(part);

		if (ids->len == 1)
			add_unit(units, g_array_index(ids, uint64_t, 0));
	}
	return units;
}

static void close_unit(SplitUnits *units)
{
	g_clear_pointer(&units->dwarf, dwarf_end);
	g_clear_pointer(&units->elf, elf_end);
}

void split_units_free(SplitUnits *units)
{
	close_unit(units);
	for (size_t i = 0; i < N_SECTIONS; i++)
		g_bytes_unref(units->contents[i]);
	g_hash_table_unref(units->parts);
	g_free(units);
}

bool split_units_open(SplitUnits *units, Dwarf_Die *skeleton, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	Dwarf_Word addresses = 0;
	Dwarf_CU *each = NULL;
	uint64_t id = 0;
	uint8_t type = 0;

	close_unit(units);
	dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	dwarf_formudata(dwarf_attr(skeleton, DW_AT_addr_base, &attribute), &addresses);
	units->open = g_hash_table_lookup(units->parts, &id);
	if (!units->open)
		return false;
	units->elf = elf_memory((char *)&units->image, sizeof(units->image));
	for (size_t i = 0; i < N_SECTIONS; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(units->elf, i + 1), NULL);
		struct cursor content =
			part_of(units->open->sections[i], i == ADDR ? addresses : 0, UINT64_MAX);

		if (!data)
			return false;
		data->d_buf = (void *)content.at;
		data->d_size = content.left;
	}
	units->dwarf = dwarf_begin_elf(units->elf, DWARF_C_READ, NULL);
	while (units->dwarf && type != DW_UT_split_compile &&
	       dwarf_get_units(units->dwarf, each, &each, NULL, &type, unit, NULL) == 0)
		;
	return type == DW_UT_split_compile;
}

ptrdiff_t split_units_first_range(const SplitUnits *units, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(die, DW_AT_ranges, &attribute), &number) != 0 ||
	    dwarf_whatform(&attribute) != DW_FORM_rnglistx)
		return 0;

	struct cursor entry =
		part_of(units->open->sections[RNGLISTS], RANGES_HEADER_BYTES + 4 * number, 4);

	return RANGES_HEADER_BYTES + (ptrdiff_t)cursor_u32(&entry);
}
