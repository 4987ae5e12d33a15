#include "agent/uplink/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/sample_batch.h"
#include "tests/support/unit.h"

#define STACKS 900 /* about 10 KiB a batch */
#define MOST 1000
#define FIXTURE "tests/fixtures/spool-v1"

enum fault { FAULT_ONCE, FAULT_FROM_THEN_ON, FAULT_DEATH };

/* Every call that changes the spool's folder is a step, and `at` is the one that goes wrong. */
static struct {
	enum fault fault;
	unsigned at, steps;
} disk;

static bool fails(void)
{
	disk.steps++;
	if (!disk.at || disk.steps < disk.at || (disk.fault == FAULT_ONCE && disk.steps > disk.at))
		return false;
	if (disk.fault == FAULT_DEATH)
		_exit(0);
	errno = ENOSPC;
	return true;
}

ssize_t __real_write(int fd, const void *data, size_t size);
ssize_t __wrap_write(int fd, const void *data, size_t size);
int __wrap_fsync(int fd);
int __real_renameat(int from_fd, const char *from, int to_fd, const char *to);
int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to);
int __real_unlinkat(int fd, const char *name, int flags);
int __wrap_unlinkat(int fd, const char *name, int flags);

/* Short, so that a fault also falls in the middle of a file. */
ssize_t __wrap_write(int fd, const void *data, size_t size)
{
	return fails() ? -1 : __real_write(fd, data, MIN(size, 8 * KIB));
}

int __wrap_fsync(int fd)
{
	return fails() ? -1 : 0;
}

int __wrap_renameat(int from_fd, const char *from, int to_fd, const char *to)
{
	return fails() ? -1 : __real_renameat(from_fd, from, to_fd, to);
}

/* A full disk still lets files go. */
int __wrap_unlinkat(int fd, const char *name, int flags)
{
	return disk.fault != FAULT_FROM_THEN_ON && fails() ? -1 : __real_unlinkat(fd, name, flags);
}

static char *folder;

static void empty_folder(void)
{
	g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);

	for (const char *name; (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		g_unlink(path);
	}
}

static int make_folder(void **state)
{
	disk.at = 0;
	folder = g_dir_make_tmp("tally-spool-XXXXXX", NULL);
	return 0;
}

static int remove_folder(void **state)
{
	empty_folder();
	g_rmdir(folder);
	g_free(folder);
	return 0;
}

