/* The accounting of samples, losses and throttles, with a resolver that knows one process. */
#include "agent/capture/window.h"

#include "tests/support/unit.h"

#define SAMPLED (TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED))
#define CLOCK_ATTR                                                                                 \
	{                                                                                          \
		.type = PERF_TYPE_SOFTWARE, .sample_period = 1000                                  \
	}

const struct tally_context *__wrap_resolver_context(Resolver *resolver,
						    const struct record *sample);
uint32_t __wrap_resolver_stack(Resolver *resolver, const struct record *sample,
			       TallyBuilder *builder, Tally__Ending *ending);
void __wrap_resolver_apply(Resolver *resolver, const struct record *record);
void __wrap_resolver_distrust(Resolver *resolver);

static unsigned distrusts;

const struct tally_context *__wrap_resolver_context(Resolver *resolver, const struct record *sample)
{
	static const struct tally_context known = { .comm = "app" }, other = { .comm = "other" };

	return sample->pid == 1 ? &known : &other;
}

uint32_t __wrap_resolver_stack(Resolver *resolver, const struct record *sample,
			       TallyBuilder *builder, Tally__Ending *ending)
{
	struct tally_function function = { TALLY_FILE(USER), "ab", "app", 0, "main" };
	uint32_t location = tally_builder_add_location(builder, 0, &function, sample->sample.ip);

	*ending = TALLY_ENDING(ROOT);
	return tally_builder_add_stack(builder, &location, 1);
}

void __wrap_resolver_apply(Resolver *resolver, const struct record *record)
{
}

void __wrap_resolver_distrust(Resolver *resolver)
{
	distrusts++;
}

static struct record sample_of(uint32_t pid, uint16_t mode, uint64_t period)
{
	return (struct record){ PERF_RECORD_SAMPLE, mode, pid, pid, .sample.period = period };
}

static void add_sample(Window *window, uint32_t pid, uint16_t mode, uint64_t period)
{
	struct record record = sample_of(pid, mode, period);

	window_add(window, 0, &record);
}

static void each_sample_is_kept_dropped_or_excluded(void **state)
{
	struct window_event event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR, .skip_idle = true };
	g_autoptr(TallySelector) app = tally_selector_parse("comm=app,host=elsewhere", NULL);
	g_autoptr(TallySelector) third_cpu = tally_selector_parse("cpu=3", NULL);
	const TallySelector *include[] = { app, third_cpu, NULL };
	g_autoptr(Window) window = window_new(&event, 1, NULL, include);
	struct record foreign = sample_of(0, PERF_RECORD_MISC_KERNEL, 2);

	add_sample(window, 1, PERF_RECORD_MISC_USER, 1);
	foreign.cpu = 3;
	foreign.sample.regs_abi = PERF_SAMPLE_REGS_ABI_64;
	window_add(window, 0, &foreign);
	add_sample(window, 0, PERF_RECORD_MISC_KERNEL, 10);
	add_sample(window, 2, PERF_RECORD_MISC_USER, 100);
	window_shed(window, 0, &foreign);

	const Tally__Reading *reading = window_finish(window)->readings[0];

	assert_true(reading->kept == 2 && reading->kept_weight == 3);
	assert_true(reading->excluded == 1 && reading->excluded_weight == 10);
	assert_true(reading->dropped == 2 && reading->dropped_weight == 102);
	assert_true(reading->filtered == 1 && reading->shed == 1);
}

static void a_loss_told_twice_is_counted_once(void **state)
{
	struct window_event event = { "cs", 0, SAMPLED, { .config = 3, .sample_period = 50 } };
	g_autoptr(Window) window = window_new(&event, 1, NULL, NULL);

	window_set_lost(window, 0, 7);
	assert_int_equal(window_finish(window)->readings[0]->lost_weight, 350);
	window_next(window);

	window_add(window, 0, &(struct record){ PERF_RECORD_LOST, .lost = 9 });
	window_add(window, 0, &(struct record){ PERF_RECORD_LOST_SAMPLES, .lost = 100 });
	assert_int_equal(window_finish(window)->readings[0]->lost, 2 + 100);
}

static void a_late_timer_is_not_weighed_twice_even_across_windows(void **state)
{
	struct window_event event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_autoptr(Window) window = window_new(&event, 1, NULL, NULL);

	add_sample(window, 1, PERF_RECORD_MISC_USER, 4000);
	window_set_lost(window, 0, 2);
	assert_int_equal(window_finish(window)->readings[0]->lost_weight, 0);
	window_next(window);
	window_set_lost(window, 0, 5);
	assert_int_equal(window_finish(window)->readings[0]->lost_weight, 2000);
}

