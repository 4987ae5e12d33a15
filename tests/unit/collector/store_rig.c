#include "tests/unit/collector/store_rig.h"

#include <glib/gstdio.h>
#include <math.h>

#include "tally/wire/builder.h"
#include "tests/support/unit.h"

static bool has_role(const struct recipe *recipe)
{
	return !recipe->released && recipe->host % 3 == 2;
}

static void declare_labels(TallyBuilder *builder, const struct recipe *recipe)
{
	const char *role = recipe->released || has_role(recipe) ? NULL : "role";

	tally_builder_declare_labels(
		builder, (const char *[]){ "comm", recipe->services ? "service_name" : "cgroup",
					   "unit", "container", "pod", role, NULL });
}

/* Samples have the first three. */
static uint32_t add_label_set(TallyBuilder *builder, unsigned which)
{
	static const char *const values[][6] = { { "app", "/a", "a.service", NULL, NULL, "web" },
						 { "db", "/b", NULL, "c0ffee", "pod-1", "db" },
						 { "o'b\"\\\xff", "/a" },
						 { NULL, "/b", NULL, NULL, "pod-1", "web" } };

	return tally_builder_add_label_set(builder, values[which]);
}

static void add_count(TallyBuilder *builder, GRand *random, unsigned reading, uint32_t label_set)
{
	uint64_t count = g_rand_int(random), turns = g_rand_int_range(random, 1, 3);

	tally_builder_add_count(builder, reading,
				&(struct tally_count){ label_set, count, 10 * NS_PER_S,
						       10 * NS_PER_S / turns, count * turns });
}

static void add_accounts(TallyBuilder *builder, GRand *random, unsigned n_cgroups)
{
	for (unsigned account = 0; n_cgroups && account < 6; account++) {
		g_autofree char *event = g_strdup_printf("account-%u", account);

		tally_builder_add_reading(builder, event)->group = (4 + account) / 2;
		for (unsigned i = 0; i < n_cgroups; i++) {
			g_autofree char *cgroup = g_strdup_printf("/many/%u", i);

			add_count(builder, random, 4 + account,
				  tally_builder_add_label_set(builder,
							      (const char *[6]){ NULL, cgroup }));
		}
	}
}

static void add_row(TallyBuilder *builder, GRand *random, const struct recipe *recipe,
		    unsigned reading)
{
	static const Tally__Ending endings[] = { TALLY_ENDING(ROOT),	TALLY_ENDING(ROOT),
						 TALLY_ENDING(ROOT),	TALLY_ENDING(MISSING),
						 TALLY_ENDING(NO_RULE), TALLY_ENDING(DEPTH) };
	uint32_t locations[4], depth = g_rand_int_range(random, 0, 5);
	struct tally_sample sample;

	for (uint32_t i = 0; i < depth; i++) {
		uint64_t which = g_rand_int_range(random, 0, recipe->vocabulary ?: 12);
		g_autofree char *name = g_strdup_printf("f%u", (unsigned)which);
		struct tally_function function = { TALLY_FILE(USER), "abcd", "app", which * 256,
						   which % 5 ? name : "" };

		if (!recipe->released && which % 4 == 3)
			function = (struct tally_function){ TALLY_FILE(PYTHON),
							    "",
							    "python3",
							    0,
							    name,
							    which % 8 == 3 ? "a.py" : "b.py",
							    which };
		locations[i] = tally_builder_add_location(
			builder, 0, &function, function.start + g_rand_int_range(random, 0, 3));
	}
	sample.node = tally_builder_add_stack(builder, locations, depth);
	sample.label_set = add_label_set(builder, g_rand_int(random) % 3);
	sample.cpu = g_rand_int_range(random, -1, 3) * 40 % 79;
	sample.cpu = MAX(sample.cpu, -1);
	sample.ending = endings[g_rand_int(random) % G_N_ELEMENTS(endings)];
	sample.count = recipe->period ? 1 : g_rand_int_range(random, 1, 200);
	sample.weight = sample.count * (recipe->period ?: 100);
	if (g_rand_int(random) % 4 == 0)
		sample.weight += g_rand_int_range(random, -50, 500);
	assert_true(tally_builder_add_sample(builder, reading, &sample));
}

