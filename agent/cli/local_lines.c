#include "agent/cli/local_lines.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <unistd.h>

#include "agent/cli/input.h"
#include "agent/cli/start_lines.h"
#include "tally/base/text.h"
#include "tally/elf/elf.h"

#define MAX_SEARCHED_ENTRIES 200000
#define UNKNOWN "??" /* to addr2line */

struct file {
	char *name;
	char *path; /* of its debug info, once that is found */
	uint64_t code_shift;
	GHashTable *addresses; /* to a GArray of struct tally_source_frame */
};

struct LocalLines {
	GHashTable *files; /* by build ID */
	GHashTable *names; /* of those files */
	GStringChunk *text;
	bool required;
	char *addr2line; /* its path, or NULL */
};

static void file_free(void *data)
{
	struct file *file = data;

	g_hash_table_unref(file->addresses);
	g_free(file);
}

LocalLines *local_lines_new(bool required)
{
	LocalLines *lines = g_new(LocalLines, 1);

	lines->required = required;
	/* That of binutils 2.40 misses inlined calls in clang's DWARF 5. */
	lines->addr2line =
		g_find_program_in_path("llvm-addr2line") ?: g_find_program_in_path("addr2line");
	lines->files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, file_free);
	lines->names = g_hash_table_new(g_str_hash, g_str_equal);
	lines->text = g_string_chunk_new(64 * KIB);
	return lines;
}

void local_lines_free(LocalLines *lines)
{
	g_hash_table_unref(lines->files);
	g_hash_table_unref(lines->names);
	g_string_chunk_free(lines->text);
	g_free(lines->addr2line);
	g_free(lines);
}

static char *keep(LocalLines *lines, const char *text)
{
	return g_string_chunk_insert_const(lines->text, text);
}

static void want_address(struct file *file, uint64_t address)
{
	if (!g_hash_table_contains(file->addresses, &address))
		g_hash_table_insert(file->addresses, g_memdup2(&address, sizeof(address)),
				    g_array_new(false, false, sizeof(struct tally_source_frame)));
}

void local_lines_add_batch(LocalLines *lines, const TallyBatch *batch)
{
	for (size_t i = 0; i < batch->n_locations; i++) {
		const struct tally_location *location = &batch->locations[i];
		const struct tally_function *function = &batch->functions[location->function];
		struct file *file = g_hash_table_lookup(lines->files, function->build_id);

		if (!tally_location_lacks_source(function, location) ||
		    strlen(function->build_id) < 3)
			continue;
		if (!file) {
			file = g_new0(struct file, 1);
			file->name = keep(lines, function->file);
			file->addresses = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
								(GDestroyNotify)g_array_unref);
			g_hash_table_insert(lines->files, keep(lines, function->build_id), file);
			g_hash_table_add(lines->names, file->name);
		}
		want_address(file, location->address);
	}
}

/* Takes the file at `path` if it is the debug info of one that is wanted. */
static void consider(LocalLines *lines, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	TallyElf *elf = fd < 0 ? NULL : tally_elf_open(fd, NULL);
	struct file *file = elf ? g_hash_table_lookup(lines->files, tally_elf_id(elf)) : NULL;

	if (file && !file->path && tally_elf_section_named(elf, ".debug_info")) {
		file->path = keep(lines, path);
		file->code_shift = tally_elf_code_shift(elf);
	}
	g_clear_pointer(&elf, tally_elf_free);
	if (fd >= 0)
		close(fd);
}

