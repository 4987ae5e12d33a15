/* Lines are "START SIZE NAME", in hex. A runtime reuses memory, so a later line wins. */
#include "agent/symbols/jit_map.h"

#include <stdio.h>
#include <xxhash.h>

#include "tally/base/text.h"

#define MAX_REFRESH_BYTES (8 * MIB)
#define MAX_REFRESH_LINES 65536
#define PIECE_BYTES (32 * KIB)
#define MAX_RECENT_RANGES 1024
#define TAIL_BYTES 256
/* File times are coarse, and a process's start is known only to a tick. */
#define START_SLACK_NS (2 * NS_PER_S)

struct range {
	uint64_t start;
	uint32_t size;
	uint32_t line_offset;
};

struct JitMap {
	File *file;
	uint64_t edition; /* new each time that the file starts again */
	uint64_t read_bytes;
	uint64_t tail_hash; /* of the last bytes that were read */
	bool in_long_line, behind, deleted;
	/*
	 * Each is sorted, and has no overlaps. Lines come in any order, so they gather in the short
	 * one, which hides the long one until it is laid over it.
	 */
	GArray *recent, *settled;
};

static uint64_t next_edition(void)
{
	static int editions;

	return (g_atomic_int_add(&editions, 1) & 0x7fffff) + 1;
}

static GArray *new_ranges(size_t room)
{
	return g_array_sized_new(false, false, sizeof(struct range), room);
}

JitMap *jit_map_new(File *file)
{
	JitMap *map = g_new(JitMap, 1);

	*map = (JitMap){ .file = file,
			 .edition = next_edition(),
			 .recent = new_ranges(0),
			 .settled = new_ranges(0) };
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
	g_array_unref(map->recent);
	g_array_unref(map->settled);
	g_free(map);
}

size_t jit_map_functions(const JitMap *map)
{
	/* A recent range may yet split a settled one. */
	return map->settled->len + 2 * (size_t)map->recent->len;
}

bool jit_map_is_deleted(const JitMap *map)
{
	return map->deleted;
}

static struct range *range_at(const GArray *ranges, size_t index)
{
	return &g_array_index(ranges, struct range, index);
}

static uint64_t end_of(const struct range *range)
{
	return range->start + range->size;
}

static struct range part_of(const struct range *range, uint64_t start, uint64_t end)
{
	start = MAX(start, range->start);
	return (struct range){ start, MIN(end, end_of(range)) - start, range->line_offset };
}

