/* Orders of events that a live run cannot be made to give, and the limits. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <malloc.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "agent/files/proc.h"
#include "agent/process/binary.h"
#include "agent/unwind/machine.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/resolved.h"

#define LIBRARY "tests/fuzz/agent/elf.seeds/library"
#define BASE 0x7f0000000000UL
#define GONE 5000000 /* above the largest pid, so that /proc knows nothing */

static char *folder;
static uint64_t in_work; /* an address in the library's function `work`, once it is at BASE */

static bool indexing_is_slow;

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	static time_t spent_s;

	if (clock != CLOCK_THREAD_CPUTIME_ID || !indexing_is_slow)
		return __real_clock_gettime(clock, time);
	*time = (struct timespec){ spent_s += 60 };
	return 0;
}

static int set_up(void **state)
{
	int fd = open(LIBRARY, O_RDONLY);
	g_autoptr(TallyElf) elf = tally_elf_open(fd, NULL);
	g_autoptr(TallySymbols) symbols = tally_symbols_new(elf, SHT_SYMTAB, MIB);
	struct tally_symbol symbol;

	for (size_t position = 0; tally_symbols_next(symbols, &position, &symbol);)
		if (strcmp(symbol.name, "work") == 0)
			in_work = BASE + symbol.start;
	folder = g_dir_make_tmp("tally-XXXXXX", NULL);
	return close(fd);
}

static int tear_down(void **state)
{
	g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);

	for (const char *name; (name = g_dir_read_name(files));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		g_unlink(path);
	}
	return g_rmdir(folder);
}

/* A copy of the library in which `work` has another name of four letters. */
static char *write_library(const char *file, const char *name, GFileSetContentsFlags how)
{
	char *path = g_build_filename(folder, file, NULL), *at;
	g_autofree char *bytes = NULL;
	size_t size;

	assert_true(g_file_get_contents(LIBRARY, &bytes, &size, NULL));
	for (at = bytes; (at = memmem(at, bytes + size - at, "work", 4)); at += 4)
		memcpy(at, name, 4); /* NOLINT(bugprone-not-null-terminated-result) */
	assert_true(g_file_set_contents_full(path, bytes, (gssize)size, how, 0644, NULL));
	return path;
}

static struct record record_of(uint32_t type, uint32_t pid)
{
	struct record record = resolved_sample(pid, 0);

	record.type = type;
	record.time_ns += NS_PER_US;
	return record;
}

static struct record mapping_of(uint32_t pid, const char *path)
{
	struct record record = record_of(PERF_RECORD_MMAP2, pid);
	struct stat file;

	assert_int_equal(stat(path, &file), 0);
	record.mmap = (struct record_mmap){ .start = BASE,
					    .length = 4096,
					    .major = major(file.st_dev),
					    .minor = minor(file.st_dev),
					    .inode = file.st_ino,
					    .path = path };
	return record;
}

static struct record exec_of(uint32_t pid, const char *comm)
{
	struct record record = record_of(PERF_RECORD_COMM, pid);

	record.misc |= PERF_RECORD_MISC_COMM_EXEC;
	record.comm = comm;
	return record;
}

static struct record fork_of(uint32_t child, uint32_t parent)
{
	struct record record = record_of(PERF_RECORD_FORK, child);

	record.task.parent_pid = record.task.parent_tid = parent;
	return record;
}

static void feed(Resolver *resolver, struct record record)
{
	resolver_prepare(resolver, &record);
	resolver_apply(resolver, &record);
}

#define assert_resolves(resolver, pid, ip, expected)                                               \
	do {                                                                                       \
		struct record sample_ = resolved_sample(pid, ip);                                  \
		g_auto(Resolved) got_ = resolve(resolver, &sample_);                               \
		assert_string_equal(got_.text, expected);                                          \
	} while (0)

static void a_reused_pid_has_its_new_parents_code(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *old = write_library("old", "olds", 0),
			*new = write_library("new", "news", 0);

	feed(resolver, exec_of(GONE, "old"));
	feed(resolver, mapping_of(GONE, old));
	feed(resolver, exec_of(GONE + 1, "new"));
	feed(resolver, mapping_of(GONE + 1, new));
	feed(resolver, record_of(PERF_RECORD_EXIT, GONE));
	assert_resolves(resolver, GONE, in_work, "olds");
	feed(resolver, fork_of(GONE, GONE + 1));
	assert_resolves(resolver, GONE, in_work, "news");
	feed(resolver, exec_of(GONE, "third"));
	assert_resolves(resolver, GONE, in_work, "+0");
	assert_resolves(resolver, GONE + 1, in_work, "news");
}

