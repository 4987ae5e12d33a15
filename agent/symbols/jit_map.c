/*
 * Lines are "START SIZE NAME", in hex. A runtime reuses memory, so a later line wins.
 *
 * A map is indexed whole while it fits its budget. A larger one is searched for the addresses that
 * were sampled, and searched again, at a limited rate, when there are new ones.
 */
#include "agent/symbols/jit_map.h"

#include <stdio.h>
#include <xxhash.h>

#include "agent/symbols/jit_sampled.h"
#include "tally/base/text.h"

#define PIECE_BYTES (32 * KIB)
#define TAIL_BYTES 256
#define MAX_FILE_BYTES (UINT32_MAX - PIECE_BYTES)
/* File times are coarse, and a process's start is known only to a tick. */
#define START_SLACK_NS (2 * NS_PER_S)

/* Indexing a line costs several times as much as searching it. */
#define MAX_INDEXED_BYTES (32 * MIB)
#define INDEXED_LINES_PER_REFRESH 65536
#define INDEXED_BYTES_PER_REFRESH (8 * MIB)
#define SEARCHED_BYTES_PER_REFRESH (32 * MIB)
#define MAX_SEARCHED_ADDRESSES 8192
/* After a burst, searches get about 0.2% of a core. */
#define SEARCHED_BYTES_PER_US 2
#define SEARCH_BURST_BYTES (256 * MIB)
#define SEARCH_PAUSE_US (G_USEC_PER_SEC / 2)

/*
 * The code that `python -X perf` puts between two frames, in versions that keep no frame pointer.
 */
#define TRAMPOLINE_PREFIX "py::"
#define TRAMPOLINE_BYTES 11
#define PAGE_SHIFT 12
#define MAX_TRAMPOLINE_PAGES 4096

/* One reading of the file from its start, into `all` or into `sampled`. */
struct pass {
	JitRanges *all;
	JitSampled *sampled;
	uint64_t read_bytes;
	uint64_t tail_hash; /* of the last bytes that were read */
	bool in_long_line, behind;
};

struct JitMap {
	File *file;
	uint64_t edition;   /* new each time that the file starts again */
	uint64_t max_bytes; /* of it that are read */
	bool deleted;
	struct pass current; /* which answers, and follows the file as it grows */
	struct pass search;  /* which will replace it; all zeros if there is none */
	int64_t searches_paid_us, next_search_us;
	GHashTable *trampoline_pages; /* they hold nothing else */
};

static uint64_t next_edition(void)
{
	static int editions;

	return (g_atomic_int_add(&editions, 1) & 0x7fffff) + 1;
}

static void clear_pass(struct pass *pass)
{
	jit_ranges_free(pass->all);
	jit_sampled_free(pass->sampled);
	*pass = (struct pass){ 0 };
}

static void start_again(JitMap *map)
{
	clear_pass(&map->current);
	clear_pass(&map->search);
	map->current.all = jit_ranges_new();
	map->edition = next_edition();
	g_hash_table_remove_all(map->trampoline_pages);
}

JitMap *jit_map_new(File *file)
{
	JitMap *map = g_new0(JitMap, 1);

	map->file = file;
	map->max_bytes = UINT64_MAX;
	map->trampoline_pages = g_hash_table_new(NULL, NULL);
	start_again(map);
	return map;
}

JitMap *jit_map_open(const struct access *access)
{
	g_autoptr(File) file = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", access->inner_pid);
	if (!access->pid || file_open(access, path, ACCESS_NO_SYMLINK, NULL, &file) != READ_OK)
		return NULL;
	const struct stat *status = file_status(file);

	/* Anybody can leave a file in /tmp, and an earlier holder of the pid may have. */
	if ((status->st_uid != access->uid && status->st_uid != 0) ||
	    status->st_mtim.tv_sec < (access->started_unix_ns - START_SLACK_NS) / NS_PER_S)
		return NULL;
	return jit_map_new(g_steal_pointer(&file));
}

void jit_map_free(JitMap *map)
{
	if (!map)
		return;
	file_unref(map->file);
	clear_pass(&map->current);
	clear_pass(&map->search);
	g_hash_table_unref(map->trampoline_pages);
	g_free(map);
}