static size_t first_ending_after(const GArray *ranges, uint64_t address)
{
	size_t low = 0, high = ranges->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (end_of(range_at(ranges, middle)) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* What is left of an older range on either side stays. */
static void add_range(GArray *ranges, struct range range)
{
	size_t first = first_ending_after(ranges, range.start), last = first, count = 0;
	struct range parts[3];

	while (last < ranges->len && range_at(ranges, last)->start < end_of(&range))
		last++;
	if (last > first && range_at(ranges, first)->start < range.start)
		parts[count++] = part_of(range_at(ranges, first), 0, range.start);
	parts[count++] = range;
	if (last > first && end_of(range_at(ranges, last - 1)) > end_of(&range))
		parts[count++] = part_of(range_at(ranges, last - 1), end_of(&range), UINT64_MAX);
	if (last > first)
		g_array_remove_range(ranges, first, last - first);
	g_array_insert_vals(ranges, first, parts, count);
}

static void append_between(GArray *out, const GArray *ranges, uint64_t start, uint64_t end)
{
	for (size_t i = first_ending_after(ranges, start);
	     start < end && i < ranges->len && range_at(ranges, i)->start < end; i++) {
		struct range part = part_of(range_at(ranges, i), start, end);

		g_array_append_val(out, part);
	}
}

static void settle(JitMap *map)
{
	g_autoptr(GArray) older = map->settled;
	uint64_t done = 0;

	map->settled = new_ranges(jit_map_functions(map));
	for (size_t i = 0; i < map->recent->len; i++) {
		const struct range *range = range_at(map->recent, i);

		append_between(map->settled, older, done, range->start);
		g_array_append_vals(map->settled, range, 1);
		done = end_of(range);
	}
	append_between(map->settled, older, done, UINT64_MAX);
	g_array_set_size(map->recent, 0);
}

static void forget_oldest(JitMap *map, size_t keep)
{
	settle(map);
	for (uint64_t cut = 0; map->settled->len > keep;) {
		size_t kept = 0;

		cut += (map->read_bytes - cut) / 8 + 1;
		for (size_t i = 0; i < map->settled->len; i++)
			if (range_at(map->settled, i)->line_offset >= cut)
				*range_at(map->settled, kept++) = *range_at(map->settled, i);
		g_array_set_size(map->settled, kept);
	}
}

static bool take_hex(const char **text, uint64_t *value)
{
	char *end;

	*text += strspn(*text, " \t");
	if (!g_ascii_isxdigit(**text))
		return false;
	*value = g_ascii_strtoull(*text, &end, 16);
	*text = end + strspn(end, " \t");
	return *text != end;
}

/* Returns where the name begins, or NULL if the line has none. */
static const char *parse_line(const char *line, struct range *range)
{
	const char *name = line + tally_text_bom_size(line, strnlen(line, 3));
	uint64_t size;

	if (!take_hex(&name, &range->start) || !take_hex(&name, &size) || size > UINT32_MAX)
		return NULL;
	range->size = size;
	return end_of(range) > range->start && !strchr("\r\n", *name) ? name : NULL;
}

/* `line` begins at read_bytes. */
static void add_line(JitMap *map, const char *line, size_t max_functions)
{
	struct range range = { .line_offset = map->read_bytes };

	if (!parse_line(line, &range))
		return;
	if (jit_map_functions(map) + 4 > max_functions)
		forget_oldest(map, max_functions * 3 / 4);
	else if (map->recent->len >= MAX_RECENT_RANGES)
		settle(map);
	add_range(map->recent, range);
}

/* Takes the whole lines of the next piece, and returns how many. The last may still be growing. */
static size_t read_piece(JitMap *map, size_t max_functions)
{
	char piece[PIECE_BYTES + 1];
	size_t got = file_read(map->file, map->read_bytes, piece, PIECE_BYTES);
	size_t lines = 0;

	for (char *line = piece; line < piece + got; lines++) {
		char *end = memchr(line, '\n', piece + got - line);
		bool too_long = !end && line == piece && got == PIECE_BYTES;

		if (!end && !too_long)
			break;
		end = end ? end : piece + got;
		*end = '\0';
		if (!map->in_long_line)
			add_line(map, line, max_functions);
		map->in_long_line = too_long;
		map->read_bytes += end - line + !too_long;
		line = end + 1;
	}
	return lines;
}

static uint64_t hash_tail(const JitMap *map)
{
	char tail[TAIL_BYTES];
	size_t size = MIN(map->read_bytes, sizeof(tail));
	size_t got = file_read(map->file, map->read_bytes - size, tail, size);

	return XXH3_64bits(tail, got);
}

static void start_again(JitMap *map)
{
	g_array_set_size(map->recent, 0);
	g_array_set_size(map->settled, 0);
	map->edition = next_edition();
	map->read_bytes = 0;
	map->in_long_line = false;
}

void jit_map_refresh(JitMap *map, size_t max_functions)
{
	unsigned failures = file_failures(map->file);
	struct stat file;
	size_t more = 1;

	map->behind = true;
	map->deleted = file_is_lost(map->file);
	if (file_stat(map->file, &file) != READ_OK)
		return;
	/* The JVM writes its whole map anew each time that it is asked for one. */
	if (map->read_bytes && hash_tail(map) != map->tail_hash)
		start_again(map);
	uint64_t size = file.st_size, before = map->read_bytes;
	uint64_t end = MIN(MIN(size, before + MAX_REFRESH_BYTES), UINT32_MAX - PIECE_BYTES);

	for (size_t lines = 0; more && map->read_bytes < end && lines < MAX_REFRESH_LINES;
	     lines += more)
		more = read_piece(map, max_functions);
	if (map->read_bytes != before)
		map->tail_hash = hash_tail(map);
	map->behind = (more && map->read_bytes < size) || file_failures(map->file) != failures;
	map->deleted |= !file.st_nlink;
}

static const struct range *find_range(const GArray *ranges, uint64_t address)
{
	size_t index = first_ending_after(ranges, address);

	return index < ranges->len && range_at(ranges, index)->start <= address
		       ? range_at(ranges, index)
		       : NULL;
}

uint64_t jit_map_find(const JitMap *map, uint64_t address)
{
	const struct range *range =
		find_range(map->recent, address) ?: find_range(map->settled, address);

	return range && !map->behind ? map->edition << 32 | range->line_offset : 0;
}

bool jit_map_read_name(const JitMap *map, uint64_t line, uint64_t address,
		       char name[TALLY_MAX_STRING_BYTES])
{
	char text[TALLY_MAX_STRING_BYTES + 64];
	unsigned failures = file_failures(map->file);
	size_t got = file_read(map->file, (uint32_t)line, text, sizeof(text) - 1);
	struct range range;

	text[got] = '\0';
	const char *found = parse_line(text, &range);

	if (!found || file_failures(map->file) != failures || address - range.start >= range.size)
		return false;
	g_strlcpy(name, found, MIN(strcspn(found, "\r\n") + 1, TALLY_MAX_STRING_BYTES));
	return true;
}
