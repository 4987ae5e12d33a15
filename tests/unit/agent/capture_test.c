/* Live captures of a child that faults a known number of pages, under conditions made here. */
#include "agent/capture/capture.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/machine.h"
#include "tests/support/unit.h"

#define PAGES 2000

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f);
void *__real_g_malloc(size_t size);
void *__wrap_g_malloc(size_t size);
void *__real_g_malloc0(size_t size);
void *__wrap_g_malloc0(size_t size);

static bool as_linux_5_4;
static atomic_uint allocations;

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const struct perf_event_attr *attr = GSIZE_TO_POINTER(a);

	if (number == SYS_perf_event_open && as_linux_5_4 &&
	    (attr->read_format >= PERF_FORMAT_LOST || attr->sample_type >= PERF_SAMPLE_AUX ||
	     attr->cgroup || attr->build_id ||
	     (attr->inherit && attr->sample_type & PERF_SAMPLE_READ))) {
		errno = EINVAL;
		return -1;
	}
	return __real_syscall(number, a, b, c, d, e, f);
}

void *__wrap_g_malloc(size_t size)
{
	allocations++;
	return __real_g_malloc(size);
}

void *__wrap_g_malloc0(size_t size)
{
	allocations++;
	return __real_g_malloc0(size);
}

struct run {
	Tally__Reading sum; /* of the first event */
	uint64_t windows;
	bool ended;
	GMutex gate; /* the sink waits for it */
	pid_t child;
	int go;
};

static void add_window(void *context, Tally__Batch *batch)
{
	struct run *run = context;
	const Tally__Reading *reading = batch->readings[0];

	g_mutex_lock(&run->gate);
	g_assert(!run->ended && batch->window == ++run->windows);
	run->ended = batch->last;
	run->sum.count += reading->count;
	run->sum.kept += reading->kept;
	run->sum.lost += reading->lost;
	run->sum.dropped += reading->dropped;
	run->sum.shed += reading->shed;
	g_mutex_unlock(&run->gate);
}

static G_NORETURN void fault_when_told(int go, unsigned rounds)
{
	size_t page = getpagesize();
	volatile char *fresh =
		mmap(NULL, PAGES * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char byte;

	madvise((void *)fresh, PAGES * page, MADV_NOHUGEPAGE);
	for (bool told = read(go, &byte, 1) == 1; told && rounds; rounds--) {
		for (size_t i = 0; i < PAGES; i++)
			fresh[i * page] = 1;
		madvise((void *)fresh, PAGES * page, MADV_DONTNEED);
	}
	_exit(0);
}

static Capture *start(struct run *run, const char *events, struct capture_spec spec,
		      unsigned rounds)
{
	g_autoptr(GError) error = NULL;
	int ends[2];

	machine_need_perf_events(0);
	assert_int_equal(pipe(ends), 0);
	*run = (struct run){ .child = fork(), .go = ends[1] };
	if (!run->child) {
		close(ends[1]);
		fault_when_told(ends[0], rounds);
	}
	close(ends[0]);
	spec.sampled = (const char *[]){ events, NULL };
	spec.target = (struct target){ TARGET_PROCESS, run->child };
	spec.period = 1;

	Capture *capture = capture_start(&spec, add_window, run, &error);

	if (!capture)
		fail_msg("%s", error->message);
	return capture;
}

static void let_child_run(struct run *run)
{
	assert_int_equal(write(run->go, "", 1), 1);
	close(run->go);
	assert_int_equal(waitpid(run->child, NULL, 0), run->child);
}

static void a_kernel_without_recent_features_still_tallies(void **state)
{
	struct capture_spec spec = { .call_graph = CALL_GRAPH_NONE, .ring_pages = 128 };
	struct run run;

	as_linux_5_4 = true;

	g_autoptr(Capture) capture = start(&run, "{page-faults,minor-faults}:uS", spec, 1);

	as_linux_5_4 = false;
	let_child_run(&run);
	capture_stop(capture);
	assert_contains(capture_notes(capture)[0], "before Linux 6.12");
	assert_true(run.sum.count >= PAGES);
	assert_int_equal(run.sum.kept, run.sum.count);
}

static void a_share_sheds_the_rest_and_says_so(void **state)
{
	struct run run;
	g_autoptr(Capture) capture = start(
		&run, "page-faults:u", (struct capture_spec){ .call_graph = CALL_GRAPH_NONE }, 1);

	capture_set_share(capture, 0.25);
	let_child_run(&run);
	capture_stop(capture);
	assert_int_equal(run.sum.kept + run.sum.shed, run.sum.count);
	assert_int_equal(run.sum.dropped, run.sum.shed);
	assert_in_range(run.sum.kept, run.sum.count / 5, run.sum.count / 3);
	assert_int_equal(capture_progress(capture).dropped, run.sum.dropped);
}

static void a_stalled_worker_costs_samples_that_are_all_counted(void **state)
{
	struct capture_spec spec = { .ring_pages = 64, .window_ns = NS_PER_MS };
	struct run run;

	machine_need_perf_events(PERF_FORMAT_LOST);

	g_autoptr(Capture) capture = start(&run, "page-faults:u", spec, 10);

	g_mutex_lock(&run.gate);
	let_child_run(&run);
	g_mutex_unlock(&run.gate);
	capture_stop(capture);
	assert_true(run.sum.kept && run.sum.lost);
	assert_int_equal(run.sum.kept + run.sum.lost, run.sum.count);
}

static void it_ends_with_its_process_and_allocates_nothing_for_a_sample(void **state)
{
	struct capture_spec spec = { .call_graph = CALL_GRAPH_NONE };
	struct run run;
	g_autoptr(Capture) capture = start(&run, "page-faults:u", spec, 20);

	allocations = 0;
	let_child_run(&run);
	for (bool ended = false; !ended; g_usleep(1000)) {
		g_mutex_lock(&run.gate);
		ended = run.ended;
		g_mutex_unlock(&run.gate);
	}
	assert_true(run.sum.kept > 5 * PAGES);
	assert_in_range(allocations, 1, run.sum.kept / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_kernel_without_recent_features_still_tallies),
		cmocka_unit_test(a_share_sheds_the_rest_and_says_so),
		cmocka_unit_test(a_stalled_worker_costs_samples_that_are_all_counted),
		cmocka_unit_test(it_ends_with_its_process_and_allocates_nothing_for_a_sample),
	};

	alarm(300);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
