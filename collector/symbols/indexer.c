#include "collector/symbols/indexer.h"

#include <gelf.h>

#include "collector/symbols/debuginfo.h"
#include "tally/elf/elf.h"

#define DIGEST_DIGITS 16

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

/* Walks sorted extents, which may nest, by ascending address. */
struct walk {
	const GArray *extents;
	size_t next;
	GPtrArray *open;
};

static struct walk walk_over(GArray *extents)
{
	extents_sort(extents);
	return (struct walk){ .extents = extents, .open = g_ptr_array_new() };
}

static void walk_clear(struct walk *walk)
{
	g_ptr_array_unref(walk->open);
}

typedef struct walk Walk;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Walk, walk_clear)

/* The innermost extent at `address`, or NULL. Lowers `change` to where that may next differ. */
static const struct extent *walk_to(struct walk *walk, uint64_t address, uint64_t *change)
{
	for (; walk->next < walk->extents->len; walk->next++) {
		struct extent *extent = &g_array_index(walk->extents, struct extent, walk->next);

		if (extent->start > address) {
			*change = MIN(*change, extent->start);
			break;
		}
		g_ptr_array_add(walk->open, extent);
	}
	for (; walk->open->len; g_ptr_array_set_size(walk->open, (int)walk->open->len - 1)) {
		const struct extent *extent = walk->open->pdata[walk->open->len - 1];

		if (extent->end > address) {
			*change = MIN(*change, extent->end);
			return extent;
		}
	}
	return NULL;
}

/* Where all three are NULL, nothing is known. */
struct place {
	const struct extent *symbol, *scope, *line;
};

/* The symbol table's name comes first, so that it merges with what other hosts' agents found. */
static size_t function_frames(const struct place *place, struct tally_source_frame *frames)
{
	const struct scope *scope = place->scope ? place->scope->scope : NULL;

	while (scope && scope->caller)
		scope = scope->caller;
	frames[0] = (struct tally_source_frame){ scope ? scope->name : "", "" };
	if (place->symbol)
		frames[0].name = place->symbol->text;
	return frames[0].name[0] != 0;
}

static size_t line_frames(const struct place *place, struct tally_source_frame *frames)
{
	const struct scope *scope = place->scope ? place->scope->scope : NULL;
	struct tally_source_frame frame = { "", "" };
	size_t n_frames = 0;

	if (!place->symbol && !scope && !place->line)
		return 0;
	if (place->line)
		frame = (struct tally_source_frame){ "", place->line->text, place->line->line };
	for (; scope && scope->caller; scope = scope->caller) {
		frame.name = scope->name;
		frame.start_line = scope->start_line;
		frames[n_frames++] = frame;
		frame = (struct tally_source_frame){ "", scope->call_file, scope->call_line };
	}
	if (scope && (scope->name_is_symbol || !place->symbol))
		frame.name = scope->name;
	else if (place->symbol)
		frame.name = place->symbol->text;
	frame.start_line = scope ? scope->start_line : 0;
	frames[n_frames++] = frame;
	return n_frames;
}

static void write_pages(SymbolIndex *index, enum symbol_detail detail, GArray *functions,
			DebugInfo *info)
{
	g_auto(Walk) symbols = walk_over(functions), scopes = walk_over(info->scopes);
	g_auto(Walk) lines = walk_over(info->lines);
	g_autoptr(PageWriter) writer = NULL;

	for (uint64_t address = 0, change; address != UINT64_MAX; address = change) {
		struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];
		struct place place;

		change = UINT64_MAX;
		place.symbol = walk_to(&symbols, address, &change);
		place.scope = walk_to(&scopes, address, &change);
		place.line = detail == SYMBOL_LINES ? walk_to(&lines, address, &change) : NULL;
		if (!writer) {
			writer = page_writer_new();
			g_array_append_val(index->starts[detail], address);
		}
		page_writer_add(writer, address, frames,
				detail == SYMBOL_LINES ? line_frames(&place, frames)
						       : function_frames(&place, frames));
		if (page_writer_is_full(writer) || change == UINT64_MAX) {
			g_ptr_array_add(index->pages[detail], page_writer_finish(writer));
			g_clear_pointer(&writer, page_writer_free);
		}
	}
}