static void throttles_are_timed_on_each_cpu_and_reach_the_group(void **state)
{
	struct window_event events[] = { { "a", 4, SAMPLED },
					 { "b", 4, SAMPLED },
					 { "c", 5, SAMPLED } };
	g_autoptr(Window) window = window_new(events, 3, NULL, NULL);
	static const struct record records[] = {
		{ PERF_RECORD_UNTHROTTLE, .cpu = 0, .time_ns = 50 },
		{ PERF_RECORD_THROTTLE, .cpu = 0, .time_ns = 100 },
		{ PERF_RECORD_THROTTLE, .cpu = 1, .time_ns = 200 },
		{ PERF_RECORD_UNTHROTTLE, .cpu = 0, .time_ns = 400 },
		{ PERF_RECORD_THROTTLE, .cpu = 1, .time_ns = NS_PER_S },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
		window_add(window, 0, &records[i]);

	Tally__Reading **readings = window_finish(window)->readings;

	assert_int_equal(readings[0]->throttled_ns, 300 + 10 * NS_PER_MS);
	assert_true(readings[0]->throttles == 3 && readings[1]->throttles == 3);
	assert_int_equal(readings[2]->throttles, 0);
}

static void add_read(Window *window, uint32_t tid, uint64_t value)
{
	uint64_t words[] = { 2, 0, value };
	struct record record = sample_of(tid, PERF_RECORD_MISC_USER, 1);

	record.sample.read = words;
	record.sample.read_words = G_N_ELEMENTS(words);
	window_add(window, 0, &record);
}

static void a_members_weight_is_its_progress_in_that_thread(void **state)
{
	struct window_event events[] = {
		{ "leader",
		  0,
		  SAMPLED | TALLY_FLAG(PER_TASK),
		  { .read_format = PERF_FORMAT_GROUP },
		  .followers = 2 },
		{ "unsupported", 0, 0 },
		{ "member", 0, SAMPLED | TALLY_FLAG(GROUP_READ) },
	};
	g_autoptr(Window) window = window_new(events, 3, NULL, NULL);

	add_read(window, 1, 100);
	add_read(window, 2, 30);
	add_read(window, 1, 150);
	window_apply(window, &(struct record){ PERF_RECORD_EXIT, .tid = 2 });
	add_read(window, 2, 40);

	Tally__Reading **readings = window_finish(window)->readings;

	assert_int_equal(readings[1]->kept, 0);
	assert_int_equal(readings[2]->kept_weight, 150 + 30 + 40);
}

static void lost_records_about_tasks_are_reported_and_distrusted(void **state)
{
	struct window_event event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_autoptr(Window) window = window_new(&event, 1, NULL, NULL);

	distrusts = 0;
	window_apply(window, &(struct record){ PERF_RECORD_LOST, .lost = 4 });
	assert_int_equal(distrusts, 1);
	window_set_lost(window, 1, 6);

	const Tally__Reading *reading = window_finish(window)->readings[0];

	assert_true(reading->sideband_lost == 6 && reading->lost == 0 && distrusts == 2);
}

static void a_window_that_is_not_ended_stops_growing(void **state)
{
	struct window_event event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_autoptr(Window) window = window_new(&event, 1, NULL, NULL);
	struct record record = sample_of(1, PERF_RECORD_MISC_USER, 1);

	while (!window_reading(window, 0)->dropped) {
		assert_in_range(++record.sample.ip, 1, WINDOW_FULL_BYTES / 16);
		window_add(window, 0, &record);
	}
	assert_true(window_is_full(window));
	assert_int_equal(window_reading(window, 0)->kept, record.sample.ip - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_sample_is_kept_dropped_or_excluded),
		cmocka_unit_test(a_loss_told_twice_is_counted_once),
		cmocka_unit_test(a_late_timer_is_not_weighed_twice_even_across_windows),
		cmocka_unit_test(throttles_are_timed_on_each_cpu_and_reach_the_group),
		cmocka_unit_test(a_members_weight_is_its_progress_in_that_thread),
		cmocka_unit_test(lost_records_about_tasks_are_reported_and_distrusted),
		cmocka_unit_test(a_window_that_is_not_ended_stops_growing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
