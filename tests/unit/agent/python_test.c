/* CPython's objects and line tables, made up at random, and its frames among native ones. */
#include "agent/process/interleave.h"
#include "agent/runtimes/python/layouts.h"
#include "agent/runtimes/python/lines.h"
#include "agent/runtimes/python/names.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/python_exercise.h"

#define ROUNDS 200
#define FIRST_LINE 5000

enum {
	CODE_TYPE = 8,
	TEXT_TYPE = 16,
	CODE = 256,
	GLOBALS = 512,
	KEYS = 640,
	KEY = 768,
	LINES = 1024,
	NAME = 1536,
	MODULE = 2048,
	PATH = 2560,
	MEMORY_BYTES = 4096
};

/* As CPython does, in the narrowest of its forms that holds every character. */
static void put_text(uint8_t *memory, const struct python_layout *layout, size_t address,
		     const char *text)
{
	long length;
	g_autofree gunichar *characters = g_utf8_to_ucs4_fast(text, -1, &length);
	gunichar all = 0;

	for (long i = 0; i < length; i++)
		all |= characters[i];
	uint64_t width = all >> 16 ? 4 : all >> 8 ? 2 : 1, is_ascii = all < 0x80;

	put(memory, address + layout->object_type, TEXT_TYPE);
	put(memory, address + layout->text_length, length);
	put(memory, address + layout->text_length + 16,
	    width << layout->text_kind_bit | 1ULL << layout->text_compact_bit |
		    is_ascii << layout->text_ascii_bit);
	address += is_ascii ? layout->text_ascii_data : layout->text_compact_data;
	for (long i = 0; i < length; i++)
		put(memory, address + i * width, characters[i]);
}

/* A dictionary with eight slots, whose first entry is __name__. */
static void put_globals(uint8_t *memory, const struct python_layout *layout, const char *module)
{
	size_t key = KEYS + layout->keys_indices + 8 + (layout->keys_kind ? 0 : 8);

	put(memory, GLOBALS + layout->dict_keys, KEYS);
	put(memory, KEYS + layout->keys_size, layout->keys_kind ? 3 : 8);
	if (layout->keys_kind)
		memory[KEYS + layout->keys_kind] = 1;
	put(memory, key, KEY);
	put(memory, key + 8, MODULE);
	put_text(memory, layout, KEY, "__name__");
	put_text(memory, layout, MODULE, module);
}

static char *random_text(GRand *random)
{
	static const gunichar firsts[] = { 'a', 0xe0, 0x3b1, 0x1d41a };
	int widest = g_rand_int_range(random, 1, G_N_ELEMENTS(firsts) + 1);
	GString *text = g_string_new(NULL);

	for (int i = g_rand_int_range(random, 1, 60); i > 0; i--)
		g_string_append_unichar(text, firsts[g_rand_int_range(random, 0, widest)] +
						      g_rand_int_range(random, 0, 16));
	return g_string_free(text, false);
}

static void check_code(GRand *random, const struct python_layout *layout)
{
	g_autofree char *name = random_text(random), *module = random_text(random);
	g_autofree char *path = random_text(random);
	struct python_target target = { .code_type = CODE_TYPE, .layout = *layout };
	uint8_t bytes[MEMORY_BYTES] = { 0 };
	struct fake_memory memory = { bytes, sizeof(bytes) };

	put(bytes, CODE + layout->object_type, CODE_TYPE);
	put(bytes, CODE + layout->code_first_line, FIRST_LINE);
	put(bytes, CODE + layout->code_name, NAME);
	put(bytes, CODE + layout->code_file, PATH);
	put(bytes, CODE + layout->code_lines, LINES);
	put(bytes, LINES + layout->bytes_size, 100);
	put_text(bytes, layout, NAME, name);
	put_text(bytes, layout, PATH, path);
	put_globals(bytes, layout, module);

	g_autofree struct python_note *note = python_read_note(memory, &target, CODE, GLOBALS);
	g_autofree char *read_path = names_path(note), *read_name = names_qualified(note, path);
	g_autofree char *expected = g_strconcat(module, ".", name, NULL);

	assert_true(note->is_whole);
	assert_string_equal(read_name, expected);
	assert_string_equal(read_path, path);
	assert_int_equal(note->code.first_line, FIRST_LINE);
	assert_null(python_read_note(memory, &target, NAME, GLOBALS));

	/* Other code at the very same addresses. */
	put_text(bytes, layout, NAME, "Other");
	g_autofree struct python_note *other = python_read_note(memory, &target, CODE, GLOBALS);

	assert_int_not_equal(other->text_key, note->text_key);
	for (int damage = 0; damage < 20; damage++) {
		for (int i = 0; i < 40; i++)
			bytes[g_rand_int_range(random, 0, MEMORY_BYTES)] = g_rand_int(random);
		python_exercise(memory, &target, CODE, GLOBALS);
	}
}

static void code_is_named_in_every_layout_and_damage_is_survived(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (const struct python_version *version = python_versions; version->layout.minor;
	     version++)
		for (int round = 0; round < ROUNDS / 4; round++)
			check_code(random, &version->layout);
}

