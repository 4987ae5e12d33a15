/*
 * The text of `perf script`. Each sample has a heading, and then its frames, innermost first.
 * Without call graphs its one frame ends the heading.
 *
 *   app  4242 [001]  100.010000:   10101010 cpu-clock:
 *   	          401130 parse+0x10 (/srv/app)
 */
#include "proto/profile/import.h"

#define MAX_LINES_BEFORE_FIRST 256
#define MAX_HEADING_BYTES 512

/* The process's name may have spaces, so all else is found from the time. */
#define HEADING                                                                                    \
	"^ *+(.{1,64}?) ++-?\\d+(?:/-?\\d+)? +(?:\\[\\d+\\] +)?\\d+\\.\\d+: +(?:(\\d+) "           \
	"+)?(\\S+):(?: |\r|$)"

struct heading {
	char *comm, *event;
	uint64_t period;
	struct frame_text rest;
};

struct reader {
	struct importer *importer;
	struct imported_stack stack;
	struct heading heading; /* of the sample in hand; no event if it is not wanted */
	char *chosen;		/* the event as the file spells it */
	char *other;		/* the first that is not the chosen one */
};

static void heading_clear(struct heading *heading)
{
	g_clear_pointer(&heading->comm, g_free);
	g_clear_pointer(&heading->event, g_free);
}

static bool read_heading(struct frame_text line, struct heading *heading)
{
	static GRegex *pattern;
	g_autofree char *text = g_strndup(line.text, MIN(line.length, MAX_HEADING_BYTES));
	g_autoptr(GMatchInfo) match = NULL;
	int end;

	if (g_once_init_enter(&pattern))
		g_once_init_leave(&pattern, g_regex_new(HEADING, G_REGEX_RAW, 0, NULL));
	if (!g_regex_match(pattern, text, 0, &match) ||
	    !g_match_info_fetch_pos(match, 0, NULL, &end))
		return false;
	g_autofree char *period = g_match_info_fetch(match, 2);

	*heading = (struct heading){ g_match_info_fetch(match, 1), g_match_info_fetch(match, 3),
				     *period ? g_ascii_strtoull(period, NULL, 10) : 0,
				     text_strip((struct frame_text){ line.text + end,
								     line.length - end }) };
	return true;
}

static bool is_blank(struct frame_text line)
{
	return !text_strip(line).length || *line.text == '#';
}

bool is_perf_script(const char *data, size_t size)
{
	struct lines lines = lines_of(data, size);
	struct heading heading = { 0 };
	struct frame_text line;

	while (lines_next(&lines, &line) && lines.number < MAX_LINES_BEFORE_FIRST) {
		if (is_blank(line))
			continue;
		bool is_heading = read_heading(line, &heading);

		heading_clear(&heading);
		return is_heading;
	}
	return false;
}

static bool has_prefix(struct frame_text text, const char *prefix)
{
	return text.length >= strlen(prefix) && memcmp(text.text, prefix, strlen(prefix)) == 0;
}

/* The last pair of brackets, which may hold another, as in "(/srv/app (deleted))". */
static struct frame_text take_file(struct frame_text *line)
{
	size_t at = line->length, depth = 0;

	if (!at || line->text[at - 1] != ')')
		return (struct frame_text){ "", 0 };
	do {
		at--;
		depth += (line->text[at] == ')') - (line->text[at] == '(');
	} while (at && depth);
	if (!at || line->text[at - 1] != ' ')
		return (struct frame_text){ "", 0 };
	struct frame_text file = { line->text + at + 1, line->length - at - 2 };

	line->length = at - 1;
	return file;
}

/* "ADDRESS NAME+0xOFFSET (FILE)". Other lines, such as source lines, are no frames. */
static void read_frame(struct imported_stack *stack, struct frame_text line)
{
	struct frame_text file = take_file(&line);
	size_t digits = 0;

	while (digits < line.length && g_ascii_isxdigit(line.text[digits]))
		digits++;
	if (!digits || digits == line.length || line.text[digits] != ' ')
		return;
	struct frame_text name = { line.text + digits + 1, line.length - digits - 1 };
	const char *plus = memrchr(name.text, '+', name.length);
	const char *slash = memrchr(file.text, '/', file.length);

	if (plus && has_prefix((struct frame_text){ plus, name.text + name.length - plus }, "+0x"))
		name.length = plus - name.text;
	if (has_prefix(name, "[unknown]") && slash)
		name = (struct frame_text){ slash + 1, file.text + file.length - slash - 1 };
	import_push(stack,
		    (struct imported_frame){ name, .path = slash ? file : (struct frame_text){ 0 },
					     .inlined = has_prefix(file, "inlined"),
					     .kind = digits == 16 && line.text[0] == 'f'
							     ? TALLY_FILE(KERNEL)
							     : TALLY_FILE(NONE) });
}

