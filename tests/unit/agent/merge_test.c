/* Rings in ordinary memory, through the real merge and queue. */
#include "agent/capture/merge.h"

#include "tests/support/unit.h"
#include "tests/unit/agent/kernel_records.h"

#define N_CPUS 7
#define RING_BYTES 4096
#define STACK_BYTES 256

bool __wrap_ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes);
bool __wrap_ring_attach(const struct ring *ring, int event_fd);

/* Each starts close to where its 64-bit positions wrap. */
bool __wrap_ring_open(struct ring *ring, int cpu, size_t bytes, size_t wake_bytes)
{
	fake_ring_open(ring, bytes, UINT64_C(0) - 8 * (1000 + cpu));
	return true;
}

bool __wrap_ring_attach(const struct ring *ring, int event_fd)
{
	return true;
}

struct rig {
	struct perf_row event;
	Rings *rings;
	Queue *queue;
	Merge *merge;
	uint64_t written, read, shed[N_CPUS];
};

static int set_up(void **state)
{
	struct rig *rig = *state = g_new0(struct rig, 1);

	rig->event.attr.sample_type =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER;
	rig->rings = rings_new(N_CPUS, false, NULL);
	for (int cpu = 0; cpu < N_CPUS; cpu++)
		assert_true(rings_attach(rig->rings, 0, cpu, RING_BYTES, -1, NULL));
	rig->queue = queue_new(2 * RING_BYTES);
	rig->merge = merge_new(rig->rings, &rig->event, 1, rig->queue);
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	merge_free(rig->merge);
	queue_free(rig->queue);
	rings_free(rig->rings);
	g_free(rig);
	return 0;
}

/* Samples are numbered by their time, which also decides the size and content of their stack. */
static bool write_sample(struct rig *rig, int cpu)
{
	static struct draft draft;
	uint64_t time_ns = rig->written + 1;
	size_t asked = 8 + time_ns * 8 % STACK_BYTES;
	uint8_t stack[STACK_BYTES];

	memset(stack, (uint8_t)time_ns, sizeof(stack));
	draft_begin(&draft, PERF_RECORD_SAMPLE, 0);
	draft_word(&draft, cpu);
	draft_pair(&draft, 1, 1);
	draft_word(&draft, time_ns);
	draft_word(&draft, asked);
	draft_bytes(&draft, stack, asked);
	draft_word(&draft, asked - time_ns % 8);
	if (!fake_ring_write(&rings_at(rig->rings, cpu)->ring, draft.words, draft_end(&draft)))
		return false;
	rig->written++;
	return true;
}

static bool move_and_check(struct rig *rig, uint64_t limit_ns, double share)
{
	queue_begin(rig->queue);

	bool done = merge_until(rig->merge, limit_ns, share);

	queue_end(rig->queue);
	if (rig->read >= MIN(limit_ns, rig->written))
		return done;
	assert_int_equal(queue_take(rig->queue), !done);
	for (const struct item *item; (item = queue_next(rig->queue));) {
		const struct record *record = &item->record;

		assert_int_equal(record->time_ns, ++rig->read);
		assert_int_equal(record->cpu, record->sample.ip);
		rig->shed[record->cpu] += item->kind == ITEM_SHED;
		if (item->kind != ITEM_SHED)
			assert_int_equal(record->sample.stack_bytes,
					 record->sample.stack_asked_bytes - rig->read % 8);
		for (size_t i = 0; i < record->sample.stack_bytes; i++)
			assert_int_equal(record->sample.stack[i], (uint8_t)rig->read);
	}
	return done;
}

static void records_that_wrap_come_out_whole_once_and_in_order(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GRand) dice = g_rand_new_with_seed(3);
	unsigned full_queues = 0;

	for (int round = 0; round < 500; round++) {
		for (int i = g_rand_int_range(dice, 0, 60); i; i--)
			write_sample(rig, g_rand_int_range(dice, 0, N_CPUS));

		uint64_t limit_ns = rig->read + g_rand_int_range(dice, 0, 80);

		if (move_and_check(rig, limit_ns, 1))
			assert_int_equal(rig->read, MIN(limit_ns, rig->written));
		else
			full_queues++;
	}
	while (!move_and_check(rig, UINT64_MAX, 1))
		;
	assert_int_equal(rig->read, rig->written);
	assert_true(full_queues > 10 && rig->written > 5000);
}

static void shedding_is_even_across_cpus(void **state)
{
	struct rig *rig = *state;

	for (int round = 0; round < 100; round++) {
		for (int cpu = 0; cpu < 4; cpu++)
			assert_true(write_sample(rig, cpu));
		assert_true(move_and_check(rig, UINT64_MAX, 0.25));
	}
	for (int cpu = 0; cpu < 4; cpu++)
		assert_int_equal(rig->shed[cpu], 75);
}

/* The kernel reports the period that the clock was opened with, whatever it has become. */
static void samples_weigh_the_period_that_they_were_taken_at(void **state)
{
	static const uint64_t reported[] = { 1000, 1000, 3000, 2080 };
	static const uint64_t weights[] = { 1000, 1040, 3120, 2080 };
	static struct draft draft;
	struct rig *rig = *state;

	rig->event.attr.sample_type =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
	rig->event.nominal_ns = rig->event.attr.sample_period = 1000;
	merge_set_period(rig->merge, 0, 1000, 0);
	merge_set_period(rig->merge, 0, 1040, 1);
	for (size_t i = 0; i < G_N_ELEMENTS(reported); i++) {
		draft_begin(&draft, PERF_RECORD_SAMPLE, 0);
		draft_word(&draft, 0);
		draft_pair(&draft, 1, 1);
		draft_word(&draft, i);
		draft_word(&draft, reported[i]);
		assert_true(fake_ring_write(&rings_at(rig->rings, 0)->ring, draft.words,
					    draft_end(&draft)));
	}
	queue_begin(rig->queue);
	assert_true(merge_until(rig->merge, UINT64_MAX, 1));
	queue_end(rig->queue);
	queue_take(rig->queue);
	for (size_t i = 0; i < G_N_ELEMENTS(weights); i++)
		assert_int_equal(queue_next(rig->queue)->record.sample.period, weights[i]);
}

static void a_header_of_no_size_does_not_stall_its_ring(void **state)
{
	struct rig *rig = *state;
	uint64_t nothing = 0;

	assert_true(fake_ring_write(&rings_at(rig->rings, 0)->ring, &nothing, sizeof(nothing)));
	assert_true(move_and_check(rig, UINT64_MAX, 1));
	assert_true(write_sample(rig, 0));
	assert_true(move_and_check(rig, UINT64_MAX, 1));
	assert_int_equal(rig->read, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(records_that_wrap_come_out_whole_once_and_in_order,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(shedding_is_even_across_cpus, set_up, tear_down),
		cmocka_unit_test_setup_teardown(samples_weigh_the_period_that_they_were_taken_at,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_header_of_no_size_does_not_stall_its_ring, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
