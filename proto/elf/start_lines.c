/*
 * The lines at which functions start, from DWARF 2 to 5. addr2line does not print them, and linking
 * libdw for them would add to the memory of every agent that runs.
 */
#include <dwarf.h>

#include "tally/base/cursor.h"
#include "tally/elf/elf.h"

#define MAX_ABBREVIATION_CODE 65535
#define MAX_ATTRIBUTES 64 /* of one entry */
#define MAX_HOPS 4	  /* from an instance to its origin, and on to a declaration */

enum section { INFO, ABBREV, STR, LINE_STR, STR_OFFSETS, SECTIONS };

struct unit {
	const struct cursor *sections;
	struct cursor bytes;   /* from its header on */
	GArray *abbreviations; /* by code: a cursor at its tag, which is empty if there is none */
	unsigned version, offset_bytes, address_bytes;
	uint64_t string_offsets;
};

struct value {
	uint64_t form, number;
	const char *text; /* of DW_FORM_string */
};

struct entry {
	uint64_t tag, line, address;
	uint64_t origin; /* an offset in the unit, or 0 */
	struct value name, linkage_name;
	bool is_declaration;
};

static struct cursor from_offset(struct cursor section, uint64_t offset)
{
	cursor_take(&section, offset);
	return section;
}

/* The size of a form's value, or -1 if it varies. */
static int fixed_bytes(const struct unit *unit, uint64_t form)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
		return 2;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_strx1 ... DW_FORM_strx4:
		return (int)(form - DW_FORM_strx1 + 1);
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return (int)(form - DW_FORM_addrx1 + 1);
	case DW_FORM_addr:
		return (int)unit->address_bytes;
	case DW_FORM_ref_addr:
		return (int)(unit->version == 2 ? unit->address_bytes : unit->offset_bytes);
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return (int)unit->offset_bytes;
	default:
		return -1;
	}
}

static struct value read_value(const struct unit *unit, struct cursor *data, uint64_t form)
{
	struct value value = { form == DW_FORM_indirect ? cursor_varint(data) : form };
	int size = fixed_bytes(unit, value.form);

	if (size >= 0)
		value.number = cursor_uint(data, size);
	else if (value.form == DW_FORM_string)
		value.text = cursor_string(data);
	else if (value.form == DW_FORM_data16)
		cursor_take(data, 16);
	else if (value.form == DW_FORM_block1)
		cursor_take(data, cursor_u8(data));
	else if (value.form == DW_FORM_block2)
		cursor_take(data, cursor_u16(data));
	else if (value.form == DW_FORM_block4)
		cursor_take(data, cursor_u32(data));
	else if (value.form == DW_FORM_block || value.form == DW_FORM_exprloc)
		cursor_take(data, cursor_varint(data));
	else
		value.number = cursor_varint(data);
	return value;
}

static const char *text_of(const struct unit *unit, struct value value)
{
	struct cursor text;

	if (value.form == DW_FORM_strx ||
	    (value.form >= DW_FORM_strx1 && value.form <= DW_FORM_strx4)) {
		text = from_offset(unit->sections[STR_OFFSETS],
				   unit->string_offsets + value.number * unit->offset_bytes);
		value = (struct value){ DW_FORM_strp, cursor_uint(&text, unit->offset_bytes) };
		if (text.failed)
			return "";
	}
	if (value.form != DW_FORM_strp && value.form != DW_FORM_line_strp)
		return value.text ?: "";
	text = from_offset(unit->sections[value.form == DW_FORM_strp ? STR : LINE_STR],
			   value.number);
	return cursor_string(&text);
}

/* The next attribute of an abbreviation, and its form. 0 after the last. */
static uint64_t next_attribute(struct cursor *layout, struct value *form)
{
	uint64_t attribute = cursor_varint(layout);

	form->form = cursor_varint(layout);
	form->number = form->form == DW_FORM_implicit_const ? cursor_varint(layout) : 0;
	return attribute;
}

static void read_abbreviations(struct unit *unit, uint64_t offset)
{
	struct cursor table = from_offset(unit->sections[ABBREV], offset);
	struct value form;
	uint64_t code;

	g_array_set_size(unit->abbreviations, 0);
	while ((code = cursor_varint(&table)) && code <= MAX_ABBREVIATION_CODE) {
		if (code >= unit->abbreviations->len)
			g_array_set_size(unit->abbreviations, code + 1);
		g_array_index(unit->abbreviations, struct cursor, code) = table;
		cursor_varint(&table);
		cursor_u8(&table);
		while (next_attribute(&table, &form))
			continue;
	}
}