TallyBatch *recipe_bake(const struct recipe *recipe)
{
	static const char *const events[] = { "context-switches", "cpu-clock", "page-faults",
					      "cpu-clock" };
	g_autoptr(GRand) random = g_rand_new_with_seed(recipe->host * 100003 + recipe->sequence);
	g_autoptr(TallyBuilder) builder = tally_builder_new();
	g_autofree char *host = g_strdup_printf("host-%u", recipe->host);
	uint32_t agent[4] = { recipe->host, 1 }, run[4] = { recipe->host, 2, recipe->run };
	Tally__Label zone = TALLY__LABEL__INIT, role = TALLY__LABEL__INIT,
		     *labels[] = { &zone, &role };
	Tally__HostState state = TALLY__HOST_STATE__INIT;
	g_autoptr(GBytes) packed = NULL;
	Tally__Batch *message;
	TallyBatch *batch;

	declare_labels(builder, recipe);
	for (unsigned i = 0; i < G_N_ELEMENTS(events); i++) {
		Tally__Reading *reading = tally_builder_add_reading(builder, events[i]);

		reading->group = i / 2;
		reading->flags = TALLY_FLAG(OPENED) | (i ? TALLY_FLAG(SAMPLED) : 0);
		reading->count = reading->estimate = g_rand_int(random);
		reading->enabled_ns = reading->running_ns = 10 * NS_PER_S;
		reading->lost = g_rand_int_range(random, 0, 3);
		for (unsigned row = 0; i && row < (i == 1 ? recipe->rows : 2); row++)
			add_row(builder, random, recipe, i);
	}
	for (unsigned i = 0; !recipe->released && i < 4; i++)
		add_count(builder, random, i % 2, add_label_set(builder, i / 2 * 3));
	add_accounts(builder, random, recipe->cgroups);
	if (recipe->unit) {
		tally_builder_reading(builder, 2)->weight_unit = tally_bytes(recipe->unit);
		tally_builder_reading(builder, 2)->aggregation = TALLY_AGGREGATION(LEVEL);
	}
	message = tally_builder_finish(builder);
	message->imported = recipe->imported;
	message->version = TALLY_WIRE_VERSION;
	message->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)agent };
	message->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, (uint8_t *)run };
	message->sequence = message->window = recipe->sequence;
	message->host = tally_bytes(host);
	message->capture = tally_bytes(recipe->capture ?: "default");
	message->start_unix_ns = recipe->start_ns;
	message->duration_ns = 10 * NS_PER_S;
	message->last = recipe->last;
	zone.name = tally_bytes("zone");
	zone.value = tally_bytes(recipe->host % 2 ? "b" : "a");
	role.name = tally_bytes("role");
	role.value = tally_bytes("web");
	message->labels = labels;
	message->n_labels = 1 + has_role(recipe);
	state.cpus = recipe->sequence % 100 + 1;
	state.kernel = tally_bytes("6.1");
	message->state = &state;
	packed = recipe->stub ? tally_batch_pack_stub(message) : tally_batch_pack(message);
	batch = tally_batch_decode(packed, NULL);
	assert_non_null(batch);
	return batch;
}

static void assert_no_error(const GError *error)
{
	if (error)
		fail_msg("%s", error->message);
}

void rig_reopen(struct rig *rig)
{
	GError *error = NULL;

	g_clear_pointer(&rig->store, store_close);
	rig->store = store_open(&rig->options, &error);
	assert_no_error(error);
}

