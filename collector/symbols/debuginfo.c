#include "collector/symbols/debuginfo.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#define MAX_NESTING 1024

struct unit {
	DebugInfo *info;
	Dwarf_Die die;
	Dwarf_Files *files;
	const char *folder;
	GHashTable *paths; /* from libdw's pointer to the whole path */
	bool mangles;
	const SplitUnits *split; /* while the entries that are read come from there */
};

static int compare_extents(gconstpointer left, gconstpointer right)
{
	const struct extent *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return a->scope && b->scope ? (int)a->scope->depth - (int)b->scope->depth : 0;
}

void extents_sort(GArray *extents)
{
	g_array_sort(extents, compare_extents);
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word *value)
{
	Dwarf_Attribute attribute;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), value) == 0;
}

static const char *whole_path(struct unit *unit, const char *file)
{
	if (!file)
		return "";

	char *path = g_hash_table_lookup(unit->paths, file);
	if (!path) {
		bool whole = file[0] == '/' || !unit->folder;
		g_autofree char *joined =
			whole ? g_strdup(file) : g_build_filename(unit->folder, file, NULL);

		path = g_string_chunk_insert_const(unit->info->text, joined);
		g_hash_table_insert(unit->paths, (char *)file, path);
	}
	return path;
}

/* Linkers leave the code that they discard at address 0 or 1, or make its range wrap. */
static void append_ranges(struct unit *unit, GArray *extents, Dwarf_Die *die,
			  const struct scope *scope)
{
	ptrdiff_t at = unit->split ? split_units_first_range(unit->split, die) : 0;
	Dwarf_Addr base = 0, start, end;

	if (at)
		dwarf_lowpc(&unit->die, &base);
	while ((at = dwarf_ranges(die, at, &base, &start, &end)) > 0) {
		struct extent extent = { start, end, scope };

		if (start > 1 && start < end)
			g_array_append_val(extents, extent);
	}
}

/* NULL if it has no code. */
static const struct scope *read_scope(struct unit *unit, Dwarf_Die *die, const struct scope *caller)
{
	DebugInfo *info = unit->info;
	g_autofree struct scope *scope = g_new0(struct scope, 1);
	size_t n_before = info->scopes->len;
	Dwarf_Word file, line;
	int start_line;

	append_ranges(unit, info->scopes, die, scope);
	if (info->scopes->len == n_before)
		return NULL;

	const char *linkage = text_attribute(die, DW_AT_linkage_name)
				      ?: text_attribute(die, DW_AT_MIPS_linkage_name);
	const char *name = linkage ?: text_attribute(die, DW_AT_name);

	scope->name = g_string_chunk_insert_const(info->text, name ?: "");
	scope->name_is_symbol = linkage || (name && !unit->mangles);
	scope->caller = caller;
	scope->depth = caller ? caller->depth + 1 : 0;
	scope->call_file = "";
	if (unit->files && number_attribute(die, DW_AT_call_file, &file))
		scope->call_file = whole_path(unit, dwarf_filesrc(unit->files, file, NULL, NULL));
	if (number_attribute(die, DW_AT_call_line, &line))
		scope->call_line = line;
	if (dwarf_decl_line(die, &start_line) == 0)
		scope->start_line = start_line;
	g_ptr_array_add(info->owned_scopes, scope);
	return g_steal_pointer(&scope);
}

static void read_children(struct unit *unit, Dwarf_Die *parent, const struct scope *around,
			  unsigned nesting)
{
	Dwarf_Die die;
	int status = nesting < MAX_NESTING ? dwarf_child(parent, &die) : -1;

	for (; status == 0; status = dwarf_siblingof(&die, &die)) {
		const struct scope *scope = around;
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram) {
			scope = read_scope(unit, &die, NULL);
		} else if (tag == DW_TAG_inlined_subroutine && around) {
			if (around->depth + 1 >= SYMBOL_MAX_INLINE_DEPTH) {
				unit->info->partial = true;
				continue;
			}
			scope = read_scope(unit, &die, around) ?: around;
		}
		if (dwarf_haschildren(&die) > 0)
			read_children(unit, &die, scope, nesting + 1);
	}
	if (status < 0)
		unit->info->partial = true;
}

