/* What store.h promises, on any back end. TALLY_TEST_SEEDS runs the property test for longer. */
#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

#define STORED TALLY_OUTCOME(STORED)
#define DUPLICATE TALLY_OUTCOME(DUPLICATE)
#define REJECTED TALLY_OUTCOME(REJECTED)
#define PICK(random, array) (array)[g_rand_int(random) % G_N_ELEMENTS(array)]

static const char *const nothing[] = { NULL };

static int64_t some_time(GRand *random, int64_t now_ns)
{
	static const int64_t reaches[] = { 3 * MINUTE, 30 * MINUTE, 3 * HOUR, 2 * DAY, 6 * DAY };
	static const int64_t grains[] = { 1, 10 * NS_PER_S, MINUTE, HOUR };
	int64_t ns = now_ns - (int64_t)(g_rand_double(random) * PICK(random, reaches));

	return ns - ns % PICK(random, grains);
}

static void check_some_query(struct rig *rig, GRand *random, int64_t began_ns)
{
	static const char *const matches[] = { NULL,
					       NULL,
					       "zone=b",
					       "comm=~a.*|db",
					       "cpu=40",
					       "cpu!=",
					       "pod=,cpu=0",
					       "host!=host-1,cgroup=/a",
					       "absent=",
					       "absent=x",
					       "role=web",
					       "role!=web",
					       "role=db,cpu!=0" };
	static const char *const groups[][4] = { { NULL },
						 { "host" },
						 { "comm", "zone" },
						 { "cpu", "pod" },
						 { "absent", "capture" },
						 { "role" },
						 { "role", "comm" } };
	static const char *const captures[][4] = { { "default" }, { "other", "default", "other" } };
	static const char *const events[] = { "cpu-clock", "cpu-clock", "page-faults", NULL };
	static const int64_t steps[] = { 0, 0, 0, 15 * NS_PER_S, MINUTE, 20 * MINUTE, HOUR, DAY };
	int64_t a = some_time(random, began_ns), b = some_time(random, rig->now_ns + MINUTE);
	const char *text = PICK(random, matches);
	g_autoptr(TallySelector) match = text ? tally_selector_parse(text, NULL) : NULL;
	struct store_query query = rig_query(rig, MIN(a, b), MAX(a, b) + 1, PICK(random, steps));

	assert_true(query.from_ns <= MIN(a, b) && query.from_ns > MIN(a, b) - query.resolution_ns);
	assert_true(query.to_ns > MAX(a, b) && query.to_ns <= MAX(a, b) + query.resolution_ns);
	assert_int_equal(query.step_ns % query.resolution_ns, 0);
	query.match = match;
	query.captures = g_rand_boolean(random) ? PICK(random, captures) : NULL;
	query.event = PICK(random, events);
	query.without_imports = g_rand_int(random) % 5 == 0;
	query.only_imports = g_rand_int(random) % 9 == 0;
	rig_check(rig, &query, PICK(random, groups));
}

enum sent { UNSENT, SENT_STUB, SENT_WHOLE };

/* Sends a batch that may be new, a repeat, a stub, or the whole of a stub. */
static void put_some(struct rig *rig, GRand *random, struct recipe *recipe, enum sent *sent)
{
	bool recent = recipe->start_ns > rig->now_ns - 3 * HOUR;

	/* A back end need replace a stub only for as long as it keeps single windows. */
	recipe->stub = *sent == SENT_STUB && !recent ? true : g_rand_int(random) % 4 == 0;
	if (*sent < (recipe->stub ? SENT_STUB : SENT_WHOLE)) {
		assert_int_equal(rig_put(rig, recipe, NULL), STORED);
		*sent = recipe->stub ? SENT_STUB : SENT_WHOLE;
	} else {
		assert_int_equal(rig_put(rig, recipe, NULL), DUPLICATE);
	}
}