int rig_setup(void **state)
{
	const char *clickhouse = g_getenv("TALLY_TEST_CLICKHOUSE");
	struct rig *rig = *state = g_new0(struct rig, 1);

	rig->options.data_dir = g_dir_make_tmp("tally-store-XXXXXX", NULL);
	rig->options.retention_ns = 30 * DAY;
	rig->options.raw_retention_ns = DAY;
	if (clickhouse) {
		rig->options.clickhouse_url = g_strdup_printf("%s/test_%08x%08x", clickhouse,
							      g_random_int(), g_random_int());
		rig->options.clickhouse_cluster = g_getenv("TALLY_TEST_CLICKHOUSE_CLUSTER");
	}
	rig->now_ns = tally_unix_ns();
	rig->model = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					   (GDestroyNotify)tally_batch_free);
	rig_reopen(rig);
	return 0;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GDir) folder = NULL;

	store_close(rig->store);
	folder = g_dir_open(rig->options.data_dir, 0, NULL);
	for (const char *name; (name = g_dir_read_name(folder));) {
		g_autofree char *path = g_build_filename(rig->options.data_dir, name, NULL);

		g_remove(path);
	}
	g_rmdir(rig->options.data_dir);
	g_free((char *)rig->options.data_dir);
	g_free((char *)rig->options.clickhouse_url);
	g_hash_table_unref(rig->model);
	g_free(rig);
	return 0;
}

static void remember(struct rig *rig, const struct recipe *recipe, TallyBatch *batch)
{
	g_hash_table_replace(rig->model,
			     g_strdup_printf("%u %u %s", recipe->host, recipe->run,
					     tally_digits(recipe->sequence).text),
			     batch);
}

void rig_expect(struct rig *rig, const struct recipe *recipe)
{
	remember(rig, recipe, recipe_bake(recipe));
}

Tally__Outcome rig_put(struct rig *rig, const struct recipe *recipe, GError **error)
{
	g_autoptr(TallyBatch) batch = recipe_bake(recipe);
	struct store_item item = { batch, rig->now_ns };

	if (store_put(rig->store, &item, 1, error) && item.reason)
		tally_error_set(error, TALLY_ERROR_INVALID, "%s", item.reason);
	g_free(item.reason);
	if (item.outcome == TALLY_OUTCOME(STORED))
		remember(rig, recipe, g_steal_pointer(&batch));
	return item.outcome;
}

void rig_settle(struct rig *rig)
{
	GError *error = NULL;
	bool more = true;

	for (unsigned steps = 0; more; steps++) {
		store_maintain(rig->store, rig->now_ns, &more, &error);
		assert_no_error(error);
		assert_true(steps < 10000);
	}
}

struct store_query rig_query(struct rig *rig, int64_t from_ns, int64_t to_ns, int64_t step_ns)
{
	struct store_query query = { from_ns, to_ns, step_ns, .event = "cpu-clock" };

	assert_true(store_plan(rig->store, &query, NULL));
	return query;
}

/* Sums by text. Stacks use the first two sums of the facts. */
struct answer {
	GTree *lines;
	TallyTree *tree;
	size_t n_values;
	bool migrated; /* release 1 did not store the facts from HIGH_KEPT on */
};