static GArray *read_functions(const TallyElf *elf, GStringChunk *text)
{
	g_autoptr(TallySymbols) table = tally_symbols_new(elf, SHT_SYMTAB, SIZE_MAX)
						?: tally_symbols_new(elf, SHT_DYNSYM, SIZE_MAX);
	GArray *functions = g_array_new(false, false, sizeof(struct extent));
	struct tally_symbol symbol;

	for (size_t position = 0; table && tally_symbols_next(table, &position, &symbol);) {
		struct extent extent = { symbol.start, symbol.start + MAX(symbol.size, 1),
					 .text = g_string_chunk_insert(text, symbol.name) };

		g_array_append_val(functions, extent);
	}
	return functions;
}

static void seal(SymbolIndex *index)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

	for (size_t detail = 0; detail < SYMBOL_DETAILS; detail++) {
		for (size_t i = 0; i < index->pages[detail]->len; i++) {
			size_t size;
			const void *page = g_bytes_get_data(index->pages[detail]->pdata[i], &size);

			g_checksum_update(checksum, page, size);
			index->bytes += size;
		}
	}
	index->digest = g_strndup(g_checksum_get_string(checksum), DIGEST_DIGITS);
}

/* libelf 0.188 cannot unpack zstd sections, so it is handed them unpacked. Returns their bytes. */
static GPtrArray *unpack_sections(Elf *elf, const TallyElf *file)
{
	GPtrArray *contents = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf64_Shdr *ours = tally_elf_section(file, elf_ndxscn(section));

		if (!ours || !gelf_getshdr(section, &header) ||
		    !(header.sh_flags & SHF_COMPRESSED) || elf_compress(section, 0, 0) >= 0)
			continue;

		Elf_Data *data = elf_getdata(section, NULL);
		GBytes *content = data ? tally_elf_read_section(file, ours, SIZE_MAX) : NULL;
		if (!content)
			continue;
		g_ptr_array_add(contents, content);
		data->d_buf = (void *)g_bytes_get_data(content, &data->d_size);
		header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		gelf_update_shdr(section, &header);
	}
	return contents;
}

static DebugInfo *read_debuginfo(int fd, const TallyElf *file, int split_fd)
{
	elf_version(EV_CURRENT);

	g_autoptr(Elf) elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	G_GNUC_UNUSED g_autoptr(GPtrArray) unpacked = unpack_sections(elf, file);
	g_autoptr(TallyElf) part = split_fd < 0 ? NULL : tally_elf_open(split_fd, NULL);
	g_autoptr(SplitUnits) split = part ? split_units_new(file, part) : NULL;

	return debuginfo_read(elf, split);
}

SymbolIndex *indexer_read(int fd, int split_fd, GError **error)
{
	g_autoptr(TallyElf) file = tally_elf_open(fd, error);
	if (!file)
		return NULL;
	if (tally_elf_header(file)->e_type == ET_REL) {
		tally_error_set(
			error, TALLY_ERROR_INVALID,
			"the file is an object file or a kernel module, which names nothing here\n"
			"  upload the linked program; the agent names kernel modules itself");
		return NULL;
	}
	if (!tally_elf_id(file)[0]) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the file has neither a build ID nor code to know it by\n"
				"  upload the unstripped program, or link with -Wl,--build-id");
		return NULL;
	}

	g_autoptr(DebugInfo) info = read_debuginfo(fd, file, split_fd);
	g_autoptr(GArray) functions = read_functions(file, info->text);
	if (!functions->len && !info->scopes->len && !info->lines->len) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the file has no function symbols and no readable DWARF\n"
				"  upload the unstripped program, or its debug file");
		return NULL;
	}

	SymbolIndex *index = symbol_index_new();
	index->build_id = g_strdup(tally_elf_id(file));
	index->n_functions = functions->len;
	index->n_lines = info->lines->len;
	index->partial = info->partial;
	index->code_shift = tally_elf_code_shift(file);
	write_pages(index, SYMBOL_FUNCTIONS, functions, info);
	write_pages(index, SYMBOL_LINES, functions, info);
	seal(index);
	return index;
}
