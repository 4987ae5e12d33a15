/* Lines are "START SIZE NAME", in hex. A runtime reuses memory, so a later line wins. */
#include "agent/symbols/jit_map.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_REFRESH_BYTES (8 * MIB)
#define MAX_REFRESH_LINES 65536
#define PIECE_BYTES (32 * KIB)
/* File times are coarse, and a process's start is known only to a tick. */
#define START_SLACK_NS (2 * NS_PER_S)

struct range {
	uint64_t start;
	uint32_t size;
	uint32_t name_offset;
};

struct JitMap {
	int fd;
	uint64_t edition; /* new each time that the file starts again */
	uint64_t read_bytes;
	bool in_long_line;
	GArray *ranges; /* sorted, and none overlaps another */
};

static uint64_t next_edition(void)
{
	static int editions;

	return (g_atomic_int_add(&editions, 1) & 0xfffffff) + 1;
}

JitMap *jit_map_new(int fd)
{
	JitMap *map = g_new(JitMap, 1);

	*map = (JitMap){ .fd = fd,
			 .edition = next_edition(),
			 .ranges = g_array_new(false, false, sizeof(struct range)) };
	return map;
}

JitMap *jit_map_open(const struct access *access)
{
	struct stat file;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", access->inner_pid);
	int fd = access->pid ? access_open(access, path, ACCESS_NO_SYMLINK) : -1;

	if (fd < 0)
		return NULL;
	/* Anybody can leave a file in /tmp, and an earlier holder of the pid may have. */
	if (fstat(fd, &file) == 0 && (file.st_uid == access->uid || file.st_uid == 0) &&
	    file.st_mtim.tv_sec >= (access->started_unix_ns - START_SLACK_NS) / NS_PER_S)
		return jit_map_new(fd);
	close(fd);
	return NULL;
}

void jit_map_free(JitMap *map)
{
	if (!map)
		return;
	close(map->fd);
	g_array_unref(map->ranges);
	g_free(map);
}

size_t jit_map_functions(const JitMap *map)
{
	return map->ranges->len;
}

static struct range *range_at(const JitMap *map, size_t index)
{
	return &g_array_index(map->ranges, struct range, index);
}

static uint64_t end_of(const struct range *range)
{
	return range->start + range->size;
}

static size_t first_ending_after(const JitMap *map, uint64_t address)
{
	size_t low = 0, high = map->ranges->len;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (end_of(range_at(map, middle)) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* What is left of an older range on either side stays. */
static void add_range(JitMap *map, struct range range)
{
	size_t first = first_ending_after(map, range.start), last = first, count = 0;
	struct range parts[3];

	while (last < map->ranges->len && range_at(map, last)->start < end_of(&range))
		last++;
	if (last > first && range_at(map, first)->start < range.start) {
		parts[count] = *range_at(map, first);
		parts[count].size = range.start - parts[count].start;
		count++;
	}
	parts[count++] = range;
	if (last > first && end_of(range_at(map, last - 1)) > end_of(&range)) {
		const struct range *old = range_at(map, last - 1);

		parts[count++] = (struct range){ end_of(&range), end_of(old) - end_of(&range),
						 old->name_offset };
	}
	if (last > first)
		g_array_remove_range(map->ranges, first, last - first);
	g_array_insert_vals(map->ranges, first, parts, count);
}

static void forget_oldest(JitMap *map, size_t keep)
{
	for (uint64_t cut = 0; map->ranges->len > keep;) {
		size_t kept = 0;

		cut += (map->read_bytes - cut) / 8 + 1;
		for (size_t i = 0; i < map->ranges->len; i++)
			if (range_at(map, i)->name_offset >= cut)
				*range_at(map, kept++) = *range_at(map, i);
		g_array_set_size(map->ranges, kept);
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

/* `line` begins at read_bytes. */
static void parse_line(JitMap *map, const char *line)
{
	const char *name = g_str_has_prefix(line, "\xef\xbb\xbf") ? line + 3 : line;
	uint64_t start, size;

	if (take_hex(&name, &start) && take_hex(&name, &size) && size && size <= UINT32_MAX &&
	    start + size > start && *name && *name != '\r')
		add_range(map, (struct range){ start, size, map->read_bytes + (name - line) });
}

/* Takes the whole lines of the next piece, and returns how many. The last may still be growing. */
static size_t read_piece(JitMap *map, size_t max_functions)
{
	char piece[PIECE_BYTES + 1];
	ssize_t got = pread(map->fd, piece, PIECE_BYTES, (off_t)map->read_bytes);
	size_t lines = 0;

	for (char *line = piece; line < piece + got; lines++) {
		char *end = memchr(line, '\n', piece + got - line);
		bool too_long = !end && line == piece && got == PIECE_BYTES;

		if (!end && !too_long)
			break;
		end = end ? end : piece + got;
		*end = '\0';
		if (map->ranges->len + 2 > max_functions)
			forget_oldest(map, max_functions * 3 / 4);
		if (!map->in_long_line)
			parse_line(map, line);
		map->in_long_line = too_long;
		map->read_bytes += end - line + !too_long;
		line = end + 1;
	}
	return lines;
}

void jit_map_refresh(JitMap *map, size_t max_functions)
{
	struct stat file;

	if (fstat(map->fd, &file) != 0)
		return;
	if ((uint64_t)file.st_size < map->read_bytes) {
		g_array_set_size(map->ranges, 0);
		*map = (JitMap){ .fd = map->fd, .edition = next_edition(), .ranges = map->ranges };
	}
	uint64_t end = MIN(MIN((uint64_t)file.st_size, map->read_bytes + MAX_REFRESH_BYTES),
			   UINT32_MAX - PIECE_BYTES);

	for (size_t lines = 0, more = 1; more && map->read_bytes < end && lines < MAX_REFRESH_LINES;
	     lines += more)
		more = read_piece(map, max_functions);
}

uint64_t jit_map_find(const JitMap *map, uint64_t address)
{
	size_t index = first_ending_after(map, address);

	if (index == map->ranges->len || range_at(map, index)->start > address)
		return 0;
	return map->edition << 32 | range_at(map, index)->name_offset;
}

bool jit_map_read_name(const JitMap *map, uint64_t line, char name[TALLY_MAX_STRING_BYTES])
{
	ssize_t got = pread(map->fd, name, TALLY_MAX_STRING_BYTES - 1, (uint32_t)line);

	name[MAX(got, 0)] = '\0';
	name[strcspn(name, "\r\n")] = '\0';
	return name[0];
}
