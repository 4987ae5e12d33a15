/* Scaling, on descriptors that are sockets and say what the test tells them to. */
#include "agent/perf/group.h"

#include <sys/socket.h>
#include <unistd.h>

#include "tally/base/units.h"
#include "tests/support/unit.h"

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define HOUR_NS (3600 * (uint64_t)NS_PER_S)

#define SAY(descriptor, ...)                                                                       \
	say(descriptor, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

int __wrap_descriptor_open(const struct perf_event_attr *attr, struct place place, int leader_fd);

static int kernel_ends[4];
static unsigned n_opened;

int __wrap_descriptor_open(const struct perf_event_attr *attr, struct place place, int leader_fd)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends), 0);
	kernel_ends[n_opened++] = ends[1];
	return ends[0];
}

static void say(unsigned descriptor, const uint64_t *words, size_t size)
{
	assert_int_equal(write(kernel_ends[descriptor], words, size), size);
}

static Group *open_group(unsigned n_members, struct place place, bool pinned)
{
	struct perf_event_attr attrs[] = {
		{ .read_format = TIMES | (n_members > 1 ? PERF_FORMAT_GROUP : 0),
		  .pinned = pinned },
		{ .read_format = TIMES },
	};
	unsigned failed;

	n_opened = 0;
	return group_open(attrs, n_members, place, &failed);
}

static struct interval read_one(Group *group)
{
	struct interval interval;

	group_read(group, &interval);
	return interval;
}

static void each_interval_is_scaled_on_its_own_and_past_64_bits(void **state)
{
	g_autoptr(Group) group = open_group(1, (struct place){ -1, 0 }, false);

	SAY(0, 100, 10, 10);
	assert_int_equal(read_one(group).estimate, 100);
	SAY(0, 100 + 3 * HOUR_NS, 10 + 4 * HOUR_NS, 10 + HOUR_NS);
	assert_int_equal(read_one(group).estimate, 12 * HOUR_NS);
	SAY(0, 100 + 3 * HOUR_NS, 60 + 4 * HOUR_NS, 10 + HOUR_NS);

	struct interval starved = read_one(group);

	assert_true(starved.estimate == 0 && starved.unscheduled_ns == 50);
}

static void time_on_other_cpus_is_not_taken_for_multiplexing(void **state)
{
	g_autoptr(Group) group = open_group(1, (struct place){ 1, 0 }, false);

	SAY(0, 500, 9 * HOUR_NS, HOUR_NS);
	SAY(1, 0, 9 * HOUR_NS, HOUR_NS + NS_PER_S);
	assert_int_equal(read_one(group).estimate, 500);
	SAY(0, 600, 18 * HOUR_NS, 2 * HOUR_NS);
	SAY(1, 0, 18 * HOUR_NS, 3 * HOUR_NS + NS_PER_S);
	assert_int_equal(read_one(group).estimate, 200);
}

static void a_pinned_group_that_reads_nothing_was_not_scheduled(void **state)
{
	g_autoptr(Group) group = open_group(1, (struct place){ -1, 0 }, true);

	say(0, &(uint64_t){ 0 }, 0);
	say(0, &(uint64_t){ 0 }, 0);
	SAY(1, 0, HOUR_NS, HOUR_NS);

	struct interval lost = read_one(group);

	assert_true(lost.enabled_ns == HOUR_NS && lost.unscheduled_ns == HOUR_NS &&
		    !lost.running_ns);
}

static void members_of_a_group_that_was_broken_up_are_still_read(void **state)
{
	g_autoptr(Group) group = open_group(2, (struct place){ -1, 0 }, false);
	struct interval intervals[2];

	SAY(0, 2, 10, 10, 100, 200);
	group_read(group, intervals);
	assert_true(intervals[0].count == 100 && intervals[1].count == 200);
	SAY(0, 1, 20, 20, 150);
	SAY(1, 270, 20, 20);
	group_read(group, intervals);
	assert_true(intervals[0].count == 50 && intervals[1].count == 70);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_interval_is_scaled_on_its_own_and_past_64_bits),
		cmocka_unit_test(time_on_other_cpus_is_not_taken_for_multiplexing),
		cmocka_unit_test(a_pinned_group_that_reads_nothing_was_not_scheduled),
		cmocka_unit_test(members_of_a_group_that_was_broken_up_are_still_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