static size_t count_of(const struct pass *pass)
{
	return pass->all       ? jit_ranges_count(pass->all)
	       : pass->sampled ? jit_sampled_count(pass->sampled)
			       : 0;
}

size_t jit_map_functions(const JitMap *map)
{
	return count_of(&map->current) + count_of(&map->search);
}

uint64_t jit_map_bytes(const JitMap *map)
{
	struct stat status;

	return file_stat(map->file, &status) == READ_OK ? status.st_size : 0;
}

void jit_map_stop_at(JitMap *map, uint64_t bytes)
{
	map->max_bytes = bytes;
}

bool jit_map_is_behind(const JitMap *map)
{
	return map->current.behind;
}

bool jit_map_is_deleted(const JitMap *map)
{
	return map->deleted;
}

bool jit_map_is_searching(const JitMap *map)
{
	return map->search.sampled;
}

static const char *skip_blanks(const char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

/* Takes a number and the blanks after it. A search spends its time here, and strtoull() is slow. */
static bool take_hex(const char **text, uint64_t *value)
{
	const char *first = skip_blanks(*text), *at;
	uint64_t number = 0;

	if (first[0] == '0' && (first[1] | 0x20) == 'x')
		first += 2;
	for (at = first; g_ascii_isxdigit(*at) && !(number >> 60); at++)
		number = number << 4 | ((*at & 0xf) + (*at >> 6) * 9);
	*value = number;
	*text = skip_blanks(at);
	return at != first && *text != at;
}

/* Returns where the name begins, or NULL if the line has none. */
static const char *parse_line(const char *line, struct jit_range *range)
{
	const char *name =
		line + (range->line_offset ? 0 : tally_text_bom_size(line, strlen(line)));
	uint64_t size;

	if (!take_hex(&name, &range->start) || !take_hex(&name, &size) || size > UINT32_MAX)
		return NULL;
	range->size = size;
	return jit_range_end(range) > range->start && *name && *name != '\r' && *name != '\n'
		       ? name
		       : NULL;
}

/* `line` begins at read_bytes. */
static void add_line(JitMap *map, struct pass *pass, const char *line)
{
	struct jit_range range = { .line_offset = pass->read_bytes };
	const char *name = parse_line(line, &range);

	if (!name)
		return;
	if (range.size == TRAMPOLINE_BYTES && g_str_has_prefix(name, TRAMPOLINE_PREFIX) &&
	    g_hash_table_size(map->trampoline_pages) < MAX_TRAMPOLINE_PAGES)
		g_hash_table_add(map->trampoline_pages,
				 GSIZE_TO_POINTER(range.start >> PAGE_SHIFT));
	if (pass->all)
		jit_ranges_add(pass->all, range);
	else
		jit_sampled_add(pass->sampled, range);
}

/* Takes the whole lines of the next piece, and returns how many. The last may still be growing. */
static size_t read_piece(JitMap *map, struct pass *pass)
{
	char piece[PIECE_BYTES + 1];
	size_t got = file_read(map->file, pass->read_bytes, piece,
			       MIN(PIECE_BYTES, map->max_bytes - pass->read_bytes));
	size_t lines = 0;

	for (char *line = piece; line < piece + got; lines++) {
		char *end = memchr(line, '\n', piece + got - line);
		bool too_long = !end && line == piece && got == PIECE_BYTES;

		if (!end && !too_long)
			break;
		end = end ? end : piece + got;
		*end = '\0';
		if (!pass->in_long_line)
			add_line(map, pass, line);
		pass->in_long_line = too_long;
		pass->read_bytes += end - line + !too_long;
		line = end + 1;
	}
	return lines;
}

static uint64_t hash_tail(File *file, const struct pass *pass)
{
	char tail[TAIL_BYTES];
	size_t size = MIN(pass->read_bytes, sizeof(tail));
	size_t got = file_read(file, pass->read_bytes - size, tail, size);

	return XXH3_64bits(tail, got);
}

/* The JVM writes its whole map anew each time that it is asked for one. */
static bool was_rewritten(File *file, const struct pass *pass)
{
	return pass->read_bytes && hash_tail(file, pass) != pass->tail_hash;
}

static void read_on(JitMap *map, struct pass *pass, uint64_t size, size_t max_functions)
{
	uint64_t before = pass->read_bytes;
	uint64_t most = pass->all ? INDEXED_BYTES_PER_REFRESH : SEARCHED_BYTES_PER_REFRESH;
	uint64_t end = MIN(MIN(size, before + most), MAX_FILE_BYTES);
	size_t more = 1;

	for (size_t lines = 0; more && pass->read_bytes < end; lines += more) {
		if (pass->all &&
		    (lines >= INDEXED_LINES_PER_REFRESH || count_of(pass) > max_functions))
			break;
		more = read_piece(map, pass);
	}
	if (pass->read_bytes != before)
		pass->tail_hash = hash_tail(map->file, pass);
	pass->behind = more && pass->read_bytes < size;
}

/* Two passes, each with its misses, then fit the budget. */
static size_t most_addresses(size_t max_functions)
{
	return MIN(MAX_SEARCHED_ADDRESSES, max_functions / 4);
}

static void search(JitMap *map, uint64_t size, size_t max_functions)
{
	int64_t now_us = g_get_monotonic_time();
	unsigned failures = file_failures(map->file);

	if (!map->search.sampled) {
		if (!jit_sampled_has_misses(map->current.sampled) || now_us < map->next_search_us ||
		    map->searches_paid_us - now_us >
			    (int64_t)SEARCH_BURST_BYTES / SEARCHED_BYTES_PER_US)
			return;
		map->search.sampled =
			jit_sampled_next(map->current.sampled, most_addresses(max_functions));
		map->searches_paid_us =
			MAX(map->searches_paid_us, now_us) + (int64_t)size / SEARCHED_BYTES_PER_US;
	}
	read_on(map, &map->search, size, max_functions);
	if (map->search.behind || file_failures(map->file) != failures)
		return;
	clear_pass(&map->current);
	map->current = map->search;
	map->search = (struct pass){ 0 };
	map->next_search_us = g_get_monotonic_time() + SEARCH_PAUSE_US;
}

void jit_map_refresh(JitMap *map, size_t max_functions)
{
	unsigned failures = file_failures(map->file);
	struct pass *current = &map->current;
	struct stat status;

	current->behind = true;
	map->deleted = file_is_lost(map->file);
	if (file_stat(map->file, &status) != READ_OK)
		return;
	uint64_t size = MIN((uint64_t)status.st_size, map->max_bytes);

	map->deleted |= !status.st_nlink;
	if (was_rewritten(map->file, current) || was_rewritten(map->file, &map->search))
		start_again(map);
	if (current->all ? size <= MAX_INDEXED_BYTES : current->read_bytes > 0)
		read_on(map, current, size, max_functions);
	if (current->all && (size > MAX_INDEXED_BYTES || count_of(current) > max_functions)) {
		clear_pass(current);
		current->sampled = jit_sampled_new(most_addresses(max_functions));
	}
	if (current->sampled && size <= MAX_FILE_BYTES)
		search(map, size, max_functions);
	current->behind |= file_failures(map->file) != failures;
}

uint64_t jit_map_find(JitMap *map, uint64_t address)
{
	struct pass *current = &map->current;
	uint32_t offset;
	bool found = current->all ? jit_ranges_find(current->all, address, &offset)
				  : jit_sampled_find(current->sampled, address, &offset);

	return found && !current->behind ? map->edition << 32 | offset : 0;
}

bool jit_map_has_trampoline(const JitMap *map, uint64_t address)
{
	return g_hash_table_contains(map->trampoline_pages,
				     GSIZE_TO_POINTER(address >> PAGE_SHIFT));
}

bool jit_map_read_name(const JitMap *map, uint64_t line, uint64_t address,
		       char name[TALLY_MAX_STRING_BYTES])
{
	if (line >> 32 != map->edition)
		return false;
	char text[TALLY_MAX_STRING_BYTES + 64];
	unsigned failures = file_failures(map->file);
	size_t got = file_read(map->file, (uint32_t)line, text, sizeof(text) - 1);
	struct jit_range range = { .line_offset = line };

	text[got] = '\0';
	const char *found = parse_line(text, &range);

	if (!found || file_failures(map->file) != failures || address - range.start >= range.size)
		return false;
	g_strlcpy(name, found, MIN(strcspn(found, "\r\n") + 1, TALLY_MAX_STRING_BYTES));
	return true;
}
