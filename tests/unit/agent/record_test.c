#include "agent/perf/record.h"

#include <sys/mman.h>

#include "tests/support/unit.h"
#include "tests/unit/agent/kernel_records.h"

#define FILLER UINT64_C(0xdeadbeefdeadbeef)
#define BRANCH_COUNTERS (UINT64_C(1) << 19)
#define ALL_FIELDS ((PERF_SAMPLE_WEIGHT_STRUCT << 1) - 1)

static struct draft draft;

/* The sizes of a sample's variable parts. */
struct shape {
	unsigned members, chain, raw_words, branches, stack_words, real_stack_bytes;
	bool user_regs, interrupt_regs;
};

static void fill(unsigned words)
{
	while (words--)
		draft_word(&draft, FILLER);
}

static void put_if(uint64_t wanted, uint64_t word)
{
	if (wanted)
		draft_word(&draft, word);
}

static void put_read(uint64_t format, unsigned members)
{
	bool group = format & PERF_FORMAT_GROUP;

	draft_word(&draft, group ? members : 700);
	put_if(format & PERF_FORMAT_TOTAL_TIME_ENABLED, FILLER);
	put_if(format & PERF_FORMAT_TOTAL_TIME_RUNNING, FILLER);
	for (unsigned i = 0; i < (group ? members : 1); i++) {
		put_if(group, 700 + i);
		put_if(format & PERF_FORMAT_ID, FILLER);
		put_if(format & PERF_FORMAT_LOST, FILLER);
	}
}

static void put_run(uint64_t first_word, unsigned count, uint64_t first_value)
{
	draft_word(&draft, first_word);
	for (unsigned i = 0; i < count; i++)
		draft_word(&draft, first_value + i);
}

static void put_variable_fields(const struct perf_event_attr *attr, const struct shape *shape)
{
	uint64_t fields = attr->sample_type;

	if (fields & PERF_SAMPLE_READ)
		put_read(attr->read_format, shape->members);
	if (fields & PERF_SAMPLE_CALLCHAIN)
		put_run(shape->chain, shape->chain, 800);
	if (fields & PERF_SAMPLE_RAW)
		put_run(4 + 8 * shape->raw_words, shape->raw_words, FILLER);
	if (fields & PERF_SAMPLE_BRANCH_STACK) {
		put_run(shape->branches, 3 * shape->branches, FILLER);
		put_if(attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX, FILLER);
		fill(attr->branch_sample_type & BRANCH_COUNTERS ? shape->branches : 0);
	}
	if (fields & PERF_SAMPLE_REGS_USER)
		put_run(shape->user_regs ? PERF_SAMPLE_REGS_ABI_64 : 0,
			shape->user_regs ? __builtin_popcountll(attr->sample_regs_user) : 0, 900);
	if (fields & PERF_SAMPLE_STACK_USER) {
		put_run(8 * shape->stack_words, shape->stack_words, 0x55);
		put_if(shape->stack_words, shape->real_stack_bytes);
	}
}

/* In the order of the kernel's perf_output_sample(). */
static size_t put_sample(const struct perf_event_attr *attr, const struct shape *shape)
{
	uint64_t fields = attr->sample_type;

	draft_begin(&draft, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
	put_if(fields & PERF_SAMPLE_IDENTIFIER, 11);
	put_if(fields & PERF_SAMPLE_IP, 22);
	put_if(fields & PERF_SAMPLE_TID, 33 | UINT64_C(44) << 32);
	put_if(fields & PERF_SAMPLE_TIME, 55);
	put_if(fields & PERF_SAMPLE_ADDR, FILLER);
	put_if(fields & PERF_SAMPLE_ID, 11);
	put_if(fields & PERF_SAMPLE_STREAM_ID, FILLER);
	put_if(fields & PERF_SAMPLE_CPU, 66);
	put_if(fields & PERF_SAMPLE_PERIOD, 77);
	put_variable_fields(attr, shape);
	put_if(fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT), FILLER);
	put_if(fields & PERF_SAMPLE_DATA_SRC, FILLER);
	put_if(fields & PERF_SAMPLE_TRANSACTION, FILLER);
	if (fields & PERF_SAMPLE_REGS_INTR)
		put_run(shape->interrupt_regs,
			shape->interrupt_regs ? __builtin_popcountll(attr->sample_regs_intr) : 0,
			1);
	put_if(fields & PERF_SAMPLE_PHYS_ADDR, FILLER);
	put_if(fields & PERF_SAMPLE_CGROUP, 88);
	return draft_end(&draft);
}

