#include "agent/cli/start_lines.h"

#include <fcntl.h>
#include <unistd.h>

#include "tally/elf/elf.h"
#include "tally/profile/lines.h"

#define MAX_SECTION_BYTES (2 * GIB)
#define SEVERAL UINT_MAX

struct search {
	GHashTable *wanted; /* from a name to a GArray of struct namesake */
	TallySymbols *symbols;
};

/* A function's frames in one source file, and where the functions of its name start. */
struct namesake {
	const char *file;
	unsigned anywhere, in_file; /* 0 for none yet, and SEVERAL if they differ */
};

static void offer(GHashTable *wanted, const char *name, const char *unit, unsigned line)
{
	GArray *namesakes = g_hash_table_lookup(wanted, name);

	for (size_t i = 0; namesakes && i < namesakes->len; i++) {
		struct namesake *one = &g_array_index(namesakes, struct namesake, i);

		one->anywhere = !one->anywhere || one->anywhere == line ? line : SEVERAL;
		if (g_str_equal(basename(unit), basename(one->file)))
			one->in_file = !one->in_file || one->in_file == line ? line : SEVERAL;
	}
}

/* addr2line may give the symbol, where DWARF has only the name in the source. */
static void take_start_line(void *context, const struct tally_start_line *function)
{
	const struct search *search = context;
	struct tally_symbol symbol;

	offer(search->wanted, function->name, function->unit, function->line);
	if (function->address && search->symbols &&
	    tally_symbols_find(search->symbols, function->address, &symbol))
		offer(search->wanted, symbol.name, function->unit, function->line);
}

static struct namesake *find_namesake(GHashTable *wanted, const struct tally_source_frame *frame)
{
	GArray *namesakes = g_hash_table_lookup(wanted, frame->name);
	size_t i = 0;

	if (!namesakes) {
		namesakes = g_array_new(false, false, sizeof(struct namesake));
		g_hash_table_insert(wanted, (char *)frame->name, namesakes);
	}
	while (i < namesakes->len &&
	       !g_str_equal(g_array_index(namesakes, struct namesake, i).file, frame->file))
		i++;
	if (i == namesakes->len)
		g_array_append_vals(namesakes, &(struct namesake){ frame->file }, 1);
	return &g_array_index(namesakes, struct namesake, i);
}

/* Static functions of one name are told apart by their files. Where that fails they get none. */
static void set_start_lines(GHashTable *addresses, GHashTable *wanted)
{
	GHashTableIter iter;
	GArray *frames;

	g_hash_table_iter_init(&iter, addresses);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&frames)) {
		for (size_t i = 0; i < frames->len; i++) {
			struct tally_source_frame *frame =
				&g_array_index(frames, struct tally_source_frame, i);
			const struct namesake *found = find_namesake(wanted, frame);
			unsigned line = found->in_file ?: found->anywhere;

			frame->start_line = line == SEVERAL ? 0 : line;
		}
	}
}

static void search_file(GHashTable *wanted, int fd)
{
	g_autoptr(TallyElf) elf = tally_elf_open(fd, NULL);
	g_autoptr(TallySymbols) symbols = elf ? tally_symbols_new(elf, SHT_SYMTAB, SIZE_MAX) : NULL;

	if (elf)
		tally_elf_start_lines(elf, MAX_SECTION_BYTES, take_start_line,
				      &(struct search){ wanted, symbols });
}

void start_lines_fill(GHashTable *addresses, const char *path)
{
	g_autoptr(GHashTable) wanted =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return;
	/* The first pass only lists the names. */
	set_start_lines(addresses, wanted);
	search_file(wanted, fd);
	set_start_lines(addresses, wanted);
	close(fd);
}
