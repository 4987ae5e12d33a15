/* The JVM's memory comes through __wrap_memory_read and __wrap_memory_read_ranges. */
#include "tests/support/unit.h"
#include "tests/unit/agent/fake_jvm.h"

#define CODE (FAKE_JVM_RETURN - 0x40)
#define COMPILE_ID 0x11c
#define CLASS_HASH 0x602

static int open_jvm(void **state)
{
	fake_jvm_reset();
	*state = fake_jvm_open();
	return !*state;
}

static int close_jvm(void **state)
{
	jvm_free(*state);
	return 0;
}

static void a_return_address_gives_the_inlined_methods_and_their_lines(void **state)
{
	struct jvm *jvm = *state;
	const struct site *site = site_at(jvm, FAKE_JVM_RETURN, true);

	assert_int_equal(site->depth, 2);

	const struct method *inner = method_at(jvm, site->scopes[0].method_address);
	const struct method *outer = method_at(jvm, site->scopes[1].method_address);

	assert_string_equal(inner->name, "a.b.C$$Lambda.inner");
	assert_string_equal(outer->file, "a/b/C.java");
	assert_int_equal(method_line(jvm, inner, site->scopes[0].bytecode_offset), 302);
	assert_int_equal(method_line(jvm, outer, site->scopes[1].bytecode_offset), 300);
	assert_null(site_at(jvm, FAKE_JVM_RETURN - 1, true));
}

static void each_instruction_of_a_prologue_and_an_epilogue_has_its_state(void **state)
{
	static const struct {
		unsigned offset;
		enum frame_state state;
	} cases[] = {
		{ 0, STATE_BARE },	{ 7, STATE_BARE },	  { 8, STATE_FP_PUSHED },
		{ 12, STATE_COMPLETE }, { 0x40, STATE_COMPLETE }, { 0x44, STATE_FP_PUSHED },
		{ 0x45, STATE_BARE },	{ 0x4c, STATE_BARE },	  { 0x52, STATE_BARE },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_int_equal(site_at(*state, CODE + cases[i].offset, false)->state,
				 cases[i].state);
}

static void what_has_been_replaced_is_read_again(void **state)
{
	struct jvm *jvm = *state;
	struct site *site = site_at(jvm, FAKE_JVM_RETURN, true);
	uint64_t address = site->scopes[0].method_address;
	struct method *method = method_at(jvm, address);
	struct cookie *cookies[] = { &site->blob->cookie, &method->cookie };

	fake_process_memory[CLASS_HASH - 2]++; /* only its count of references */
	cookies_check(1, cookies, 2);
	assert_ptr_equal(site_at(jvm, FAKE_JVM_RETURN, true), site);
	assert_ptr_equal(method_at(jvm, address), method);

	fake_process_memory[COMPILE_ID]++;
	fake_process_memory[CLASS_HASH]++;
	cookies_check(1, cookies, 2);
	assert_ptr_not_equal(site_at(jvm, FAKE_JVM_RETURN, true), site);
	assert_null(method_at(jvm, address));
	jvm_begin_sample(jvm, INT64_MAX);
	assert_int_not_equal(method_at(jvm, address)->serial, method->serial);
}

static void damaged_memory_costs_names_and_nothing_else(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned whole = fake_jvm_exercise(), harmed = 0;

	for (int round = 0; round < 500; round++) {
		fake_jvm_reset();
		for (int i = 0; i < 8; i++)
			fake_process_memory[g_rand_int_range(random, 0, 0x800)] =
				g_rand_int(random);
		harmed += fake_jvm_exercise() != whole;
	}
	assert_in_range(harmed, 100, 450);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_jvm, close_jvm)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_return_address_gives_the_inlined_methods_and_their_lines),
		TEST(each_instruction_of_a_prologue_and_an_epilogue_has_its_state),
		TEST(what_has_been_replaced_is_read_again),
		TEST(damaged_memory_costs_names_and_nothing_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
