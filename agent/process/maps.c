#include "agent/process/maps.h"

#include <sys/sysmacros.h>

#include "agent/files/proc.h"

#define PIECE_BYTES (32 * KIB) /* more than any line */
#define MAX_ADDED 2

struct Maps {
	unsigned references, count;
	unsigned capacity;
	struct mapping *at; /* sorted, and none overlaps another; within `room` */
	struct mapping room[];
};

bool mapping_is_generated(const struct mapping *mapping)
{
	const Binary *binary = mapping->binary;

	return !binary ||
	       (!binary->elf && (binary->is_not_elf ? !binary_is_vdso(binary)
						    : g_str_has_prefix(binary->name, "memfd:")));
}

Maps *maps_ref(Maps *maps)
{
	if (maps)
		maps->references++;
	return maps;
}

void maps_unref(Maps *maps, size_t *total)
{
	if (!maps || --maps->references)
		return;
	for (unsigned i = 0; i < maps->count; i++)
		binary_unref(maps->at[i].binary);
	*total -= maps->count;
	g_free(maps);
}

/* How many mappings lie wholly below `address`. */
static unsigned count_below(const Maps *maps, uint64_t address)
{
	unsigned below = 0;

	for (unsigned left = maps->count; left;) {
		unsigned half = left / 2;
		bool is_below = maps->at[below + half].end <= address;

		below += is_below ? half + 1 : 0;
		left = is_below ? left - half - 1 : half;
	}
	return below;
}

const struct mapping *maps_find(const Maps *maps, uint64_t address)
{
	unsigned index = maps ? count_below(maps, address) : 0;

	return maps && index < maps->count && maps->at[index].start <= address ? &maps->at[index]
									       : NULL;
}

const struct mapping *maps_at(const Maps *maps, size_t index)
{
	return maps && index < maps->count ? &maps->at[index] : NULL;
}

bool maps_are_full(const Maps *maps)
{
	return maps && maps->count >= MAX_PROCESS_MAPPINGS;
}

/*
 * One that nobody else has, with room at each end for a mapping that splits another. The kernel
 * hands out addresses downward and /proc lists them upward, so both ends must be cheap to add to.
 */
static Maps *make_own(Maps *maps, size_t *total)
{
	unsigned count = maps ? maps->count : 0, spare = MAX_ADDED + count / 16;

	if (maps && maps->references == 1 && maps->at - maps->room >= MAX_ADDED &&
	    maps->room + maps->capacity - (maps->at + count) >= MAX_ADDED)
		return maps;
	Maps *own = g_malloc(sizeof(*own) + (count + 2 * spare) * sizeof(*own->at));

	*own = (Maps){ 1, count, count + 2 * spare, own->room + spare };
	for (unsigned i = 0; i < count; i++) {
		own->at[i] = maps->at[i];
		binary_ref(own->at[i].binary);
	}
	*total += count;
	maps_unref(maps, total);
	return own;
}

static struct mapping part_of(const struct mapping *whole, uint64_t start, uint64_t end)
{
	return (struct mapping){ start, end, whole->file_offset + (start - whole->start),
				 binary_ref(whole->binary) };
}

/* A JIT makes its pages executable a few at a time, and they become one mapping here. */
static void join_anonymous(const Maps *maps, struct mapping *mapping)
{
	const struct mapping *before = maps_find(maps, mapping->start - 1);
	const struct mapping *after = maps_find(maps, mapping->end);

	if (before && !before->binary)
		mapping->start = MIN(mapping->start, before->start);
	if (after && !after->binary)
		mapping->end = after->end;
}

void maps_add(Maps **slot, struct mapping mapping, size_t *total)
{
	Maps *maps = *slot = make_own(*slot, total);
	struct mapping parts[3];

	if (!mapping.binary && mapping.start < mapping.end)
		join_anonymous(maps, &mapping);
	unsigned first = count_below(maps, mapping.start), last = first, count = 0;

	while (last < maps->count && maps->at[last].start < mapping.end)
		last++;
	if (mapping.start >= mapping.end ||
	    (last == first && maps->count >= MAX_PROCESS_MAPPINGS)) {
		binary_unref(mapping.binary);
		return;
	}
	/* At the limit an older mapping's remains are dropped: unknown is safe, stale is not. */
	bool has_room = last > first && maps->count < MAX_PROCESS_MAPPINGS;

	if (has_room && maps->at[first].start < mapping.start)
		parts[count++] = part_of(&maps->at[first], maps->at[first].start, mapping.start);
	parts[count++] = mapping;
	if (has_room && maps->at[last - 1].end > mapping.end)
		parts[count++] = part_of(&maps->at[last - 1], mapping.end, maps->at[last - 1].end);
	for (unsigned i = first; i < last; i++)
		binary_unref(maps->at[i].binary);
	if (first < maps->count - last) {
		struct mapping *moved = maps->at + (last - first) - count;

		maps->at = memmove(moved, maps->at, first * sizeof(*parts));
	} else {
		memmove(maps->at + first + count, maps->at + last,
			(maps->count - last) * sizeof(*parts));
	}
	memcpy(maps->at + first, parts, count * sizeof(*parts));
	maps->count = maps->count + count - (last - first);
	*total = *total + count - (last - first);
}