/* One of the forms of Objects/locations.md that can hold this step. */
static void append_location(GString *table, GRand *random, unsigned units, int step, bool has_line)
{
	bool is_short = step >= 0 && step <= 2 && g_rand_boolean(random);
	unsigned kind = !has_line ? 15 : is_short ? 10 + step : 13 + g_rand_boolean(random);
	unsigned value = step < 0 ? -step << 1 | 1 : step << 1;

	g_string_append_c(table, 0x80 | kind << 3 | (units - 1));
	if (!has_line)
		return;
	for (; !is_short && value >= 0x40; value >>= 6)
		g_string_append_c(table, 0x40 | (value & 0x3f));
	if (!is_short)
		g_string_append_c(table, value);
	for (int columns = is_short ? 2 : kind == 14 ? 3 : 0; columns; columns--)
		g_string_append_c(table, g_rand_int_range(random, 0, 0x40));
}

static void check_lines(GRand *random, uint8_t minor)
{
	g_autoptr(GString) table = g_string_new(NULL);
	uint32_t expected[30 * 8], n_units = 0, line = FIRST_LINE, last_units = 0;

	for (int entry = 0; entry < 30; entry++) {
		int reach = g_rand_boolean(random) ? 3 : 127;
		bool has_line = minor <= 9 || g_rand_int_range(random, 0, 8);
		int step = has_line ? g_rand_int_range(random, -reach, reach + 1) : 0;
		unsigned units = g_rand_int_range(random, 1, 9);

		if (minor >= 11) {
			append_location(table, random, units, step, has_line);
		} else {
			g_string_append_c(table, 2 * (minor == 10 ? units : last_units));
			g_string_append_c(table, has_line ? step : -128);
		}
		line += step;
		for (last_units = units; units; units--)
			expected[n_units++] = has_line ? line : 0;
	}
	struct line_table lines = { (uint8_t *)table->str, table->len, minor };

	for (uint32_t unit = 0; unit < n_units; unit++)
		assert_int_equal(lines_find(&lines, FIRST_LINE, 2 * unit), expected[unit]);
	assert_int_equal(lines_find(&lines, FIRST_LINE, NO_POSITION), 0);
}

static void each_form_of_line_table_gives_its_lines(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int round = 0; round < ROUNDS; round++)
		check_lines(random, 9 + round % 3);
}

#define LOOP_ADDRESS 0x100000
#define MOST_NATIVE 20

static struct frame frame_of(void *context, const struct walk_step *step)
{
	return (struct frame){ .kind = FRAME_RUNTIME, .address = step->value };
}

/* The native stack is kept up to `n_kept` frames, as when its copy is too short. */
static void check_interleaving(GRand *random, bool by_address, size_t n_kept)
{
	const struct runtime_file file = { .loop_address = LOOP_ADDRESS, .loop_size = 1 };
	g_autofree struct frames *frames = g_new0(struct frames, 1);
	g_autofree struct walk_message *walk =
		g_malloc0(sizeof(*walk) + MAX_WALK_STEPS * sizeof(*walk->steps));
	uint64_t expected[MAX_WALK_STEPS];
	size_t depth = 0;

	for (size_t i = 0; i < MOST_NATIVE; i++) {
		bool is_loop = i == 1 || (i + 1 < MOST_NATIVE && g_rand_boolean(random));
		uint64_t address = is_loop ? LOOP_ADDRESS : 1 + i;

		if (i == n_kept)
			expected[depth++] = 0;
		for (int n = is_loop ? g_rand_int_range(random, 1, 4) : 0; n; n--) {
			expected[depth] = 1000 + depth;
			walk->steps[walk->n_steps++].value = expected[depth++];
		}
		if (is_loop)
			walk->steps[walk->n_steps++] =
				(struct walk_step){ by_address ? 64 * i + 80 : 0, .is_end = true };
		if (i >= n_kept)
			continue;
		frames->sp[i] = 64 * i + 64;
		frames->at[frames->depth++] = (struct frame){ FRAME_NATIVE, .address = address };
		expected[depth++] = address;
	}
	frames->ending = n_kept < MOST_NATIVE ? TALLY_ENDING(COPY_END) : TALLY_ENDING(ROOT);
	assert_true(interleave(&(struct process_runtime){ .file = &file }, walk, frame_of, NULL,
			       frames));
	assert_int_equal(frames->ending,
			 n_kept < MOST_NATIVE ? TALLY_ENDING(LANGUAGE_ROOT) : TALLY_ENDING(ROOT));
	assert_int_equal(frames->depth, depth);
	for (size_t i = 0; i < depth; i++)
		assert_int_equal(frames->at[i].address, expected[i]);
}

static void frames_go_inside_the_call_that_runs_them(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (int round = 0; round < ROUNDS; round++)
		check_interleaving(random, round % 2,
				   round % 4 < 2 ? MOST_NATIVE
						 : g_rand_int_range(random, 1, MOST_NATIVE));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_is_named_in_every_layout_and_damage_is_survived),
		cmocka_unit_test(each_form_of_line_table_gives_its_lines),
		cmocka_unit_test(frames_go_inside_the_call_that_runs_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