static void check_variable_fields(const struct perf_event_attr *attr, const struct shape *shape,
				  const struct record_sample *sample)
{
	uint64_t fields = attr->sample_type, value;
	unsigned members = !(fields & PERF_SAMPLE_READ)		   ? 0
			   : attr->read_format & PERF_FORMAT_GROUP ? shape->members
								   : 1;

	for (unsigned i = 0; i < members; i++) {
		assert_true(record_read_value(attr, sample, i, &value));
		assert_int_equal(value, 700 + i);
	}
	assert_false(record_read_value(attr, sample, members, &value));
	assert_int_equal(sample->chain_length, fields & PERF_SAMPLE_CALLCHAIN ? shape->chain : 0);
	for (size_t i = 0; i < sample->chain_length; i++)
		assert_int_equal(sample->chain[i], 800 + i);
	if (fields & PERF_SAMPLE_REGS_USER && shape->user_regs)
		assert_int_equal(sample->regs[0], 900);
	else
		assert_null(sample->regs);
	if (fields & PERF_SAMPLE_STACK_USER && shape->stack_words) {
		assert_int_equal(sample->stack[0], 0x55);
		assert_int_equal(sample->stack_bytes, shape->real_stack_bytes);
		assert_int_equal(sample->stack_asked_bytes, 8 * shape->stack_words);
	}
}

static void any_mix_of_fields_is_read_back_and_any_cut_is_refused(void **state)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);

	for (int round = 0; round < 5000; round++) {
		struct perf_event_attr attr = { .sample_type = g_rand_int(dice) & ALL_FIELDS,
						.sample_period = 5,
						.read_format = g_rand_int(dice) % 32,
						.branch_sample_type = g_rand_int(dice),
						.sample_regs_user = g_rand_int(dice) | 1,
						.sample_regs_intr = g_rand_int(dice) };
		struct shape shape = { g_rand_int(dice) % 4, g_rand_int(dice) % 9,
				       g_rand_int(dice) % 3, g_rand_int(dice) % 3,
				       g_rand_int(dice) % 5, 0,
				       g_rand_boolean(dice), g_rand_boolean(dice) };
		uint64_t fields = attr.sample_type;
		struct record record;

		shape.real_stack_bytes = g_rand_int(dice) % (8 * shape.stack_words + 1);

		size_t size = put_sample(&attr, &shape);

		assert_true(record_parse(&attr, draft.words, size, &record));
		assert_int_equal(record.id,
				 fields & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER) ? 11 : 0);
		assert_int_equal(record.sample.ip, fields & PERF_SAMPLE_IP ? 22 : 0);
		assert_int_equal(record.tid, fields & PERF_SAMPLE_TID ? 44 : 0);
		assert_int_equal(record.time_ns, fields & PERF_SAMPLE_TIME ? 55 : 0);
		assert_int_equal(record.cpu, fields & PERF_SAMPLE_CPU ? 66 : -1);
		assert_int_equal(record.sample.period, fields & PERF_SAMPLE_PERIOD ? 77 : 5);
		assert_int_equal(record.sample.cgroup_id, fields & PERF_SAMPLE_CGROUP ? 88 : 0);
		check_variable_fields(&attr, &shape, &record.sample);

		assert_false(record_parse(&attr, draft.words, size - 1, &record));
		draft.words[0] -= (uint64_t)(1 + g_rand_int(dice) % size) << 48;
		assert_false(record_parse(&attr, draft.words, size, &record));
	}
}

static void lengths_that_overflow_or_overrun_are_refused(void **state)
{
	static const struct {
		uint64_t field, words[3];
	} cases[] = {
		{ PERF_SAMPLE_CALLCHAIN, { UINT64_C(1) << 61 } },
		{ PERF_SAMPLE_BRANCH_STACK, { UINT64_MAX / 24 + 1 } },
		{ PERF_SAMPLE_RAW, { 5 } },
		{ PERF_SAMPLE_STACK_USER, { 8, 0, 9 } },
	};
	struct record record;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		draft_begin(&draft, PERF_RECORD_SAMPLE, 0);
		draft_bytes(&draft, cases[i].words, sizeof(cases[i].words));
		assert_false(
			record_parse(&(struct perf_event_attr){ .sample_type = cases[i].field },
				     draft.words, draft_end(&draft), &record));
	}
}

static bool parse_with_trailer(struct record *record)
{
	struct perf_event_attr attr = { .sample_id_all = 1, .sample_type = ALL_FIELDS };

	draft_pair(&draft, 1, 2);
	put_run(1234, 2, FILLER);
	draft_pair(&draft, 3, 0);
	draft_word(&draft, 99);
	return record_parse(&attr, draft.words, draft_end(&draft), record);
}

static void begin_mmap(uint32_t type, uint16_t misc)
{
	draft_begin(&draft, type, misc);
	draft_pair(&draft, 10, 11);
	put_run(0x1000, 2, 0x2000);
}