static uint64_t take_number(char **text, int base)
{
	uint64_t value = g_ascii_strtoull(*text, text, base);

	*text += **text != '\0';
	return value;
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH" */
bool maps_parse_line(char *line, struct record_mmap *map)
{
	uint64_t start = take_number(&line, 16), end = take_number(&line, 16);

	if (strnlen(line, 5) < 5 || line[2] != 'x' || end <= start)
		return false;
	line += 5;
	*map = (struct record_mmap){ .start = start, .length = end - start };
	map->file_offset = take_number(&line, 16);
	map->major = take_number(&line, 16);
	map->minor = take_number(&line, 16);
	map->inode = take_number(&line, 10);
	*strchrnul(line, '\n') = '\0';
	map->path = line + strspn(line, " ");
	return true;
}

struct maps_reading {
	Binaries *binaries;
	uint32_t pid;
	uint64_t pc;
	const Maps *known;
	struct access mapper;
};

/*
 * Looking at each file again is surer, and is skipped only where there are too many to keep open.
 */
static Binary *find_unchanged(const Maps *known, const struct record_mmap *map)
{
	if (!known || known->count < MAX_PROMPT_MAPPINGS)
		return NULL;
	const struct mapping *mapping = maps_find(known, map->start);
	Binary *binary = mapping && mapping->start == map->start ? mapping->binary : NULL;

	/* One that could not be opened may be within reach by now. */
	if (!binary || binary->overwritten || !(binary->deferred || binary->was_opened))
		return NULL;
	return map->inode && binary->source.inode == map->inode &&
			       binary->source.device == makedev(map->major, map->minor) &&
			       g_str_has_prefix(map->path, binary->source.path)
		       ? binary_ref(binary)
		       : NULL;
}

static void add_line(struct maps_reading *reading, char *line, Maps **maps, size_t *total)
{
	struct record record = { .pid = reading->pid };
	const struct record_mmap *map = &record.mmap;

	if (!maps_parse_line(line, &record.mmap))
		return;
	bool has_many = *maps && (*maps)->count >= MAX_PROMPT_MAPPINGS;
	enum file_need need = reading->pc - map->start < map->length ? NEED_CERTAIN
			      : has_many			     ? NEED_UNLIKELY
								     : NEED_LIKELY;
	Binary *binary =
		find_unchanged(reading->known, map)
			?: binaries_find(reading->binaries, &record, &reading->mapper, need);

	maps_add(maps,
		 (struct mapping){ map->start, map->start + map->length, map->file_offset, binary },
		 total);
}

enum read_result maps_read(Binaries *binaries, uint32_t pid, uint64_t pc, const Maps *known,
			   Maps **maps, size_t *total)
{
	g_autoptr(File) file = NULL;
	enum read_result result = file_open_proc((pid_t)pid, "maps", &file);
	g_autofree char *piece = g_malloc(PIECE_BYTES);
	struct maps_reading reading = { binaries, pid, pc, known };
	size_t held = 0, wanted = 0, got = 0;

	*maps = NULL;
	for (uint64_t offset = 0; file && got == wanted && held < PIECE_BYTES; offset += got) {
		char *line = piece, *end;

		wanted = PIECE_BYTES - held;
		got = file_read(file, offset, piece + held, wanted);
		for (held += got; (end = memchr(line, '\n', piece + held - line)); line = end + 1) {
			*end = '\0';
			add_line(&reading, line, maps, total);
		}
		held -= line - piece;
		memmove(piece, line, held);
	}
	if (file_failures(file)) {
		maps_unref(g_steal_pointer(maps), total);
		return proc_exists((pid_t)pid) ? READ_ABANDONED : READ_FAILED;
	}
	return *maps || result != READ_OK ? result : READ_FAILED;
}
