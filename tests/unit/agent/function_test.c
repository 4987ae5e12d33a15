/* Ruby's and PHP's objects, made up at random. */
#include "agent/runtimes/ruby/objects.h"
#include "agent/runtimes/ruby/version.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/function_exercise.h"

#define ROUNDS 100
#define POSITIONS 1500

/* Each object has room for a text that is too long for a note. */
enum {
	FUNCTION = 512,
	BODY = 1024,
	CLASS = 1536,
	OWNER = 2048,
	NAME = 2560,
	PATH = 3072,
	ENVIRONMENT = 3584,
	METHOD = 3648,
	RANKS = 4096,
	LINES = 4608,
	MEMORY_BYTES = LINES + LINE_ENTRY_BYTES * POSITIONS + 8
};

static char *random_word(GRand *random, char first)
{
	char *word = g_strnfill(g_rand_int_range(random, 1, NOTE_TEXT_BYTES + 1), first);

	for (char *letter = word + 1; *letter; letter++)
		*letter = g_rand_int_range(random, 'a', 'z');
	return word;
}

/* Both keep a length at 16, and the text at 24. */
static void put_string(uint8_t *memory, size_t address, const char *text)
{
	put(memory, address, RUBY_STRING);
	put(memory, address + 16, strlen(text));
	stpcpy((char *)memory + address + 24, text);
}

static void damage(GRand *random, uint8_t *memory)
{
	for (int i = 0; i < 100; i++)
		memory[g_rand_int_range(random, 0, LINES)] = g_rand_int(random);
}

static void check_php(GRand *random, const struct php_layout *layout)
{
	g_autofree char *owner = random_word(random, 'A'), *name = random_word(random, 'b');
	g_autofree char *expected = g_strconcat(owner, "::", name, NULL);
	uint8_t bytes[MEMORY_BYTES] = { 0 };
	struct fake_memory memory = { bytes, sizeof(bytes) };
	uint64_t last = LINES + 9 * layout->opline_bytes;

	put(bytes, FUNCTION + layout->function_class, CLASS);
	put(bytes, FUNCTION + layout->function_name, NAME);
	put(bytes, FUNCTION + layout->function_file, PATH);
	put(bytes, FUNCTION + layout->function_n_oplines, 10);
	put(bytes, FUNCTION + layout->function_oplines, LINES);
	put(bytes, CLASS + layout->class_name, OWNER);
	put(bytes, last + layout->opline_line, 77);
	put(bytes, last + layout->opline_bytes + layout->opline_line, 78);
	put_string(bytes, OWNER, owner);
	put_string(bytes, NAME, name);
	put_string(bytes, PATH, "/a.php");

	struct exercised found = php_exercise(memory, layout, FUNCTION, last);

	assert_string_equal(found.name, expected);
	assert_int_equal(found.line, 77);
	assert_int_equal(php_exercise(memory, layout, FUNCTION, last + layout->opline_bytes).line,
			 NO_POSITION);

	/* The next request has another function at the very same addresses. */
	bytes[NAME + 24 + g_rand_int_range(random, 0, strlen(name))] = '_';
	assert_int_not_equal(php_exercise(memory, layout, FUNCTION, last).hash, found.hash);
	/* A method whose class cannot be read is not given the name of a function. */
	put(bytes, CLASS + layout->class_name, MEMORY_BYTES);
	assert_string_equal(php_exercise(memory, layout, FUNCTION, last).name, "");
	for (int i = 0; i < 10; i++) {
		damage(random, bytes);
		php_exercise(memory, layout, FUNCTION, last);
	}
}

static void php_is_named_in_every_layout_and_damage_is_survived(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (const struct php_layout *layout = php_layouts; layout->minor; layout++)
		for (int round = 0; round < ROUNDS; round++)
			check_php(random, layout);
}

static void add_bits(uint8_t *memory, size_t address, uint64_t value, unsigned shift)
{
	put(memory, address,
	    read_word(&(struct fake_memory){ memory, MEMORY_BYTES }, address) | value << shift);
}