/*
 * libdw sorts all of a unit's rows together, so those of discarded code can no longer be told by
 * their sequence. The unit's own ranges tell which rows describe code that exists.
 */
static void read_lines(struct unit *unit)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct extent));
	Dwarf_Lines *lines;
	size_t n_lines;

	append_ranges(unit, ranges, &unit->die, NULL);
	if (!ranges->len)
		return;
	extents_sort(ranges);
	if (dwarf_getsrclines(&unit->die, &lines, &n_lines) != 0) {
		unit->info->partial = true;
		return;
	}

	const struct extent *range = (struct extent *)ranges->data, *end = range + ranges->len;
	for (size_t i = 0; i + 1 < n_lines; i++) {
		Dwarf_Line *row = dwarf_onesrcline(lines, i);
		struct extent extent = { 0 };
		bool ends_sequence = true;
		int line = 0;

		dwarf_lineaddr(row, &extent.start);
		dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &extent.end);
		dwarf_lineendsequence(row, &ends_sequence);
		dwarf_lineno(row, &line);
		while (range < end && range->end <= extent.start)
			range++;
		if (range == end)
			break;
		if (ends_sequence || extent.start == extent.end || extent.start < range->start)
			continue;
		extent.end = MIN(extent.end, range->end);
		extent.text = whole_path(unit, dwarf_linesrc(row, NULL, NULL));
		extent.line = line;
		g_array_append_val(unit->info->lines, extent);
	}
}

static bool language_mangles(int language)
{
	return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Mips_Assembler;
}

static void read_unit(DebugInfo *info, const Dwarf_Die *die, bool is_skeleton, SplitUnits *split)
{
	g_autoptr(GHashTable) paths = g_hash_table_new(NULL, NULL);
	struct unit unit = { .info = info, .die = *die, .paths = paths };
	Dwarf_Die entries;

	unit.folder = text_attribute(&unit.die, DW_AT_comp_dir);
	if (dwarf_getsrcfiles(&unit.die, &unit.files, NULL) != 0)
		unit.files = NULL;
	read_lines(&unit);
	if (is_skeleton && split && split_units_open(split, &unit.die, &entries)) {
		unit.split = split;
	} else {
		entries = unit.die;
		info->partial |= is_skeleton;
	}
	unit.mangles = language_mangles(dwarf_srclang(&entries));
	read_children(&unit, &entries, NULL, 0);
}

static bool has_section(Elf *elf, const char *wanted)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    g_strcmp0(elf_strptr(elf, names, header.sh_name), wanted) == 0)
			return true;
	}
	return false;
}

DebugInfo *debuginfo_read(Elf *elf, SplitUnits *split)
{
	DebugInfo *info = g_new0(DebugInfo, 1);
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;
	uint8_t type;
	int status = -1;

	info->scopes = g_array_new(false, false, sizeof(struct extent));
	info->lines = g_array_new(false, false, sizeof(struct extent));
	info->text = g_string_chunk_new(64 * KIB);
	info->owned_scopes = g_ptr_array_new_with_free_func(g_free);
	info->partial = has_section(elf, ".gnu_debugaltlink");

	/* Every unit is walked, because clang writes no .debug_aranges to find them by. */
	while (dwarf && !(status = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL))) {
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			read_unit(info, &die, type == DW_UT_skeleton, split);
	}
	info->partial |= status < 0 && has_section(elf, ".debug_info");
	dwarf_end(dwarf);
	return info;
}

void debuginfo_free(DebugInfo *info)
{
	g_array_unref(info->scopes);
	g_array_unref(info->lines);
	g_string_chunk_free(info->text);
	g_ptr_array_unref(info->owned_scopes);
	g_free(info);
}