static void run_seed(struct rig *rig, unsigned seed)
{
	static const int64_t waits[] = { NS_PER_S, MINUTE, MINUTE, 11 * MINUTE, HOUR, 9 * HOUR };
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	int64_t began_ns = rig->now_ns;
	struct recipe recipes[80];
	enum sent sent[G_N_ELEMENTS(recipes)] = { UNSENT };
	bool more;

	for (unsigned i = 0; i < G_N_ELEMENTS(recipes); i++)
		recipes[i] = (struct recipe){ i % 3,
					      i / 3 + 1,
					      some_time(random, began_ns),
					      g_rand_int_range(random, 0, 25),
					      .capture = i % 7 ? NULL : "other",
					      .imported = i % 21 == 0,
					      .unit = i % 3 ? NULL : "bytes" };
	for (unsigned step = 0; step < 260; step++) {
		unsigned action = g_rand_int(random) % 100;
		unsigned which = g_rand_int(random) % G_N_ELEMENTS(recipes);

		if (action < 60)
			put_some(rig, random, &recipes[which], &sent[which]);
		else if (action < 75)
			assert_true(store_maintain(rig->store, rig->now_ns, &more, NULL));
		else if (action < 80)
			rig->now_ns += PICK(random, waits);
		else if (action < 83)
			rig_settle(rig);
		else if (action < 84)
			rig_reopen(rig);
		else
			check_some_query(rig, random, began_ns);
	}
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	rig_check_all(rig);
	for (unsigned i = 0; i < 10; i++)
		check_some_query(rig, random, began_ns);
}

static void answers_match_a_naive_model_whatever_happens(void **state)
{
	unsigned seeds = g_ascii_strtoull(g_getenv("TALLY_TEST_SEEDS") ?: "5", NULL, 10);

	for (unsigned seed = 1; seed <= seeds; seed++) {
		rig_teardown(state);
		rig_setup(state);
		run_seed(*state, seed);
	}
}

static bool add_weights(void *total, const struct store_group *group, GError **error)
{
	for (size_t i = 0; i < group->n_rows; i++)
		*(u128 *)total += group->rows[i].weight;
	return true;
}

static u128 weigh(struct rig *rig, int64_t from_ns, int64_t to_ns)
{
	struct store_query query = rig_query(rig, from_ns, to_ns, 0);
	u128 total = 0;

	assert_true(store_stacks(rig->store, &query, NULL, NULL, add_weights, &total, NULL));
	return total;
}

static void fill(struct rig *rig, unsigned windows, int64_t apart_ns, uint64_t period)
{
	for (unsigned i = 1; i <= windows; i++) {
		struct recipe recipe = { i % 2, i, rig->now_ns - i * apart_ns, 3,
					 .period = period };

		assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	}
}

static void the_parts_of_a_range_add_up_to_it(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int64_t end_ns = rig->now_ns + HOUR;
	u128 whole;

	fill(rig, 60, 97 * MINUTE, 0);
	whole = weigh(rig, 0, end_ns);
	assert_true(whole > 0);
	rig->now_ns += HOUR;
	rig_settle(rig);
	for (unsigned i = 0; i < 20; i++) {
		int64_t cut_ns = rig_query(rig, some_time(random, end_ns), end_ns, 0).from_ns;

		assert_true(weigh(rig, 0, cut_ns) + weigh(rig, cut_ns, end_ns) == whole);
	}
}

static void sums_stay_exact_past_64_bits(void **state)
{
	struct rig *rig = *state;
	struct store_query query;

	fill(rig, 24, 5 * NS_PER_S, UINT64_MAX / 4);
	for (int round = 0; round < 2; round++) {
		assert_true(weigh(rig, 0, rig->now_ns) > (u128)UINT64_MAX * 17);
		query = rig_query(rig, 0, rig->now_ns + DAY, 0);
		rig_check(rig, &query, nothing);
		rig_check(rig, &query, (const char *[]){ "cpu", NULL });
		rig->now_ns += 2 * DAY;
		rig_settle(rig);
	}
}

static void a_batch_sent_twice_in_one_call_counts_once(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe = { 1, 1, rig->now_ns - MINUTE, 5, .stub = true };
	g_autoptr(TallyBatch) stub = recipe_bake(&recipe);
	g_autoptr(TallyBatch) whole = (recipe.stub = false, recipe_bake(&recipe));
	struct store_item items[] = { { whole, rig->now_ns },
				      { whole, rig->now_ns },
				      { stub, rig->now_ns } };

	assert_true(store_put(rig->store, items, G_N_ELEMENTS(items), NULL));
	assert_int_equal(items[0].outcome, STORED);
	assert_int_equal(items[1].outcome, DUPLICATE);
	assert_int_equal(items[2].outcome, DUPLICATE);
	rig_expect(rig, &recipe);
	rig_check_all(rig);
}

#define RACED_BATCHES 30

static struct recipe raced(const struct rig *rig, unsigned i)
{
	return (struct recipe){ i % 3, i + 1, rig->now_ns - HOUR + i * MINUTE, 10 };
}

