/* Jobs that hang, are slow or only want a CPU. tests/e2e/agent/test_hung_files.py has real FUSE. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/files/cgroupfs.h"
#include "agent/files/folder.h"
#include "agent/files/job.h"
#include "agent/files/proc.h"
#include "tests/support/unit.h"
#include "tests/unit/agent/own_file.h"

/* Mapped before the reader process starts, so both see it. */
static struct {
	atomic_bool hanging;
	atomic_uint started;
} * shared;

struct request {
	uint64_t resource;
	int64_t sleep_ms, spin_ms;
	bool hangs;
};

static bool test_job(const void *bytes, struct reader_reply *reply)
{
	const struct request *request = bytes;
	int64_t spin_end_ns = tally_monotonic_ns() + request->spin_ms * NS_PER_MS;

	if (!job_wait_for(request->resource))
		return false;
	shared->started++;
	while (request->hangs && shared->hanging)
		g_usleep(100000);
	g_usleep(request->sleep_ms * 1000);
	while (tally_monotonic_ns() < spin_end_ns)
		;
	return true;
}

static enum read_result run(struct request request)
{
	return reader_run(&(struct reader_call){ test_job, &request, sizeof(request), "a test" },
			  &(struct reader_reply){ 0 });
}

static int set_up(void **state)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	return shared == MAP_FAILED;
}

static void end_the_hang(void)
{
	shared->hanging = false;
	for (int i = 0; i < 3000 && reader_totals().stuck; i++)
		g_usleep(10000);
	assert_int_equal(reader_totals().stuck, 0);
}

static void one_hung_resource_takes_one_reader_until_it_answers(void **state)
{
	uint64_t abandoned = reader_totals().abandoned;

	shared->hanging = true;
	shared->started = 0;
	for (int i = 0; i < 100; i++)
		assert_int_equal(run((struct request){ 1, .hangs = true }), READ_ABANDONED);
	assert_int_equal(shared->started, 1);
	assert_int_equal(reader_totals().stuck, 1);
	assert_int_equal(reader_totals().abandoned - abandoned, 100);
	assert_int_equal(run((struct request){ 2 }), READ_OK);
	end_the_hang();
	assert_int_equal(run((struct request){ 1, .hangs = true }), READ_OK);
}

static void stuck_readers_are_bounded(void **state)
{
	shared->hanging = true;
	for (uint64_t resource = 100; resource < 300; resource++)
		assert_int_equal(run((struct request){ resource, .hangs = true }), READ_ABANDONED);
	assert_int_equal(reader_totals().stuck, 64);
	end_the_hang();
	assert_int_equal(run((struct request){ 3 }), READ_OK);
}

static void a_reader_that_is_running_is_waited_for(void **state)
{
	assert_int_equal(run((struct request){ 4, .spin_ms = 700 }), READ_OK);
}

static void a_resource_that_is_always_slow_is_refused_for_a_while(void **state)
{
	int answered = 0;

	while (answered < 100 && run((struct request){ 5, .sleep_ms = 100 }) == READ_OK)
		answered++;
	assert_in_range(answered, 2, 30);
	assert_int_equal(run((struct request){ 6 }), READ_OK);
}

static void a_file_reads_the_same_from_the_disk_as_from_the_cache(void **state)
{
	enum { SIZE = 300001 };
	char path[] = "build/reader-test-XXXXXX";
	int fd = g_mkstemp(path);
	g_autofree uint8_t *written = g_malloc(SIZE), *got = g_malloc(SIZE);

	for (size_t i = 0; i < SIZE; i++)
		written[i] = i % 251;
	assert_int_equal(write(fd, written, SIZE), SIZE);
	g_autoptr(File) file = file_of_descriptor(fd);

	assert_int_equal(g_unlink(path) | fsync(fd) | posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED),
			 0);
	for (int round = 0; round < 2; round++) {
		memset(got, 0, SIZE);
		assert_int_equal(file_read(file, 7, got, SIZE), SIZE - 7);
		assert_memory_equal(got, written + 7, SIZE - 7);
	}
	assert_int_equal(file_read(file, UINT64_MAX - 1, got, 8), 0);
	assert_int_equal(file_failures(file), 0);
	close(fd);
}

static void count_child(void *count, const char *name, uint64_t inode, bool is_leaf)
{
	*(long *)count += strtol(name, NULL, 10);
}

static void a_folder_too_long_for_one_reply_is_listed_whole(void **state)
{
	enum { CHILDREN = 600 };
	g_autofree char *folder = g_dir_make_tmp("tally-XXXXXX", NULL);
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	long sum = 0;

	for (int i = 1; i <= CHILDREN; i++) {
		g_ptr_array_add(paths, g_strdup_printf("%s/%0250d", folder, i));
		assert_int_equal(g_mkdir(paths->pdata[i - 1], 0700), 0);
	}
	assert_true(folder_list(folder, FOLDER_OF_CGROUPS, count_child, &sum));
	assert_int_equal(sum, CHILDREN * (CHILDREN + 1) / 2);
	for (guint i = 0; i < paths->len; i++)
		g_rmdir(paths->pdata[i]);
	g_rmdir(folder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_hung_resource_takes_one_reader_until_it_answers),
		cmocka_unit_test(stuck_readers_are_bounded),
		cmocka_unit_test(a_reader_that_is_running_is_waited_for),
		cmocka_unit_test(a_resource_that_is_always_slow_is_refused_for_a_while),
		cmocka_unit_test(a_file_reads_the_same_from_the_disk_as_from_the_cache),
		cmocka_unit_test(a_folder_too_long_for_one_reply_is_listed_whole),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