static uint64_t folder_bytes(void)
{
	g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
	uint64_t bytes = 0;

	for (const char *name; (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(folder, name, NULL);
		GStatBuf status;

		assert_int_equal(g_stat(path, &status), 0);
		bytes += status.st_size;
	}
	return bytes;
}

/* What a collector would have got, by sequence number. */
struct delivery {
	unsigned whole[MOST], stubs[MOST];
	unsigned batches;
	uint64_t last;
	bool out_of_order;
};

static void receive(struct delivery *delivery, const Parcel *parcel)
{
	g_autoptr(GBytes) body = g_bytes_new_static(parcel->body->data, parcel->body->len);
	g_autoptr(TallyUpload) upload = tally_upload_open(body, TALLY_MAX_UNPACKED_BYTES);

	for (size_t i = 0; i < parcel->batches; i++) {
		g_autoptr(GBytes) packed = tally_upload_next(upload, NULL);
		assert_non_null(packed);

		g_autoptr(TallyBatch) batch = tally_batch_decode(packed, NULL);
		assert_non_null(batch);

		const Tally__Batch *message = batch->message;
		const Tally__Reading *reading = message->readings[0];
		assert_int_equal(reading->count, reading->kept_weight + reading->dropped_weight);
		assert_int_equal(message->stub, reading->kept == 0);
		(message->stub ? delivery->stubs : delivery->whole)[message->sequence]++;
		delivery->out_of_order |= message->sequence < delivery->last;
		delivery->last = message->sequence;
		delivery->batches++;
	}
	assert_null(tally_upload_next(upload, NULL));
}

static bool deliver(Spool *spool, size_t max_bytes, struct delivery *delivery)
{
	g_autoptr(Parcel) parcel = spool_parcel(spool, max_bytes);

	if (!parcel)
		return false;
	receive(delivery, parcel);
	for (unsigned i = 0; i < parcel->parts->len; i++)
		spool_remove(spool, g_array_index(parcel->parts, struct parcel_part, i).id);
	return true;
}

static void deliver_all(Spool *spool, struct delivery *delivery)
{
	while (deliver(spool, MIB, delivery))
		continue;

	struct spool_status status = spool_status(spool);
	assert_int_equal(status.bytes + status.held_bytes + status.batches + status.stubs, 0);
}

static void add(Spool *spool, unsigned first, unsigned last)
{
	static GBytes *frames[MOST];

	for (unsigned sequence = first; sequence <= last; sequence++) {
		frames[sequence] = frames[sequence] ?: sample_batch_frame(sequence, STACKS);
		spool_add(spool, frames[sequence]);
	}
}

static void batches_outlive_the_process_in_order(void **state)
{
	struct delivery delivery = { 0 };

	for (unsigned first = 1; first <= 21; first += 20) {
		g_autoptr(Spool) spool = spool_open(folder, MIB, NULL);

		add(spool, first, first + 19);
	}

	g_autoptr(Spool) spool = spool_open(folder, MIB, NULL);
	assert_int_equal(spool_status(spool).batches, 40);
	deliver_all(spool, &delivery);
	for (unsigned i = 1; i <= 40; i++)
		assert_int_equal(delivery.whole[i], 1);
	assert_false(delivery.out_of_order);
	assert_int_equal(folder_bytes(), 0);
}

static void overflow_keeps_every_ledger_and_the_newest_stacks(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);
	struct delivery delivery = { 0 };

	for (unsigned i = 1; i <= 150; i++) {
		add(spool, i, i);
		assert_true(folder_bytes() <= SPOOL_MIN_BYTES);
	}

	struct spool_status status = spool_status(spool);
	deliver_all(spool, &delivery);
	assert_in_range(status.stubbed, 140, 149);
	for (unsigned i = 1; i <= 150; i++) {
		assert_int_equal(delivery.stubs[i], i <= status.stubbed);
		assert_int_equal(delivery.whole[i], i > status.stubbed);
	}
	assert_int_equal(status.dropped, 0);
	assert_false(delivery.out_of_order);
}

static void a_batch_that_can_never_fit_costs_no_other_its_stacks(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);
	g_autoptr(GBytes) huge = sample_batch_frame(3, 20 * STACKS);
	struct delivery delivery = { 0 };

	assert_true(g_bytes_get_size(huge) > SPOOL_MIN_BYTES);
	add(spool, 1, 2);
	spool_add(spool, huge);
	deliver_all(spool, &delivery);
	assert_true(delivery.whole[1] && delivery.whole[2] && delivery.stubs[3]);
}

static void the_oldest_stubs_go_last_and_are_counted(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);
	struct delivery delivery = { 0 };

	for (unsigned i = 1; i < MOST; i++) {
		g_autoptr(GBytes) frame = sample_batch_frame(i, 3);

		spool_add(spool, frame);
	}

	uint64_t dropped = spool_status(spool).dropped;
	deliver_all(spool, &delivery);
	assert_true(dropped > 0);
	for (unsigned i = 1; i < MOST; i++)
		assert_int_equal(delivery.whole[i] + delivery.stubs[i], i > dropped);
}

static void a_full_disk_costs_bounded_memory_and_no_ledger(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, 100 * MIB, NULL);
	struct delivery delivery = { 0 };

	disk.fault = FAULT_FROM_THEN_ON;
	disk.at = disk.steps + 1;
	add(spool, 1, 450);
	assert_in_range(spool_status(spool).held_bytes, SPOOL_MAX_HELD_BYTES / 2,
			SPOOL_MAX_HELD_BYTES);
	assert_true(spool_status(spool).stubbed > 0);

	disk.at = 0;
	add(spool, 451, 451);
	assert_int_equal(spool_status(spool).held_bytes, 0);

	g_autoptr(Spool) next_run = spool_open(folder, 100 * MIB, NULL);
	deliver_all(next_run, &delivery);
	for (unsigned i = 1; i <= 451; i++)
		assert_int_equal(delivery.whole[i] + delivery.stubs[i], 1);
}