static void *race(void *context)
{
	struct rig *rig = context;
	size_t stored = 0;
	bool more;

	for (unsigned i = 0; i < RACED_BATCHES; i++) {
		struct recipe recipe = raced(rig, i);
		g_autoptr(TallyBatch) batch = recipe_bake(&recipe);
		struct store_item item = { batch, recipe.start_ns };

		stored += store_put(rig->store, &item, 1, NULL) && item.outcome == STORED;
		if (i % 4 == 0)
			store_maintain(rig->store, rig->now_ns, &more, NULL);
	}
	return GSIZE_TO_POINTER(stored);
}

static void threads_that_race_with_the_same_batches_store_each_once(void **state)
{
	struct rig *rig = *state;
	GThread *threads[6];
	size_t stored = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		threads[i] = g_thread_new("race", race, rig);
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		stored += GPOINTER_TO_SIZE(g_thread_join(threads[i]));
	assert_int_equal(stored, RACED_BATCHES);
	for (unsigned i = 0; i < RACED_BATCHES; i++) {
		struct recipe recipe = raced(rig, i);

		rig_expect(rig, &recipe);
	}
	rig_check_all(rig);
}

static bool count_span(void *count, const struct store_span *span, GError **error)
{
	++*(unsigned *)count;
	return true;
}

static void expired_data_goes_and_cannot_come_back(void **state)
{
	struct rig *rig = *state;
	struct recipe old = { 1, 1, rig->now_ns - 29 * DAY, 5 }, young = { 2, 1, rig->now_ns, 5 };
	struct store_status status;
	struct store_query query;
	GError *error = NULL;
	unsigned spans = 0;

	assert_int_equal(rig_put(rig, &old, NULL), STORED);
	assert_int_equal(rig_put(rig, &young, NULL), STORED);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &old, NULL), DUPLICATE);
	assert_true(store_status(rig->store, &status, NULL));
	assert_in_range(status.oldest_ns, old.start_ns - DAY, old.start_ns);
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	rig_reopen(rig);
	rig_settle(rig);
	assert_int_equal(rig_put(rig, &old, &error), REJECTED);
	assert_error(error, "too old to check for a repeat");
	query = rig_query(rig, 0, rig->now_ns, 0);
	assert_in_range(query.from_ns, rig->now_ns - 30 * DAY - HOUR, rig->now_ns - 30 * DAY);
	assert_int_equal(query.resolution_ns, HOUR);
	rig_check(rig, &query, nothing);
	assert_true(store_spans(rig->store, &query, count_span, &spans, NULL));
	assert_int_equal(spans, 1);
}

static void a_clock_far_ahead_is_refused(void **state)
{
	struct rig *rig = *state;
	GError *error = NULL;

	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 1, rig->now_ns + HOUR, 5 }, NULL),
			 STORED);
	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 2, rig->now_ns + 400 * DAY, 5 }, &error),
			 REJECTED);
	assert_error(error, "ahead of the collector's clock");
	rig_check_all(rig);
}

static bool note_batch(void *seen, const struct store_source *source, const TallyBatch *batch,
		       GError **error)
{
	assert_string_equal(source->host, tally_str(batch->message->host));
	*(uint64_t *)seen += (uint64_t)(batch->message->stub ? 100 : 1) * batch->message->sequence;
	return true;
}

static void raw_batches_last_for_their_own_retention(void **state)
{
	struct rig *rig = *state;
	struct recipe recipe = { 1, 64, rig->now_ns - MINUTE, 5, .stub = true };
	g_autoptr(TallySelector) match = tally_selector_parse("zone=b", NULL);
	struct store_query query;
	GError *error = NULL;
	uint64_t seen = 0;

	fill(rig, 5, 7 * HOUR, 0);
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	recipe.stub = false;
	assert_int_equal(rig_put(rig, &recipe, NULL), STORED);
	rig_settle(rig);
	query = rig_query(rig, rig->now_ns - 22 * HOUR, rig->now_ns, 0);
	query.match = match;
	assert_true(store_batches(rig->store, &query, note_batch, &seen, NULL));
	assert_int_equal(seen, 1 + 3 + 64);
	query = rig_query(rig, rig->now_ns - 30 * HOUR, rig->now_ns, 0);
	assert_false(store_batches(rig->store, &query, note_batch, &seen, &error));
	assert_int_equal(error->code, TALLY_ERROR_EXPIRED);
	assert_error(error, "--raw-retention");
	rig_check(rig, &query, nothing);
}