static void a_mapping_has_an_inode_or_a_build_id(void **state)
{
	struct record record;

	begin_mmap(PERF_RECORD_MMAP2, 0);
	draft_pair(&draft, 8, 1);
	put_run(4242, 1, FILLER);
	draft_pair(&draft, PROT_EXEC, 0);
	draft_bytes(&draft, "/bin/sh", 8);
	assert_true(parse_with_trailer(&record));
	assert_true(record.pid == 10 && record.time_ns == 1234 && record.cpu == 3 &&
		    record.id == 99);
	assert_true(record.mmap.major == 8 && record.mmap.inode == 4242);
	assert_true(record.mmap.file_offset == 0x2001);
	assert_string_equal(record.mmap.path, "/bin/sh");

	begin_mmap(PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID);
	draft_bytes(&draft, "\4\0\0\0abcd...............", 24);
	draft_pair(&draft, PROT_EXEC, 0);
	draft_bytes(&draft, "/bin/sh", 8);
	assert_true(parse_with_trailer(&record));
	assert_true(record.mmap.build_id_length == 4 && !record.mmap.inode);
	assert_memory_equal(record.mmap.build_id, "abcd", 4);

	begin_mmap(PERF_RECORD_MMAP, 0);
	draft_bytes(&draft, "/old", 5);
	assert_true(parse_with_trailer(&record));
	assert_true(record.type == PERF_RECORD_MMAP2);

	begin_mmap(PERF_RECORD_MMAP, 0);
	draft_bytes(&draft, "no final", 8);
	assert_false(parse_with_trailer(&record));
}

static void a_fork_names_the_child_and_a_loss_its_count(void **state)
{
	struct record record;

	draft_begin(&draft, PERF_RECORD_FORK, 0);
	draft_pair(&draft, 20, 10);
	draft_pair(&draft, 21, 11);
	draft_word(&draft, 1000);
	assert_true(parse_with_trailer(&record));
	assert_true(record.pid == 20 && record.tid == 21 && record.time_ns == 1234);
	assert_true(record.task.parent_pid == 10 && record.task.parent_tid == 11);

	draft_begin(&draft, PERF_RECORD_LOST, 0);
	put_run(7, 1, 500);
	assert_true(parse_with_trailer(&record));
	assert_true(record.id == 7 && record.lost == 500);
}

static struct record parse_address(struct perf_event_attr attr, uint16_t misc, uint64_t address)
{
	struct record record;

	attr.sample_type = PERF_SAMPLE_IP;
	draft_begin(&draft, PERF_RECORD_SAMPLE, misc);
	draft_word(&draft, address);
	assert_true(record_parse(&attr, draft.words, draft_end(&draft), &record));
	return record;
}

/* Intel's driver marks no sample of a :p event as exact. */
static void a_sample_is_precise_by_its_mark_or_by_its_event(void **state)
{
	const struct perf_event_attr plain = { 0 }, precise = { .precise_ip = 1 };
	const uint16_t user = PERF_RECORD_MISC_USER;

	assert_false(parse_address(plain, user, 0x1000).sample.precise);
	assert_true(parse_address(plain, user | PERF_RECORD_MISC_EXACT_IP, 0x1000).sample.precise);
	assert_true(parse_address(precise, user, 0x1000).sample.precise);
	assert_int_equal(parse_address(precise, PERF_RECORD_MISC_KERNEL, 0x7f1671bcf6c1).misc,
			 user);
	assert_int_equal(parse_address(precise, user, 0xffffffff818009a7).misc,
			 PERF_RECORD_MISC_KERNEL);
}

static void a_branch_from_the_trace_store_is_in_user_mode(void **state)
{
	struct perf_event_attr attr = { .config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
					.sample_period = 1 };
	const uint16_t kernel = PERF_RECORD_MISC_KERNEL;

	assert_int_equal(parse_address(attr, kernel, 0x401000).misc, PERF_RECORD_MISC_USER);
	assert_int_equal(parse_address(attr, kernel, 0xffffffff81000000).misc, kernel);
	attr.sample_period = 2;
	assert_int_equal(parse_address(attr, kernel, 0x401000).misc, kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_mix_of_fields_is_read_back_and_any_cut_is_refused),
		cmocka_unit_test(lengths_that_overflow_or_overrun_are_refused),
		cmocka_unit_test(a_mapping_has_an_inode_or_a_build_id),
		cmocka_unit_test(a_fork_names_the_child_and_a_loss_its_count),
		cmocka_unit_test(a_sample_is_precise_by_its_mark_or_by_its_event),
		cmocka_unit_test(a_branch_from_the_trace_store_is_in_user_mode),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