static int compare_text(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

static struct answer answer_new(void)
{
	return (struct answer){ g_tree_new_full(compare_text, NULL, g_free, g_free) };
}

static struct tally_facts *answer_line(struct answer *answer, const char *key)
{
	if (!g_tree_lookup(answer->lines, key))
		g_tree_insert(answer->lines, g_strdup(key), g_new0(struct tally_facts, 1));
	return g_tree_lookup(answer->lines, key);
}

static char *answer_finish(struct answer *answer, bool whole_facts)
{
	GString *out = g_string_new(NULL);

	for (GTreeNode *at = g_tree_node_first(answer->lines); at; at = g_tree_node_next(at)) {
		const struct tally_facts *facts = g_tree_node_value(at);

		g_string_append(out, g_tree_node_key(at));
		for (size_t i = 0; i < (whole_facts ? TALLY_SUMS : 2); i++)
			g_string_append_printf(out, " %s", tally_digits(facts->sum[i]).text);
		for (size_t i = 0; whole_facts && i < TALLY_LOWS; i++)
			g_string_append_printf(out, " %s", tally_digits(facts->low[i]).text);
		for (size_t i = 0; whole_facts && i < (answer->migrated ? HIGH_KEPT : TALLY_HIGHS);
		     i++)
			g_string_append_printf(out, " %s", tally_digits(facts->high[i]).text);
		if (whole_facts)
			g_string_append_printf(out, " %x %.0f", (unsigned)facts->flags,
					       log(1 + facts->real[0]) * 100);
		g_string_append_c(out, '\n');
	}
	g_tree_unref(answer->lines);
	return g_string_free(out, false);
}

static void prepend_frame(GString *stack, const struct tally_function *function)
{
	g_autofree char *frame =
		g_strdup_printf(";%d/%s/%s+%u/%s/%s:%u", function->kind, function->build_id,
				function->file, (unsigned)function->start, function->name,
				function->source_file, function->start_line);

	g_string_prepend(stack, frame);
}

static void add_stack(struct answer *answer, const char *const *values, int64_t bucket_ns,
		      const char *stack, u128 samples, u128 weight)
{
	g_autoptr(GString) key = g_string_new(NULL);
	struct tally_facts *line;

	for (size_t i = 0; i < answer->n_values; i++)
		g_string_append_printf(key, "%s|", values[i]);
	g_string_append_printf(key, "%s|%s", tally_digits(bucket_ns).text, stack);
	line = answer_line(answer, key->str);
	line->sum[0] += samples;
	line->sum[1] += weight;
}

static bool take_group(void *context, const struct store_group *group, GError **error)
{
	struct answer *answer = context;
	size_t n;

	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		g_autoptr(GString) stack = g_string_new(NULL);

		for (uint32_t at = row->node; at;) {
			const struct tally_tree_node *node =
				&tally_tree_nodes(answer->tree, &n)[at];

			prepend_frame(stack,
				      &tally_tree_functions(answer->tree, &n)[node->function]);
			at = node->parent;
		}
		add_stack(answer, group->values, group->bucket_ns, stack->str, row->samples,
			  row->weight);
	}
	return true;
}

char *rig_stacks(struct rig *rig, const struct store_query *query, const char *const *by,
		 bool with_tree)
{
	g_autoptr(TallyTree) tree = with_tree ? tally_tree_new() : NULL;
	struct answer answer = answer_new();
	GError *error = NULL;

	answer.tree = tree;
	answer.n_values = g_strv_length((GStrv)by);
	store_stacks(rig->store, query, by, tree, take_group, &answer, &error);
	assert_no_error(error);
	return answer_finish(&answer, false);
}

static char *facts_key(const char *host, const char *capture, const char *run,
		       const struct store_facts *row)
{
	return g_strdup_printf("%s %s %s %s %u %u %d %s %s %d", host, capture, run, row->event,
			       row->position, row->group, row->primary,
			       tally_digits(row->bucket_ns).text, row->measure.unit,
			       row->measure.aggregation);
}

static bool take_facts(void *answer, const struct store_facts *row, GError **error)
{
	g_autofree char *key =
		facts_key(row->source->host, row->source->capture, row->source->run + 16, row);

	assert_null(g_tree_lookup(((struct answer *)answer)->lines, key));
	*answer_line(answer, key) = row->facts;
	return true;
}

char *rig_facts(struct rig *rig, const struct store_query *query)
{
	struct answer answer = answer_new();
	GError *error = NULL;

	answer.migrated = rig->migrated;
	store_facts(rig->store, query, take_facts, &answer, &error);
	assert_no_error(error);
	return answer_finish(&answer, true);
}

