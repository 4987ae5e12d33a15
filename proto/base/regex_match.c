/*
 * Runs a compiled pattern along every path at once. At each position of the text an instruction
 * runs at most once, and a class is looked up at most once, which bounds the time.
 */
#include "proto/base/regex.h"

G_STATIC_ASSERT(TALLY_MAX_REGEX_SIZE < UINT16_MAX);

struct lookup {
	uint32_t position; /* at which `has` was found */
	bool has;
};

/* The instructions that paths have reached. */
struct paths {
	uint16_t *at;
	size_t count;
};

struct run {
	const TallyRegex *regex;
	uint32_t position;	/* from 1 */
	gunichar before, after; /* the characters on each side of it, or 0 at an end */
	uint32_t *last_run;	/* for each instruction, the position at which it last ran */
	struct lookup *lookups; /* for each class */
	struct paths current, next;
};

static bool is_word(gunichar character)
{
	return character == '_' || (character < 0x80 && g_ascii_isalnum(character));
}

static bool is_at(const struct run *run, enum regex_place place)
{
	switch (place) {
	case AT_TEXT_START:
		return !run->before;
	case AT_TEXT_END:
		return !run->after;
	case AT_LINE_START:
		return !run->before || run->before == '\n';
	case AT_LINE_END:
		return !run->after || run->after == '\n';
	default:
		return (is_word(run->before) != is_word(run->after)) == (place == AT_WORD_EDGE);
	}
}

static bool class_has_next(struct run *run, unsigned class)
{
	struct lookup *lookup = &run->lookups[class];

	if (lookup->position != run->position)
		*lookup = (struct lookup){ run->position,
					   regex_class_has(run->regex, class, run->after) };
	return lookup->has;
}

static void add(struct paths *paths, int at)
{
	paths->at[paths->count++] = at;
}

/* Follows each current path until it takes a character or ends. True if one is a match. */
static bool step(struct run *run)
{
	while (run->current.count) {
		int at = run->current.at[--run->current.count];
		struct regex_instruction instruction =
			g_array_index(run->regex->program, struct regex_instruction, at);

		if (run->last_run[at] == run->position)
			continue;
		run->last_run[at] = run->position;
		switch (instruction.operation) {
		case REGEX_CHARACTER:
			if (run->after == (gunichar)instruction.argument)
				add(&run->next, at + 1);
			break;
		case REGEX_CLASS:
			if (run->after && class_has_next(run, instruction.argument))
				add(&run->next, at + 1);
			break;
		case REGEX_ASSERT:
			if (is_at(run, instruction.argument))
				add(&run->current, at + 1);
			break;
		case REGEX_SPLIT:
			add(&run->current, at + 1);
			add(&run->current, at + instruction.argument);
			break;
		case REGEX_JUMP:
			add(&run->current, at + instruction.argument);
			break;
		case REGEX_MATCH:
			if (!run->after)
				return true;
		}
	}
	return false;
}

bool tally_regex_matches(const TallyRegex *regex, const char *text)
{
	/*
	 * An instruction adds a path for the next position, or one more for this one, but never
	 * both. So there is no more than one path for each instruction.
	 */
	size_t size = regex->program->len;
	g_autofree uint32_t *last_run = g_new0(uint32_t, size);
	g_autofree struct lookup *lookups = g_new0(struct lookup, regex->classes->len);
	g_autofree uint16_t *room = g_new(uint16_t, 2 * size);
	struct run run = { .regex = regex,
			   .last_run = last_run,
			   .lookups = lookups,
			   .current = { room },
			   .next = { room + size } };

	add(&run.next, 0);
	do {
		struct paths emptied = run.current;

		run.current = run.next;
		run.next = emptied;
		run.position++;
		run.before = run.after;
		run.after = regex_take_character(&text);
		if (step(&run))
			return true;
	} while (run.after && run.next.count);
	return false;
}
