/* The store's answers and the model's, both as text, for the checks of store_rig.h. */
#include <math.h>

#include "tests/support/unit.h"
#include "tests/unit/collector/store_rig.h"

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