static void add_series_facts(struct answer *answer, const char *host,
			     const struct store_series_facts *row)
{
	g_autoptr(GString) key = g_string_new(NULL);

	g_string_printf(key, "%s %s %s %d %s", host, row->event, row->measure.unit,
			row->measure.aggregation, tally_digits(row->bucket_ns).text);
	for (size_t i = 0; i < row->labels.n_labels; i++)
		g_string_append_printf(key, " %s=%s", row->labels.labels[i].name,
				       row->labels.labels[i].value);
	tally_facts_add(answer_line(answer, key->str), &row->facts);
}

static bool take_series_facts(void *answer, const struct store_series_facts *row, GError **error)
{
	add_series_facts(answer, row->source->host, row);
	return true;
}

char *rig_series_facts(struct rig *rig, const struct store_query *query)
{
	struct answer answer = answer_new();
	GError *error = NULL;

	store_series_facts(rig->store, query, take_series_facts, &answer, &error);
	assert_no_error(error);
	return answer_finish(&answer, true);
}

/*
 * The model knows its labels by heart, and shares no code with the store. NULL for one of samples
 * if `set` is NULL, and likewise for the CPU.
 */
static const char *model_label(const char *name, const TallyBatch *batch,
			       const struct tally_label_set *set, const char *cpu)
{
	static const char *const of_samples[] = { "comm", "cgroup", "pod", "role", NULL };
	const Tally__Batch *message = batch->message;

	if (g_str_equal(name, "host") || g_str_equal(name, "capture"))
		return tally_str(*name == 'h' ? message->host : message->capture);
	for (size_t i = 0; i < message->n_labels; i++)
		if (g_str_equal(name, tally_str(message->labels[i]->name)))
			return tally_str(message->labels[i]->value);
	if (g_strv_contains(of_samples, name))
		return set ? tally_label_set_value(set, name) : NULL;
	return g_str_equal(name, "cpu") ? cpu : "";
}

static bool model_accepts(const struct store_query *query, const TallyBatch *batch,
			  const struct tally_label_set *set, const char *cpu)
{
	const Tally__Batch *message = batch->message;

	if (message->start_unix_ns < query->from_ns || message->start_unix_ns >= query->to_ns ||
	    (query->captures && !g_strv_contains(query->captures, tally_str(message->capture))) ||
	    (query->without_imports && message->imported) ||
	    (query->only_imports && !message->imported))
		return false;
	for (const char *const *name = query->match ? tally_selector_labels(query->match) : NULL;
	     name && *name; name++) {
		const char *value = model_label(*name, batch, set, cpu);

		if (value && !tally_selector_accepts(query->match, *name, value))
			return false;
	}
	return true;
}

static int64_t model_bucket(const struct store_query *query, const TallyBatch *batch)
{
	return query->step_ns ? batch->message->start_unix_ns / query->step_ns * query->step_ns
			      : query->from_ns;
}

static void model_stacks(struct answer *answer, const struct store_query *query,
			 const char *const *by, const TallyBatch *batch, bool with_tree)
{
	const struct tally_samples *samples =
		&batch->samples[tally_batch_find_reading(batch->message, query->event)];

	for (const struct tally_sample *row = samples->rows; row < samples->rows + samples->n_rows;
	     row++) {
		g_autofree char *cpu =
			row->cpu < 0 ? g_strdup("") : g_strdup_printf("%d", row->cpu);
		const char *marker = tally_ending_marker(row->ending), *values[4] = { NULL };
		const struct tally_label_set *set = &batch->label_sets[row->label_set];
		g_autoptr(GString) stack = g_string_new(NULL);

		if (!model_accepts(query, batch, set, cpu))
			continue;
		for (uint32_t at = row->node; with_tree && at; at = batch->nodes[at].parent)
			prepend_frame(stack,
				      &batch->functions[batch->locations[batch->nodes[at].location]
								.function]);
		if (with_tree && marker)
			prepend_frame(stack, &(struct tally_function){ 0, "", "", 0, marker, "" });
		for (size_t i = 0; by[i]; i++)
			values[i] = model_label(by[i], batch, set, cpu);
		add_stack(answer, values, model_bucket(query, batch), stack->str, row->count,
			  row->weight);
	}
}