static void take_attribute(struct unit *unit, struct entry *entry, uint64_t attribute,
			   struct value value)
{
	if (attribute == DW_AT_name && !entry->name.form)
		entry->name = value;
	else if ((attribute == DW_AT_linkage_name || attribute == DW_AT_MIPS_linkage_name) &&
		 !entry->linkage_name.form)
		entry->linkage_name = value;
	else if (attribute == DW_AT_decl_line && !entry->line)
		entry->line = value.number;
	else if (attribute == DW_AT_low_pc && value.form == DW_FORM_addr)
		entry->address = value.number;
	else if (attribute == DW_AT_declaration)
		entry->is_declaration = true;
	else if (attribute == DW_AT_str_offsets_base)
		unit->string_offsets = value.number;
	else if ((attribute == DW_AT_specification || attribute == DW_AT_abstract_origin) &&
		 value.form >= DW_FORM_ref1 && value.form <= DW_FORM_ref_udata)
		entry->origin = value.number;
}

/* Fills in what `entry` still lacks. */
static bool read_entry(struct unit *unit, struct cursor *data, struct entry *entry)
{
	uint64_t code = cursor_varint(data), attribute;
	struct cursor layout;
	struct value value;

	entry->tag = entry->origin = 0;
	if (!code || code >= unit->abbreviations->len)
		return !code && !data->failed;
	layout = g_array_index(unit->abbreviations, struct cursor, code);
	entry->tag = cursor_varint(&layout);
	cursor_u8(&layout); /* whether it has children */
	for (unsigned n = 0; (attribute = next_attribute(&layout, &value)); n++) {
		if (n == MAX_ATTRIBUTES)
			return false;
		if (value.form != DW_FORM_implicit_const)
			value = read_value(unit, data, value.form);
		take_attribute(unit, entry, attribute, value);
	}
	return !layout.failed && !data->failed;
}

static void read_functions(struct unit *unit, struct cursor data, tally_start_line_fn each,
			   void *context)
{
	struct entry top = { 0 }, entry = { 0 };

	if (!read_entry(unit, &data, &top))
		return;
	for (; data.left && read_entry(unit, &data, &entry); entry = (struct entry){ 0 }) {
		if (entry.tag != DW_TAG_subprogram || entry.is_declaration)
			continue;
		for (int hop = 0; entry.origin && hop < MAX_HOPS; hop++) {
			struct cursor origin = from_offset(unit->bytes, entry.origin);

			read_entry(unit, &origin, &entry);
		}

		const char *name =
			text_of(unit, entry.linkage_name.form ? entry.linkage_name : entry.name);

		if (*name && entry.line && entry.line <= INT32_MAX)
			each(context, &(struct tally_start_line){ name, text_of(unit, top.name),
								  entry.address, entry.line });
	}
}

/* Moves `info` past the unit, and gives its entries. False for one that has none to read. */
static bool read_header(struct unit *unit, struct cursor *info, struct cursor *entries)
{
	const uint8_t *start = info->at;
	uint64_t length = cursor_u32(info), abbreviations;
	unsigned type = DW_UT_compile;

	unit->offset_bytes = length == UINT32_MAX ? 8 : 4;
	if (length == UINT32_MAX)
		length = cursor_u64(info);
	*entries = cursor_over(cursor_take(info, length), length);
	if (info->failed)
		return false;
	unit->bytes = cursor_over(start, info->at - start);
	unit->version = cursor_u16(entries);
	if (unit->version == 5) {
		type = cursor_u8(entries);
		unit->address_bytes = cursor_u8(entries);
	}
	abbreviations = cursor_uint(entries, unit->offset_bytes);
	if (unit->version < 5)
		unit->address_bytes = cursor_u8(entries);
	if (entries->failed || unit->version < 2 || unit->version > 5 || unit->address_bytes > 8 ||
	    (type != DW_UT_compile && type != DW_UT_partial))
		return false;
	read_abbreviations(unit, abbreviations);
	return true;
}

void tally_elf_start_lines(const TallyElf *elf, size_t max_bytes, tally_start_line_fn each,
			   void *context)
{
	static const char *const names[SECTIONS] = { ".debug_info", ".debug_abbrev", ".debug_str",
						     ".debug_line_str", ".debug_str_offsets" };
	g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	g_autoptr(GArray) abbreviations = g_array_new(false, true, sizeof(struct cursor));
	struct cursor sections[SECTIONS] = { 0 }, entries;

	for (size_t i = 0; i < SECTIONS; i++) {
		const Elf64_Shdr *section = tally_elf_section_named(elf, names[i]);
		GBytes *bytes = section ? tally_elf_read_section(elf, section, max_bytes) : NULL;

		if (!bytes)
			continue;
		sections[i] = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
		g_ptr_array_add(held, bytes);
	}
	for (struct cursor info = sections[INFO]; info.left;) {
		struct unit unit = { .sections = sections, .abbreviations = abbreviations };

		if (read_header(&unit, &info, &entries))
			read_functions(&unit, entries, each, context);
	}
}
