#include "agent/stacks/go_lines.h"

#include "tally/base/intern.h"

#define MAX_BYTES (2 * MIB)
#define MAX_INLINE_DEPTH 128
#define TEXT_OVERHEAD_BYTES 24

G_STATIC_ASSERT(MAX_BYTES / sizeof(struct go_line) + MAX_INLINE_DEPTH < 1 << GO_LINE_ID_BITS);

struct GoLines {
	struct tally_intern rows;
	GStringChunk *text;
	GHashTable *known_text;
	size_t text_bytes;
};

GoLines *go_lines_new(void)
{
	GoLines *lines = g_new0(GoLines, 1);

	tally_intern_init(&lines->rows, sizeof(struct go_line), sizeof(struct go_line));
	lines->text = g_string_chunk_new(16 * KIB);
	lines->known_text = g_hash_table_new(g_str_hash, g_str_equal);
	return lines;
}

void go_lines_free(GoLines *lines)
{
	tally_intern_clear(&lines->rows);
	g_string_chunk_free(lines->text);
	g_hash_table_unref(lines->known_text);
	g_free(lines);
}

bool go_lines_are_full(const GoLines *lines)
{
	return tally_intern_bytes(&lines->rows) + lines->text_bytes > MAX_BYTES;
}

static const char *keep_text(GoLines *lines, const char *text)
{
	char *kept = g_hash_table_lookup(lines->known_text, text);

	if (!kept) {
		kept = g_string_chunk_insert(lines->text, text);
		g_hash_table_add(lines->known_text, kept);
		lines->text_bytes += strlen(text) + TEXT_OVERHEAD_BYTES;
	}
	return kept;
}

uint32_t go_lines_read(GoLines *lines, const TallyGoTable *table, uint64_t address)
{
	struct go_line frames[MAX_INLINE_DEPTH];
	struct tally_go_line found;
	size_t depth = 0;
	uint32_t id = 0;

	for (; address; address = found.call_address) {
		if (depth == MAX_INLINE_DEPTH || !tally_go_table_line(table, address, &found))
			return 0;
		frames[depth++] = (struct go_line){ keep_text(lines, found.inlined_name),
						    keep_text(lines, found.file), found.line,
						    found.start_line };
	}
	while (depth--) {
		frames[depth].caller = id;
		id = tally_intern_add(&lines->rows, &frames[depth]) + 1;
	}
	return id;
}

const struct go_line *go_lines_get(const GoLines *lines, uint32_t id)
{
	return tally_intern_row(&lines->rows, id - 1);
}