static bool check_span(void *context, const struct store_span *span, GError **error)
{
	struct rig *rig = context;
	g_autofree char *events = g_strjoinv(",", (GStrv)span->events);
	g_autofree char *sampled = g_strjoinv(",", (GStrv)span->sampled_events);

	assert_string_equal(span->source->agent, "01000000010000000000000000000000");
	assert_string_equal(g_hash_table_lookup(span->source->labels, "zone"), "b");
	assert_int_equal(span->first_start_ns, rig->now_ns - 3 * MINUTE);
	assert_int_equal(span->last_end_ns, rig->now_ns - MINUTE + 10 * NS_PER_S);
	assert_int_equal(span->window_ns, 10 * NS_PER_S);
	assert_int_equal(span->received_unix_ns, rig->now_ns);
	assert_true(span->ended);
	assert_int_equal(span->cpus, 4);
	assert_string_equal(span->kernel, "6.1");
	assert_string_equal(events, "context-switches,cpu-clock,page-faults");
	assert_string_equal(sampled, "cpu-clock,page-faults");
	assert_string_equal(span->measures[1].unit, "nanoseconds");
	assert_string_equal(span->measures[2].unit, "count");
	assert_true(g_strv_contains(span->source->sample_labels, "role"));
	return tally_fail(error, TALLY_ERROR_FAILED, "seen");
}

static void a_span_does_not_depend_on_the_order_of_arrival(void **state)
{
	struct rig *rig = *state;
	GError *error = NULL;

	rig_put(rig, &(struct recipe){ 1, 2, rig->now_ns - 2 * MINUTE }, NULL);
	rig_put(rig, &(struct recipe){ 1, 3, rig->now_ns - MINUTE, .last = true }, NULL);
	rig_put(rig, &(struct recipe){ 1, 1, rig->now_ns - 3 * MINUTE }, NULL);
	assert_false(store_spans(rig->store, &(struct store_query){ 0 }, check_span, rig, &error));
	assert_error(error, "seen");
}

static void a_query_past_its_limits_fails_and_says_what_to_do(void **state)
{
	struct rig *rig = *state;
	g_autoptr(TallyTree) tree = tally_tree_new();
	struct store_query query = rig_query(rig, 0, rig->now_ns + HOUR, 0);
	GError *error = NULL;
	u128 total = 0;

	rig_put(rig, &(struct recipe){ 1, 1, rig->now_ns, 3000, .vocabulary = 500 }, NULL);
	query.deadline_ns = tally_monotonic_ns() - 1;
	assert_false(store_stacks(rig->store, &query, NULL, tree, add_weights, &total, &error));
	assert_int_equal(error->code, TALLY_ERROR_TIMEOUT);
	assert_error(error, "narrow");
	query.deadline_ns = 0;
	query.max_bytes = 20 * KIB;
	assert_false(store_stacks(rig->store, &query, NULL, tree, add_weights, &total, &error));
	assert_int_equal(error->code, TALLY_ERROR_MEMORY_LIMIT);
	assert_error(error, "narrow");
}

static bool list_document(void *out, const struct store_document *document, GError **error)
{
	g_string_append_printf(out, "%s=%.*s ", document->key,
			       (int)g_bytes_get_size(document->body),
			       (const char *)g_bytes_get_data(document->body, NULL) ?: "");
	return true;
}

static void documents_are_replaced_listed_and_expired(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GBytes) one = g_bytes_new_static("1", 1);
	g_autoptr(GBytes) none = g_bytes_new_static("", 0);
	g_autoptr(GString) out = g_string_new(NULL);
	const struct store_document first[] = {
		{ "k", "a%/z", one },	  { "k", "a%/'", one, rig->now_ns + DAY },
		{ "k", "a%/gone", one },  { "k", "ab/", one },
		{ "other", "a%/b", one },
	};
	const struct store_document second[] = { { "k", "a%/z", none },
						 { "k", "a%/gone", none, 1 } };

	assert_true(store_put_documents(rig->store, first, G_N_ELEMENTS(first), NULL));
	assert_true(store_put_documents(rig->store, second, G_N_ELEMENTS(second), NULL));
	rig_reopen(rig);
	assert_true(store_documents(rig->store, "k", "a%/", list_document, out, NULL));
	assert_string_equal(out->str, "a%/'=1 a%/z= ");
}