static void a_receipt_for_a_batch_stripped_meanwhile_takes_no_other(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);
	struct delivery delivery = { 0 };

	add(spool, 1, 10);

	g_autoptr(Parcel) parcel = spool_parcel(spool, MIB);
	add(spool, 11, 20);
	for (unsigned i = 0; i < parcel->parts->len; i++)
		spool_remove(spool, g_array_index(parcel->parts, struct parcel_part, i).id);
	deliver_all(spool, &delivery);
	for (unsigned i = 11; i <= 20; i++)
		assert_int_equal(delivery.whole[i] + delivery.stubs[i], 1);
}

static void a_refused_batch_leaves_its_stub_and_a_refused_stub_nothing(void **state)
{
	g_autoptr(Spool) spool = spool_open(folder, MIB, NULL);

	add(spool, 1, 1);
	spool_refuse(spool, (struct segment_id){ 1, false });
	assert_int_equal(spool_status(spool).stubs, 1);
	spool_refuse(spool, (struct segment_id){ 1, true });
	assert_int_equal(spool_status(spool).batches + folder_bytes(), 0);
}

#define STORY_BATCHES 12

/* Adds, overflows, delivers and syncs. `progress` gets a byte for each batch that was added. */
static void live_story(Spool *spool, struct delivery *delivery, int progress)
{
	for (unsigned i = 1; i <= STORY_BATCHES; i++) {
		add(spool, i, i);
		if (progress >= 0)
			assert_int_equal(__real_write(progress, "+", 1), 1);
		if (i == 2 || i == 9)
			spool_sync(spool);
		if (i == 3 && delivery)
			deliver(spool, 24 * KIB, delivery);
	}
}

static void check_next_run(struct delivery *delivery, unsigned added)
{
	g_autoptr(Spool) spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);

	deliver_all(spool, delivery);
	assert_int_equal(spool_status(spool).damaged + spool_status(spool).dropped, 0);
	for (unsigned i = 1; i <= added; i++)
		assert_true(delivery->whole[i] + delivery->stubs[i] > 0);
	assert_int_equal(folder_bytes(), 0);
}

static void any_write_may_fail(void **state)
{
	for (enum fault fault = FAULT_ONCE; fault <= FAULT_FROM_THEN_ON; fault++) {
		unsigned at = 1;

		for (bool reached = true; reached; at++) {
			Spool *spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);
			struct delivery delivery = { 0 };

			disk = (typeof(disk)){ fault, at };
			live_story(spool, &delivery, -1);
			reached = disk.steps >= at;
			disk.at = 0;
			spool_close(spool);
			check_next_run(&delivery, STORY_BATCHES);
		}
		assert_true(at > 50);
	}
}

static void the_process_may_die_at_any_write(void **state)
{
	unsigned at = 1;

	for (ssize_t added = 0; added < STORY_BATCHES; at++) {
		struct delivery delivery = { 0 };
		char marks[STORY_BATCHES];
		int progress[2], status = -1;

		assert_int_equal(pipe(progress), 0);
		if (fork() == 0) {
			Spool *spool = spool_open(folder, SPOOL_MIN_BYTES, NULL);

			disk = (typeof(disk)){ FAULT_DEATH, at };
			live_story(spool, NULL, progress[1]);
			_exit(0);
		}
		close(progress[1]);
		wait(&status);
		assert_int_equal(status, 0);
		added = read(progress[0], marks, sizeof(marks));
		close(progress[0]);
		check_next_run(&delivery, added);
	}
	assert_true(at > 50);
}

