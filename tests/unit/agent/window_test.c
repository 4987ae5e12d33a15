/* The accounting of samples, losses and throttles, with a resolver that knows one function. */
#include "agent/capture/perf_source.h"
#include "tally/wire/facts.h"
#include "tests/support/unit.h"

#define SAMPLED (TALLY_FLAG(OPENED) | TALLY_FLAG(SAMPLED))
#define CLOCK_ATTR                                                                                 \
	{                                                                                          \
		.type = PERF_TYPE_SOFTWARE, .sample_period = 1000                                  \
	}

uint32_t __wrap_resolver_stack(Resolver *resolver, const struct record *sample,
			       TallyBuilder *builder, Tally__Ending *ending);
void __wrap_resolver_apply(Resolver *resolver, const struct record *record);
void __wrap_resolver_distrust(Resolver *resolver);

static unsigned distrusts;

typedef struct {
	Tasks *tasks;
	Window *window;
	PerfSource *source;
} Rig;

static void rig_clear(Rig *rig)
{
	perf_source_free(rig->source);
	window_free(rig->window);
	tasks_free(rig->tasks);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rig, rig_clear)

/* Process 1 is called "app". */
static Rig rig_of(const struct perf_row *rows, size_t n_rows, const TallySelector *const *include)
{
	Rig rig = { tasks_new(NULL, NULL) };

	rig.window = window_new(rig.tasks, &(struct label_options){ .include = include });
	rig.source = perf_source_new(rows, n_rows, rig.window, NULL, rig.tasks);
	tasks_apply(rig.tasks,
		    &(struct record){ PERF_RECORD_COMM, .pid = 1, .tid = 1, .comm = "app" });
	return rig;
}

static Tally__Batch *finish(Rig *rig)
{
	perf_source_end_window(rig->source);
	return window_finish(rig->window);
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

static void add_sample(Rig *rig, uint32_t pid, uint16_t mode, uint64_t period)
{
	struct record record = sample_of(pid, mode, period);

	perf_source_add(rig->source, 0, &record);
}

static void each_sample_is_kept_dropped_or_excluded(void **state)
{
	struct perf_row event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR, .skip_idle = true };
	g_autoptr(TallySelector) app = tally_selector_parse("comm=app,host=elsewhere", NULL);
	g_autoptr(TallySelector) third_cpu = tally_selector_parse("cpu=3", NULL);
	const TallySelector *include[] = { app, third_cpu, NULL };
	g_auto(Rig) rig = rig_of(&event, 1, include);
	struct record foreign = sample_of(0, PERF_RECORD_MISC_KERNEL, 2);

	add_sample(&rig, 1, PERF_RECORD_MISC_USER, 1);
	foreign.cpu = 3;
	foreign.sample.regs_abi = PERF_SAMPLE_REGS_ABI_64;
	perf_source_add(rig.source, 0, &foreign);
	add_sample(&rig, 0, PERF_RECORD_MISC_KERNEL, 10);
	add_sample(&rig, 2, PERF_RECORD_MISC_USER, 100);
	perf_source_shed(rig.source, 0, &foreign);

	const Tally__Reading *reading = finish(&rig)->readings[0];

	assert_true(reading->kept == 2 && reading->kept_weight == 3);
	assert_true(reading->excluded == 1 && reading->excluded_weight == 10);
	assert_true(reading->dropped == 2 && reading->dropped_weight == 102);
	assert_true(reading->filtered == 1 && reading->shed == 1);
}

static void a_kept_sample_stands_for_those_thinned_but_not_for_those_filtered(void **state)
{
	struct perf_row event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_autoptr(TallySelector) app = tally_selector_parse("comm=app", NULL);
	const TallySelector *include[] = { app, NULL };
	g_auto(Rig) rig = rig_of(&event, 1, include);
	struct record ours = sample_of(1, PERF_RECORD_MISC_USER, 1000);
	struct record other = sample_of(2, PERF_RECORD_MISC_USER, 1000);
	struct tally_facts facts;

	for (int i = 0; i < 3; i++) {
		perf_source_shed(rig.source, 0, &ours);
		perf_source_shed(rig.source, 0, &other);
	}
	perf_source_add_thinned(rig.source, 0, &ours, 0.25);
	perf_source_add_thinned(rig.source, 0, &other, 0.25);

	Tally__Batch *batch = finish(&rig);

	tally_facts_of(&facts, batch, 0, 0);
	assert_true(facts.sum[SUM_KEPT] == 1 && facts.sum[SUM_KEPT_WEIGHT] == 4000);
	assert_true(facts.sum[SUM_ESTIMATED_WEIGHT] == 3000 &&
		    facts.sum[SUM_THINNED_WEIGHT] == 3000);
	assert_true(facts.sum[SUM_DROPPED_WEIGHT] == 7000 &&
		    facts.sum[SUM_FILTERED_WEIGHT] == 4000);
	assert_true(tally_facts_discarded(&facts).weight == 0);

	/* In a stub nothing stands for them any more. */
	g_autoptr(GBytes) packed = tally_batch_pack_stub(batch);
	Tally__Batch *stub = tally__batch__unpack(NULL, g_bytes_get_size(packed),
						  g_bytes_get_data(packed, NULL));

	tally_facts_of(&facts, stub, 0, 0);
	tally__batch__free_unpacked(stub, NULL);
	assert_true(facts.sum[SUM_DROPPED_WEIGHT] == 8000 && !facts.sum[SUM_ESTIMATED_WEIGHT]);
	assert_true(tally_facts_discarded(&facts).samples == 4);
	assert_true(tally_facts_discarded(&facts).weight == 4000);
}