static void sources_past_the_limit_are_refused(void **state)
{
	struct rig *rig = *state;
	GError *error = NULL;

	rig->options.max_sources = 2;
	rig_reopen(rig);
	fill(rig, 4, MINUTE, 0);
	assert_int_equal(rig_put(rig, &(struct recipe){ 2, 1, rig->now_ns, 5 }, &error), REJECTED);
	assert_error(error, "--max-sources");
	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 9, rig->now_ns, 5 }, NULL), STORED);
	rig_check_all(rig);
}

/* ClickHouse drops data in stages that are minutes apart. */
static void wait_for_space(struct rig *rig, int64_t later_ns, struct store_status *status)
{
	rig->now_ns += later_ns;
	for (unsigned stage = 0; stage < 6; stage++, rig->now_ns += 6 * MINUTE)
		rig_settle(rig);
	assert_true(store_status(rig->store, status, NULL));
}

static void answers_stay_whole_as_each_tier_gives_up_its_space(void **state)
{
	struct rig *rig = *state;
	struct recipe late = { 5, 1, rig->now_ns - HOUR, 3 };
	struct store_status status;

	fill(rig, 6, 25 * MINUTE, 0);
	assert_true(store_status(rig->store, &status, NULL) && status.raw_bytes > 0);
	wait_for_space(rig, 6 * DAY, &status);
	assert_int_equal(status.raw_bytes, 0);
	rig_check_all(rig);
	assert_int_equal(rig_put(rig, &late, NULL), STORED);
	rig_check_all(rig);
	rig_settle(rig);
	rig_check_all(rig);
	wait_for_space(rig, 30 * DAY, &status);
	assert_int_equal(status.oldest_ns, 0);
}

static void an_event_keeps_its_unit_for_a_whole_run(void **state)
{
	struct rig *rig = *state;
	GError *error = NULL;

	assert_int_equal(rig_put(rig, &(struct recipe){ 1, 1, rig->now_ns, .unit = "bytes" }, NULL),
			 STORED);
	assert_int_equal(
		rig_put(rig, &(struct recipe){ 1, 2, rig->now_ns, .unit = "pages" }, &error),
		REJECTED);
	assert_error(error, "the unit was bytes");
	assert_int_equal(rig_put(rig,
				 &(struct recipe){ 1, 2, rig->now_ns, .unit = "pages", .run = 1 },
				 NULL),
			 STORED);
	rig_check_all(rig);
}

static void six_counters_of_500_cgroups_reach_every_tier(void **state)
{
	struct rig *rig = *state;
	g_autoptr(TallySelector) match = tally_selector_parse("cgroup=~/many/4.*", NULL);
	g_auto(GStrv) lines = NULL;
	g_autofree char *text = NULL;
	struct store_query query;

	for (unsigned i = 1; i <= 3; i++)
		assert_int_equal(
			rig_put(rig,
				&(struct recipe){ 1, i, rig->now_ns - i * HOUR, 5, .cgroups = 500 },
				NULL),
			STORED);
	rig->now_ns += 2 * DAY;
	rig_settle(rig);
	query = rig_query(rig, 0, rig->now_ns, 0);
	query.event = NULL;
	rig_check(rig, &query, nothing);
	query.match = match;
	text = rig_series_facts(rig, &query);
	lines = g_strsplit(g_strchomp(text), "\n", -1);
	assert_int_equal(g_strv_length(lines), 6 * 111);
}

/* An argument is a pattern for the names of the tests to run. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(answers_match_a_naive_model_whatever_happens),
		rig_test(the_parts_of_a_range_add_up_to_it),
		rig_test(sums_stay_exact_past_64_bits),
		rig_test(a_batch_sent_twice_in_one_call_counts_once),
		rig_test(threads_that_race_with_the_same_batches_store_each_once),
		rig_test(expired_data_goes_and_cannot_come_back),
		rig_test(answers_stay_whole_as_each_tier_gives_up_its_space),
		rig_test(a_clock_far_ahead_is_refused),
		rig_test(raw_batches_last_for_their_own_retention),
		rig_test(a_span_does_not_depend_on_the_order_of_arrival),
		rig_test(a_query_past_its_limits_fails_and_says_what_to_do),
		rig_test(documents_are_replaced_listed_and_expired),
		rig_test(sources_past_the_limit_are_refused),
		rig_test(an_event_keeps_its_unit_for_a_whole_run),
		rig_test(six_counters_of_500_cgroups_reach_every_tier),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