/* The chain is that of the interrupt, which came after the exact instruction. */
static void a_precise_sample_has_its_own_address_as_its_leaf(void **state)
{
	const uint64_t in_run = in_work + 0x46, user = PERF_CONTEXT_USER,
		       kernel = PERF_CONTEXT_KERNEL;
	const struct {
		uint64_t exact, chain[5];
		const char *expected;
	} cases[] = {
		{ in_work + 4, { user, in_work + 9, in_run + 5 }, "run;work" },
		{ in_run, { user, in_work, in_run + 5 }, "run" },
		{ in_work + 4, { user, in_run + 5 }, "run;work" },
		{ in_work + 4,
		  { kernel, 0xffffffff81000000, user, in_work + 9, in_run + 5 },
		  "run;work" },
	};
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *path = write_library("precise", "work", 0);

	feed(resolver, exec_of(GONE, "precise"));
	feed(resolver, mapping_of(GONE, path));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct record sample = resolved_sample(GONE, cases[i].exact);

		sample.sample.precise = true;
		sample.sample.chain = cases[i].chain;
		while (sample.sample.chain_length < G_N_ELEMENTS(cases[i].chain) &&
		       cases[i].chain[sample.sample.chain_length])
			sample.sample.chain_length++;

		g_auto(Resolved) got = resolve(resolver, &sample);

		assert_string_equal(got.text, cases[i].expected);
		assert_int_equal(got.addresses[0], cases[i].exact - BASE);
	}
}

static void a_file_seen_in_time_outlives_its_path(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *path = write_library("app", "olds", 0);
	struct record early = mapping_of(GONE, path);

	resolver_prepare(resolver, &early);
	g_free(write_library("app", "news", G_FILE_SET_CONTENTS_CONSISTENT));
	feed(resolver, mapping_of(GONE + 1, path));
	resolver_apply(resolver, &early);
	assert_resolves(resolver, GONE, in_work, "olds");
	assert_resolves(resolver, GONE + 1, in_work, "news");
}

static void a_file_overwritten_since_gives_no_name(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *path = write_library("app", "olds", 0);
	struct record seen = mapping_of(GONE, path), late = mapping_of(GONE + 1, path);

	feed(resolver, seen);
	g_usleep(30000); /* file times advance by ticks */
	g_free(write_library("app", "news", G_FILE_SET_CONTENTS_NONE));
	feed(resolver, late);
	feed(resolver, mapping_of(GONE + 2, path));
	assert_resolves(resolver, GONE, in_work, "app+0");
	assert_resolves(resolver, GONE + 1, in_work, "app+0");
	assert_resolves(resolver, GONE + 2, in_work, "news");
}

static void a_file_overwritten_once_indexed_gives_no_name(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *path = write_library("app", "olds", 0);
	struct record elsewhere = resolved_sample(GONE, BASE);

	feed(resolver, mapping_of(GONE, path));
	G_GNUC_UNUSED g_auto(Resolved) indexed = resolve(resolver, &elsewhere);

	g_usleep(30000);
	g_free(write_library("app", "news", G_FILE_SET_CONTENTS_NONE));

	struct record sample = resolved_sample(GONE, in_work);
	g_auto(Resolved) got = resolve(resolver, &sample);

	assert_true(g_str_has_prefix(got.text, "app+"));
}

static void proc_is_not_believed_past_a_later_exec(void **state)
{
	g_autoptr(Resolver) before = resolver_new(true);
	g_autoptr(Resolver) steady = resolver_new(true);
	struct record exec = exec_of(getpid(), "later");

	exec.time_ns += 1000 * NS_PER_S;
	resolver_prepare(before, &exec);
	assert_resolves(before, getpid(), (uintptr_t)write_library, "+0");
	assert_resolves(steady, getpid(), (uintptr_t)write_library, "write_library");
}

static void lost_records_void_what_cannot_be_read_again(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autofree char *path = write_library("app", "work", 0);

	feed(resolver, exec_of(GONE, "app"));
	feed(resolver, mapping_of(GONE, path));
	feed(resolver, exec_of(getpid(), "its mappings were lost"));
	resolver_distrust(resolver);
	assert_resolves(resolver, GONE, in_work, "+0");
	assert_resolves(resolver, getpid(), (uintptr_t)write_library, "write_library");
}

static void a_recording_is_named_only_by_its_build_id(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(false);
	struct record mapping = mapping_of(1, LIBRARY);
	g_autofree char *path = g_canonicalize_filename(LIBRARY, NULL);

	mapping.mmap.path = path;
	mapping.mmap.build_id_length = 6;
	mapping.mmap.build_id = (const uint8_t *)"\x01\x23\x45\x67\0";
	feed(resolver, mapping);
	assert_resolves(resolver, 1, in_work, "work");
	mapping.mmap.build_id = (const uint8_t *)"\x01\x23\x45\x68\0";
	feed(resolver, mapping);
	assert_resolves(resolver, 1, in_work, "library+0");
}

static unsigned count_descriptors(void)
{
	g_autoptr(GDir) open = g_dir_open("/proc/self/fd", 0, NULL);
	unsigned count = 0;

	while (g_dir_read_name(open))
		count++;
	return count;
}