static void a_light_weight_is_scaled_up_without_bias(void **state)
{
	struct perf_row event = { "cs", 0, SAMPLED, { .config = 3, .sample_period = 1 } };
	g_auto(Rig) rig = rig_of(&event, 1, NULL);
	struct record sample = sample_of(1, PERF_RECORD_MISC_USER, 1);

	g_random_set_seed(1);
	for (int i = 0; i < 7000; i++)
		perf_source_add_thinned(rig.source, 0, &sample, 0.7);
	assert_in_range(finish(&rig)->readings[0]->kept_weight, 9850, 10150);
}

static void a_loss_told_twice_is_counted_once(void **state)
{
	struct perf_row event = { "cs", 0, SAMPLED, { .config = 3, .sample_period = 50 } };
	g_auto(Rig) rig = rig_of(&event, 1, NULL);

	perf_source_set_lost(rig.source, 0, 7);
	assert_int_equal(finish(&rig)->readings[0]->lost_weight, 350);
	window_next(rig.window);

	perf_source_add(rig.source, 0, &(struct record){ PERF_RECORD_LOST, .lost = 9 });
	perf_source_add(rig.source, 0, &(struct record){ PERF_RECORD_LOST_SAMPLES, .lost = 100 });
	assert_int_equal(finish(&rig)->readings[0]->lost, 2 + 100);
}

static void a_late_timer_is_not_weighed_twice_even_across_windows(void **state)
{
	struct perf_row event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_auto(Rig) rig = rig_of(&event, 1, NULL);

	add_sample(&rig, 1, PERF_RECORD_MISC_USER, 4000);
	perf_source_set_lost(rig.source, 0, 2);
	assert_int_equal(finish(&rig)->readings[0]->lost_weight, 0);
	window_next(rig.window);
	perf_source_set_lost(rig.source, 0, 5);
	assert_int_equal(finish(&rig)->readings[0]->lost_weight, 2000);
}