/* Whatever one stretch of damage hits, the frames that it spares come out, and nothing else. */
static void damage_costs_only_the_frames_it_touches(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(5);
	g_autoptr(GByteArray) whole = g_byte_array_new();
	size_t ends[7] = { 0 };

	for (unsigned i = 1; i < G_N_ELEMENTS(ends); i++) {
		g_autoptr(GBytes) frame = sample_batch_frame(i, 5);

		g_byte_array_append(whole, g_bytes_get_data(frame, NULL), g_bytes_get_size(frame));
		ends[i] = whole->len;
	}
	for (int round = 0; round < 1000; round++) {
		size_t from = g_rand_int_range(random, 0, (int)whole->len);
		size_t length = g_rand_int_range(random, 1, 40),
		       to = MIN(whole->len, from + length);
		uint8_t *copy = g_memdup2(whole->data, whole->len);
		bool cut = round % 4 == 0;

		for (size_t i = from; i < to; i++)
			copy[i] ^= g_rand_int_range(random, 1, 256);

		g_autoptr(GBytes) content = g_bytes_new_take(copy, cut ? from : whole->len);
		g_autoptr(GByteArray) body = g_byte_array_new();
		struct delivery delivery = { 0 };
		receive(&delivery, &(Parcel){ body, NULL, segment_sift(content, body).batches });
		for (unsigned i = 1; i < G_N_ELEMENTS(ends); i++)
			if (ends[i] <= from || (!cut && ends[i - 1] >= to))
				assert_int_equal(delivery.whole[i], 1);
		assert_true(delivery.batches < G_N_ELEMENTS(ends));
	}
}

static void put_file(const char *name, const char *content, size_t size)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);

	assert_true(g_file_set_contents_full(path, content, (gssize)size, 0, 0600, NULL));
}

static void damaged_files_are_counted_and_later_versions_left_alone(void **state)
{
	g_autoptr(GBytes) frame = sample_batch_frame(1, STACKS);
	g_autofree char *flipped =
		g_memdup2(g_bytes_get_data(frame, NULL), g_bytes_get_size(frame));
	struct delivery delivery = { 0 };

	flipped[g_bytes_get_size(frame) - 1] ^= 1;
	put_file("0000000000000001.v1.tally", flipped, g_bytes_get_size(frame));
	put_file("0000000000000002.v1.tally", "", 0);
	put_file("0000000000000003.v2.tally", "later", 5);

	g_autoptr(Spool) spool = spool_open(folder, MIB, NULL);
	add(spool, 7, 7);
	deliver_all(spool, &delivery);
	assert_int_equal(delivery.batches, 1);
	assert_int_equal(delivery.whole[7], 1);
	assert_int_equal(spool_status(spool).damaged, 2);
	assert_int_equal(folder_bytes(), 5);
}

static void a_spool_of_version_1_opens_whole(void **state)
{
	g_autoptr(GDir) listing = g_dir_open(FIXTURE, 0, NULL);
	struct delivery delivery = { 0 };

	assert_non_null(listing);
	for (const char *name; (name = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(FIXTURE, name, NULL), *content = NULL;
		size_t size = 0;

		assert_true(g_file_get_contents(path, &content, &size, NULL));
		put_file(name, content, size);
	}

	g_autoptr(Spool) spool = spool_open(folder, MIB, NULL);
	assert_int_equal(spool_status(spool).batches, 5);
	deliver_all(spool, &delivery);
	for (unsigned i = 1; i <= 5; i++)
		assert_int_equal((i <= 3 ? delivery.stubs : delivery.whole)[i], 1);
	assert_int_equal(spool_status(spool).damaged + folder_bytes(), 0);
}

#define in_folder(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_folder(batches_outlive_the_process_in_order),
		in_folder(overflow_keeps_every_ledger_and_the_newest_stacks),
		in_folder(a_batch_that_can_never_fit_costs_no_other_its_stacks),
		in_folder(the_oldest_stubs_go_last_and_are_counted),
		in_folder(a_full_disk_costs_bounded_memory_and_no_ledger),
		in_folder(a_receipt_for_a_batch_stripped_meanwhile_takes_no_other),
		in_folder(a_refused_batch_leaves_its_stub_and_a_refused_stub_nothing),
		in_folder(any_write_may_fail),
		in_folder(the_process_may_die_at_any_write),
		in_folder(damage_costs_only_the_frames_it_touches),
		in_folder(damaged_files_are_counted_and_later_versions_left_alone),
		in_folder(a_spool_of_version_1_opens_whole),
	};

	g_log_set_default_handler(ignore_log, NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