static struct store_measure model_measure(const Tally__Reading *reading)
{
	return (struct store_measure){ tally_str(reading->weight_unit), reading->aggregation };
}

struct model_reading {
	struct answer *answer;
	const struct store_query *query;
	const TallyBatch *batch;
	const Tally__Reading *reading;
};

static void model_label_set(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	const struct model_reading *of = context;
	const struct tally_label_set *set = &of->batch->label_sets[label_set];

	if (model_accepts(of->query, of->batch, set, NULL))
		add_series_facts(of->answer, tally_str(of->batch->message->host),
				 &(struct store_series_facts){ NULL, tally_str(of->reading->event),
							       model_measure(of->reading), *set,
							       model_bucket(of->query, of->batch),
							       *facts });
}

static void model_series_facts(struct answer *answer, const struct store_query *query,
			       const TallyBatch *batch)
{
	for (unsigned i = 0; i < batch->message->n_readings; i++) {
		struct model_reading of = { answer, query, batch, batch->message->readings[i] };

		if (i != 3 &&
		    (!query->event || g_str_equal(query->event, tally_str(of.reading->event))))
			tally_facts_of_label_sets(batch, i, model_label_set, &of);
	}
}

static void model_facts(struct answer *answer, const struct store_query *query,
			const TallyBatch *batch)
{
	const Tally__Batch *message = batch->message;
	g_autofree char *run = g_strdup_printf("%02x00000000000000", message->run_id.data[8]);

	for (unsigned i = 0; i < message->n_readings && model_accepts(query, batch, NULL, NULL);
	     i++) {
		struct store_facts row = { NULL,
					   tally_str(message->readings[i]->event),
					   i,
					   i / 2,
					   i != 3,
					   model_bucket(query, batch),
					   .measure = model_measure(message->readings[i]) };
		g_autofree char *key =
			facts_key(tally_str(message->host), tally_str(message->capture), run, &row);

		tally_facts_of(&row.facts, message, i, 0);
		if (!query->event || g_str_equal(query->event, row.event))
			tally_facts_add(answer_line(answer, key), &row.facts);
	}
}

/* Takes both. */
static void assert_same_lines(char *actual, char *expected)
{
	size_t line = 0;

	for (size_t at = 0; actual[at] == expected[at] && actual[at]; at++)
		line = actual[at] == '\n' ? at + 1 : line;
	if (!g_str_equal(actual, expected))
		fail_msg("the store says\n%.500s\nand the model\n%.500s", actual + line,
			 expected + line);
	g_free(actual);
	g_free(expected);
}

void rig_check(struct rig *rig, const struct store_query *query, const char *const *by)
{
	g_autoptr(GList) batches = g_hash_table_get_values(rig->model);
	struct answer facts = answer_new();

	facts.migrated = rig->migrated;
	for (GList *at = batches; at; at = at->next)
		model_facts(&facts, query, at->data);
	assert_same_lines(rig_facts(rig, query), answer_finish(&facts, true));
	if (!rig->migrated) {
		struct answer series = answer_new();

		for (GList *at = batches; at; at = at->next)
			model_series_facts(&series, query, at->data);
		assert_same_lines(rig_series_facts(rig, query), answer_finish(&series, true));
	}
	for (int with_tree = 0; query->event && with_tree < 2; with_tree++) {
		struct answer stacks = answer_new();

		stacks.n_values = g_strv_length((GStrv)by);
		for (GList *at = batches; at; at = at->next)
			model_stacks(&stacks, query, by, at->data, with_tree);
		assert_same_lines(rig_stacks(rig, query, by, with_tree),
				  answer_finish(&stacks, false));
	}
}

void rig_check_all(struct rig *rig)
{
	struct store_query query = rig_query(rig, 0, rig->now_ns + 2 * DAY, 0);

	rig_check(rig, &query, (const char *[]){ "host", NULL });
}