/* Begins a line entry at some positions, and gives each position's line. Returns their number. */
static uint32_t put_lines(GRand *random, uint8_t *memory, uint32_t *lines)
{
	uint32_t rank = 0, before_block = 0, odds = g_rand_int_range(random, 2, 30);

	for (uint32_t position = 0; position < POSITIONS; position++) {
		int rest = (int)position - DIRECT_RANKS, word = rest % 512 / 64;
		size_t block = RANKS + 48 + rest / 512 * 80;
		bool begins = !position || !g_rand_int_range(random, 0, odds);

		if (position >= DIRECT_RANKS && rest % 512 == 0)
			put(memory, block, before_block = rank);
		else if (position >= DIRECT_RANKS && rest % 64 == 0)
			add_bits(memory, block + 8, rank - before_block, 9 * (word - 1));
		if (begins)
			put(memory, LINES + LINE_ENTRY_BYTES * rank++, 1000 + position);
		lines[position] = begins ? 1000 + position : lines[position - 1];
		if (position < DIRECT_RANKS)
			add_bits(memory, RANKS + position / 9 * 8, rank, position % 9 * 7);
		else
			add_bits(memory, block + 16 + 8 * word, begins, rest % 64);
	}
	return rank;
}

static void check_ruby(GRand *random, const struct ruby_layout *layout)
{
	g_autofree char *owner = random_word(random, 'A');
	g_autofree char *expected = g_strconcat("block in ", owner, "#work", NULL);
	struct ruby_target target = { .layout = *layout };
	uint8_t bytes[MEMORY_BYTES] = { 0 };
	struct fake_memory memory = { bytes, sizeof(bytes) };
	uint32_t lines[POSITIONS];

	put(bytes, FUNCTION + 16, BODY);
	put(bytes, BODY + BODY_SIZE, POSITIONS);
	put(bytes, BODY + BODY_PATH, PATH);
	put(bytes, BODY + BODY_LABEL, NAME);
	put(bytes, BODY + layout->body_lines, LINES);
	put(bytes, BODY + layout->body_lines + 16, put_lines(random, bytes, lines));
	put(bytes, BODY + layout->body_lines + 24, RANKS);
	put(bytes, ENVIRONMENT - 8, (ENVIRONMENT + 32) | 1);
	put(bytes, ENVIRONMENT + 16, METHOD);
	put(bytes, ENVIRONMENT + 32, ENVIRONMENT_IS_LOCAL);
	put(bytes, METHOD, RUBY_METHOD_ENTRY);
	put(bytes, METHOD + 32, CLASS);
	put(bytes, CLASS, RUBY_CLASS);
	put(bytes, CLASS + layout->class_name, OWNER);
	put_string(bytes, OWNER, owner);
	put_string(bytes, NAME, "block in work");
	put_string(bytes, PATH, "/a.rb");

	for (uint64_t position = 0; position < POSITIONS; position += 7) {
		struct exercised found =
			ruby_exercise(memory, &target, FUNCTION, ENVIRONMENT, 8 * position + 8);

		assert_string_equal(found.name, expected);
		assert_int_equal(found.line, lines[position]);
	}
	/* The name of an anonymous class has its address, which would differ on every host. */
	put_string(bytes, OWNER, "#<Class:0x7f00>::Inner");
	assert_string_equal(ruby_exercise(memory, &target, FUNCTION, ENVIRONMENT, 0).name,
			    "block in work (a.rb)");
	for (int i = 0; i < 10; i++) {
		damage(random, bytes);
		ruby_exercise(memory, &target, i % 2 ? FUNCTION : 0, ENVIRONMENT, 800);
	}
}

static void ruby_has_its_names_and_lines_and_damage_is_survived(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (const struct ruby_layout *layout = ruby_layouts; layout->minor_version; layout++)
		for (int round = 0; layout->class_form == CLASS_FIELDS && round < ROUNDS; round++)
			check_ruby(random, layout);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(php_is_named_in_every_layout_and_damage_is_survived),
		cmocka_unit_test(ruby_has_its_names_and_lines_and_damage_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