static bool end_sample(struct reader *reader, GError **error)
{
	struct imported_stack *stack = &reader->stack;
	bool added = true;

	if (reader->heading.event) {
		struct frame_text rest = reader->heading.rest;

		if (!stack->depth && take_file(&rest).length)
			read_frame(stack, reader->heading.rest);
		stack->labels[0] = reader->heading.comm;
		stack->samples = 1;
		stack->weight = reader->heading.period ?: 1;
		added = import_add(reader->importer, stack, error);
	}
	heading_clear(&reader->heading);
	return added;
}

/* perf adds modifiers such as :pppH by itself. */
static char *name_of(const char *event)
{
	const char *colon = strrchr(event, ':');

	if (!colon || colon[1 + strspn(colon + 1, "ukhpPHG")])
		return g_strndup(event, TALLY_MAX_LABEL_BYTES);
	bool user = strchr(colon, 'u'), kernel = strchr(colon, 'k');

	return g_strdup_printf("%.*s%s", (int)MIN(colon - event, TALLY_MAX_LABEL_BYTES - 2), event,
			       user == kernel ? ""
			       : user	      ? ":u"
					      : ":k");
}

static void choose(struct reader *reader)
{
	const struct heading *heading = &reader->heading;
	TallyImport *import = reader->importer->import;
	g_autofree char *name = name_of(heading->event);
	bool is_clock = g_str_has_prefix(name, "cpu-clock") || g_str_has_prefix(name, "task-clock");

	if (import->event && !g_str_equal(import->event, name) &&
	    !g_str_equal(import->event, heading->event))
		return;
	reader->chosen = g_strdup(heading->event);
	import->event = import->event ?: g_steal_pointer(&name);
	import->unit = g_strdup(is_clock && heading->period ? TALLY_UNIT_NS : TALLY_UNIT_COUNT);
}

static bool read_line(struct reader *reader, struct frame_text line, GError **error)
{
	struct heading next;

	if (is_blank(line))
		return true;
	if (*line.text == '\t' || !read_heading(line, &next)) {
		if (!g_ascii_isspace(*line.text))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "it is neither a sample nor a frame\n  run perf script "
					  "with its usual fields");
		if (reader->heading.event)
			read_frame(&reader->stack, text_strip(line));
		return true;
	}
	bool ended = end_sample(reader, error);

	reader->heading = next;
	if (!reader->chosen)
		choose(reader);
	if (g_strcmp0(reader->chosen, next.event) != 0) {
		reader->other = reader->other ?: name_of(next.event);
		heading_clear(&reader->heading);
	}
	return ended;
}

static bool read_lines(struct reader *reader, struct lines lines, GError **error)
{
	const char *asked = reader->importer->options->event;
	struct frame_text line;

	while (lines_next(&lines, &line)) {
		if (!read_line(reader, line, error)) {
			g_prefix_error(error, "line %zu: ", lines.number);
			return false;
		}
	}
	if (reader->other && !reader->chosen)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the text has no event '%s'\n  it has %s", asked, reader->other);
	if (reader->other && !asked)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the text has several events, such as %s and %s\n  name the one to read",
			reader->importer->import->event, reader->other);
	return end_sample(reader, error);
}

bool read_perf_script(struct importer *importer, const char *data, size_t size, GError **error)
{
	g_autofree struct reader *reader = g_new0(struct reader, 1);

	if (memchr(data, '\0', size))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"the profile holds a NUL byte, so it is not the text of perf script");
	reader->importer = importer;

	bool read = read_lines(reader, lines_of(data, size), error);

	heading_clear(&reader->heading);
	g_free(reader->chosen);
	g_free(reader->other);
	return read;
}