/* Under a folder, only NAME and NAME.debug are opened, and hidden folders are passed over. */
static void search_paths(LocalLines *lines, char *const *paths)
{
	FTS *walk = fts_open(
		paths, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	FTSENT *entry;

	for (size_t n = 0; walk && n < MAX_SEARCHED_ENTRIES && (entry = fts_read(walk)); n++) {
		size_t suffix = g_str_has_suffix(entry->fts_name, ".debug") ? strlen(".debug") : 0;
		g_autofree char *name = g_strndup(entry->fts_name, entry->fts_namelen - suffix);

		if (entry->fts_info == FTS_D && entry->fts_level && *entry->fts_name == '.')
			fts_set(walk, entry, FTS_SKIP);
		else if (!entry->fts_level || g_hash_table_contains(lines->names, name))
			consider(lines, entry->fts_path);
	}
	if (walk)
		fts_close(walk);
}

static void search_system(LocalLines *lines, const char *id, const struct file *file)
{
	g_autofree char *on_path = g_find_program_in_path(file->name);
	g_autofree char *pattern = g_strdup_printf(
		"{/usr/lib/debug/.build-id/%1$.2s/%2$s.debug,~/.debug/.build-id/%1$.2s/%2$s/*,"
		"~/.cache/debuginfod_client/%1$s/debuginfo}",
		id, id + 2);
	static const char *const libraries = "/usr/{,local/}lib{,64,/*-linux-*}/";
	glob_t found;

	if (on_path)
		consider(lines, on_path);
	glob(pattern, GLOB_BRACE | GLOB_TILDE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		consider(lines, found.gl_pathv[i]);
	globfree(&found);
	glob(libraries, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_autofree char *path = g_strconcat(found.gl_pathv[i], file->name, NULL);

		consider(lines, path);
	}
	globfree(&found);
}

/* `place` is as in "app.c:7 (discriminator 3)". */
static void add_frame(LocalLines *lines, GArray *frames, const char *name, char *place)
{
	char *colon = strrchr(place, ':');
	struct tally_source_frame frame = { g_str_equal(name, UNKNOWN) ? "" : keep(lines, name),
					    "" };

	if (colon && !g_str_has_prefix(place, UNKNOWN)) {
		*colon = '\0';
		frame.file = keep(lines, place);
		frame.line = strtoul(colon + 1, NULL, 10);
	}
	/* Without a line, addr2line's name is only the nearest symbol. */
	if (frame.line || frames->len)
		g_array_append_val(frames, frame);
}

static bool read_file(LocalLines *lines, const struct file *file, GError **error)
{
	const char *command[] = {
		lines->addr2line ?: "addr2line", "-a", "-f", "-i", "-e", file->path, NULL
	};
	g_autoptr(GList) addresses = g_hash_table_get_keys(file->addresses);
	GString *text = g_string_new(NULL);

	for (GList *item = addresses; item; item = item->next) {
		uint64_t address = *(uint64_t *)item->data;

		if (address & TALLY_FILE_OFFSET)
			address += file->code_shift - TALLY_FILE_OFFSET;
		g_string_append_printf(text, "%" G_GINT64_MODIFIER "x\n", address);
	}

	g_autoptr(GBytes) questions = g_string_free_to_bytes(text);
	g_autoptr(GBytes) answers = input_pipe(questions, command, error);
	if (!answers)
		return false;

	/* Each answer is the address, then a name and a place for each frame. */
	g_autofree char *copy =
		g_strndup(g_bytes_get_data(answers, NULL) ?: "", g_bytes_get_size(answers));
	g_auto(GStrv) rows = g_strsplit(copy, "\n", -1);
	char **row = rows;

	for (GList *item = addresses; item && *row; item = item->next)
		for (row++; row[0] && row[1] && !g_str_has_prefix(row[0], "0x"); row += 2)
			add_frame(lines, g_hash_table_lookup(file->addresses, item->data), row[0],
				  row[1]);
	start_lines_fill(file->addresses, file->path);
	return true;
}

bool local_lines_read(LocalLines *lines, char *const *paths, GError **error)
{
	g_autoptr(GList) ids =
		g_list_sort(g_hash_table_get_keys(lines->files), (GCompareFunc)strcmp);
	g_autoptr(GString) lacking = g_string_new(NULL);

	for (char *const *path = paths; *path; path++)
		if (!g_file_test(*path, G_FILE_TEST_EXISTS))
			return tally_fail(error, TALLY_ERROR_INVALID, "--symbols: there is no %s",
					  *path);
	if (ids && !lines->required && !lines->addr2line) {
		g_message("native frames have no lines, since addr2line is not installed\n"
			  "  install binutils");
		return true;
	}
	search_paths(lines, paths);
	for (GList *id = ids; id; id = id->next) {
		const struct file *file = g_hash_table_lookup(lines->files, id->data);

		if (!file->path)
			search_system(lines, id->data, file);
		if (file->path && !read_file(lines, file, error))
			return false;
		if (!file->path)
			tally_text_append_printable(
				g_string_append(lacking, lacking->len ? ", " : ""), file->name);
	}
	if (lacking->len)
		g_message("these have no debug info here, and so no lines: %s\n"
			  "  give each unstripped file, or its folder, with --symbols",
			  lacking->str);
	return true;
}

static const GArray *find(void *context, const struct tally_function *function, uint64_t address)
{
	const LocalLines *lines = context;
	const struct file *file = g_hash_table_lookup(lines->files, function->build_id);

	return file && function->kind == TALLY_FILE(USER)
		       ? g_hash_table_lookup(file->addresses, &address)
		       : NULL;
}

struct tally_line_source local_lines_source(LocalLines *lines)
{
	return (struct tally_line_source){ find, lines };
}