static void throttles_are_timed_on_each_cpu_and_reach_the_group(void **state)
{
	struct perf_row events[] = { { "a", 4, SAMPLED },
				     { "b", 4, SAMPLED },
				     { "c", 5, SAMPLED } };
	g_auto(Rig) rig = rig_of(events, 3, NULL);
	static const struct record records[] = {
		{ PERF_RECORD_UNTHROTTLE, .cpu = 0, .time_ns = 50 },
		{ PERF_RECORD_THROTTLE, .cpu = 0, .time_ns = 100 },
		{ PERF_RECORD_THROTTLE, .cpu = 1, .time_ns = 200 },
		{ PERF_RECORD_UNTHROTTLE, .cpu = 0, .time_ns = 400 },
		{ PERF_RECORD_THROTTLE, .cpu = 1, .time_ns = NS_PER_S },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
		perf_source_add(rig.source, 0, &records[i]);

	Tally__Reading **readings = finish(&rig)->readings;

	assert_int_equal(readings[0]->throttled_ns, 300 + 10 * NS_PER_MS);
	assert_true(readings[0]->throttles == 3 && readings[1]->throttles == 3);
	assert_int_equal(readings[2]->throttles, 0);
}

static void add_read(Rig *rig, uint32_t tid, uint64_t value)
{
	uint64_t words[] = { 2, 0, value };
	struct record record = sample_of(tid, PERF_RECORD_MISC_USER, 1);

	record.sample.read = words;
	record.sample.read_words = G_N_ELEMENTS(words);
	perf_source_add(rig->source, 0, &record);
}

static void a_members_weight_is_its_progress_in_that_thread(void **state)
{
	struct perf_row events[] = {
		{ "leader",
		  0,
		  SAMPLED | TALLY_FLAG(PER_TASK),
		  { .read_format = PERF_FORMAT_GROUP },
		  .followers = 2 },
		{ "unsupported", 0, 0 },
		{ "member", 0, SAMPLED | TALLY_FLAG(GROUP_READ) },
	};
	g_auto(Rig) rig = rig_of(events, 3, NULL);

	add_read(&rig, 1, 100);
	add_read(&rig, 2, 30);
	add_read(&rig, 1, 150);
	perf_source_apply(rig.source, &(struct record){ PERF_RECORD_EXIT, .tid = 2 });
	add_read(&rig, 2, 40);

	Tally__Reading **readings = finish(&rig)->readings;

	assert_int_equal(readings[1]->kept, 0);
	assert_int_equal(readings[2]->kept_weight, 150 + 30 + 40);
}

static void lost_records_about_tasks_are_reported_and_distrusted(void **state)
{
	struct perf_row event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_auto(Rig) rig = rig_of(&event, 1, NULL);

	distrusts = 0;
	perf_source_apply(rig.source, &(struct record){ PERF_RECORD_LOST, .lost = 4 });
	assert_int_equal(distrusts, 1);
	perf_source_set_lost(rig.source, 1, 6);

	const Tally__Reading *reading = finish(&rig)->readings[0];

	assert_true(reading->sideband_lost == 6 && reading->lost == 0 && distrusts == 2);
}

static void a_window_that_is_not_ended_stops_growing(void **state)
{
	struct perf_row event = { "cpu-clock", 0, SAMPLED, CLOCK_ATTR };
	g_auto(Rig) rig = rig_of(&event, 1, NULL);
	struct record record = sample_of(1, PERF_RECORD_MISC_USER, 1);

	while (!window_reading(rig.window, 0)->dropped) {
		assert_in_range(++record.sample.ip, 1, WINDOW_FULL_BYTES / 16);
		perf_source_add(rig.source, 0, &record);
	}
	assert_true(window_is_full(rig.window));
	assert_int_equal(window_reading(rig.window, 0)->kept, record.sample.ip - 1);
}

static uint32_t add_no_stack(void *context, TallyBuilder *builder, Tally__Ending *ending)
{
	*ending = TALLY_ENDING(NOT_WANTED);
	return 0;
}

/* These samples are not perf's. Each is of a new thread, until a busy one comes last of all. */
static void values_past_a_labels_limit_are_counted(void **state)
{
	g_autoptr(Tasks) tasks = tasks_new(NULL, NULL);
	g_autoptr(Window) window = window_new(tasks, &(struct label_options){ 0 });
	struct window_event event = { "heap", 0, SAMPLED, "bytes",
				      TALLY__AGGREGATION__AGGREGATION_LEVEL };
	struct sample_weight weight = { window_add_event(window, &event), 8 };
	struct sample sample = { .task.pid = 1,
				 .cpu = -1,
				 .weights = &weight,
				 .n_weights = 1,
				 .add_stack = add_no_stack };
	const Tally__Reading *reading = window_reading(window, weight.event);

	for (sample.task.tid = 1; sample.task.tid <= 17288; sample.task.tid++)
		window_add_sample(window, &sample);
	assert_in_range(reading->overflowed, 800, 17288 - 16384);

	uint64_t before = reading->overflowed;

	for (int i = 0; i < 1000; i++)
		window_add_sample(window, &sample);
	assert_in_range(reading->overflowed - before, 0, 1);
	assert_true(reading->kept == 18288 &&
		    reading->overflowed_weight == 8 * reading->overflowed);

	window_next(window);
	sample.task.tid = 17287;
	window_add_sample(window, &sample);
	reading = window_finish(window)->readings[0];
	assert_true(reading->kept == 1 && !reading->overflowed);
	assert_string_equal(tally_str(reading->weight_unit), "bytes");
	assert_int_equal(reading->aggregation, event.aggregation);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_sample_is_kept_dropped_or_excluded),
		cmocka_unit_test(a_kept_sample_stands_for_those_thinned_but_not_for_those_filtered),
		cmocka_unit_test(a_light_weight_is_scaled_up_without_bias),
		cmocka_unit_test(a_loss_told_twice_is_counted_once),
		cmocka_unit_test(a_late_timer_is_not_weighed_twice_even_across_windows),
		cmocka_unit_test(throttles_are_timed_on_each_cpu_and_reach_the_group),
		cmocka_unit_test(a_members_weight_is_its_progress_in_that_thread),
		cmocka_unit_test(lost_records_about_tasks_are_reported_and_distrusted),
		cmocka_unit_test(a_window_that_is_not_ended_stops_growing),
		cmocka_unit_test(values_past_a_labels_limit_are_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