static void churn_stays_within_the_limits(void **state)
{
	char comm[32];

	/* The sockets to the reader process stay open. */
	assert_true(proc_read(getpid(), "comm", comm, sizeof(comm)) > 0);
	unsigned descriptors = count_descriptors();
	Resolver *resolver = resolver_new(true);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	size_t halfway = 0;

	for (int i = 0; i < 400; i++) {
		g_autofree char *name = g_strdup_printf("f%03d", i);

		g_ptr_array_add(paths, write_library(name, name, 0));
	}
	for (uint32_t i = 0; i < 12000; i++) {
		const char *path = paths->pdata[i < 800 ? i % paths->len : 0];

		feed(resolver, mapping_of(GONE + i, path));
		if (i < 800)
			assert_resolves(resolver, GONE + i, in_work, strrchr(path, '/') + 1);
		if (i == 6000)
			halfway = mallinfo2().uordblks;
	}
	assert_true(mallinfo2().uordblks <= halfway + 100 * KIB);
	assert_in_range(count_descriptors() - descriptors, 1, 320);
	resolver_free(resolver);
	assert_int_equal(count_descriptors(), descriptors);
}

static Tally__Ending ending_at(Resolver *resolver, uint32_t pid, uint64_t ip)
{
	struct record sample = resolved_sample(pid, ip);
	const uint64_t chain[] = { PERF_CONTEXT_USER, ip, ip + 1 };

	sample.sample.chain = chain;
	sample.sample.chain_length = G_N_ELEMENTS(chain);
	g_auto(Resolved) got = resolve(resolver, &sample);

	return got.ending;
}

static void files_that_are_indexed_over_and_over_give_way_to_a_busy_one(void **state)
{
	const uint32_t busy = GONE, files = 400;
	g_autoptr(Resolver) resolver = resolver_new(true);

	indexing_is_slow = true;
	for (uint32_t i = 0; i < files; i++) {
		g_autofree char *name = g_strdup_printf("i%03u", i);
		g_autofree char *path = write_library(name, name, 0);

		feed(resolver, mapping_of(GONE + i, path));
		assert_resolves(resolver, GONE + i, in_work, name);
		/* A new address each time, which only the index can answer. */
		ending_at(resolver, busy, BASE + i);
	}
	/* The first that is indexed again uses up the time for that. */
	assert_resolves(resolver, GONE + 1, in_work + 1, "i001");
	indexing_is_slow = false;
	assert_int_equal(ending_at(resolver, GONE + 2, in_work + 1), TALLY_ENDING(INDEX_LIMIT));
	assert_resolves(resolver, busy, in_work + 1, "i000");
	assert_int_not_equal(ending_at(resolver, busy, BASE + files + 1),
			     TALLY_ENDING(INDEX_LIMIT));
}

/* Words that are stack addresses and code addresses at random must never lead a walk astray. */
static void any_stack_ends(void **state)
{
	g_autoptr(Resolver) resolver = resolver_new(true);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t words[600], *regs = words, *chain = words + 40, *stack = words + 88;
	unsigned endings = 0;

	for (int round = 0; round < 2000; round++) {
		struct record sample = resolved_sample(getpid(), 0);

		for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
			uint32_t pick = g_rand_int(random);

			words[i] = pick % 8 == 0 ? g_rand_int(random) * 0x100000001U
				   : pick % 2	 ? BASE + pick / 8 % 600 * 8
						 : (uintptr_t)g_hash_table_new + pick / 8 % 200000;
		}
		chain[0] = PERF_CONTEXT_USER;
		regs[machine_sampled_number(REGISTER_SP)] = BASE;
		sample.sample = (struct record_sample){ .chain = chain,
							.chain_length = round % 48,
							.regs_abi = PERF_SAMPLE_REGS_ABI_64,
							.regs_mask = resolver_regs_mask(),
							.regs = regs,
							.stack = (const uint8_t *)stack,
							.stack_bytes = round % 4096,
							.stack_asked_bytes = 4096 };
		g_auto(Resolved) got = resolve(resolver, &sample);

		for (size_t i = 0; i < got.depth; i++)
			assert_true(got.addresses[i] < UINT32_MAX);
		endings |= 1U << got.ending;
	}
	assert_true(endings >> TALLY_ENDING(COPY_END) & endings >> TALLY_ENDING(NO_FILE) & 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reused_pid_has_its_new_parents_code),
		cmocka_unit_test(a_precise_sample_has_its_own_address_as_its_leaf),
		cmocka_unit_test(a_file_seen_in_time_outlives_its_path),
		cmocka_unit_test(a_file_overwritten_since_gives_no_name),
		cmocka_unit_test(a_file_overwritten_once_indexed_gives_no_name),
		cmocka_unit_test(proc_is_not_believed_past_a_later_exec),
		cmocka_unit_test(lost_records_void_what_cannot_be_read_again),
		cmocka_unit_test(a_recording_is_named_only_by_its_build_id),
		cmocka_unit_test(churn_stays_within_the_limits),
		cmocka_unit_test(files_that_are_indexed_over_and_over_give_way_to_a_busy_one),
		cmocka_unit_test(any_stack_ends),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
