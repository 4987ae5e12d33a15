#include "collector/metrics/weights.h"

#include "collector/metrics/marks.h"
#include "collector/metrics/series.h"
#include "collector/query/selection.h"
#include "tally/audit/plausible.h"
#include "tally/http/metrics.h"
#include "tally/wire/selection.h"

#define OVERFLOW_METRIC "tally_collector_metric_overflow_total"
#define IMPLAUSIBLE_METRIC "tally_collector_metric_implausible_batches_total"

struct counter {
	const struct metric_rule *rule;
	RuleSeries *series;
	Marks *marks;
	int n_implausible; /* atomic: the batches that it left out */
};

struct Weights {
	Symbols *symbols;
	struct counter *counters;
	size_t n_counters;
	int n_unnamed; /* atomic: the batches whose symbols could not be read */
};

Weights *weights_new(const GPtrArray *rules, Symbols *symbols)
{
	Weights *weights = g_new(Weights, 1);

	*weights = (Weights){ symbols, g_new(struct counter, rules->len), rules->len };
	for (size_t i = 0; i < rules->len; i++) {
		const struct metric_rule *rule = rules->pdata[i];

		weights->counters[i] =
			(struct counter){ rule, rule_series_new(rule), marks_new(rule->lens) };
	}
	return weights;
}

void weights_free(Weights *weights)
{
	for (size_t i = 0; i < weights->n_counters; i++) {
		rule_series_free(weights->counters[i].series);
		marks_free(weights->counters[i].marks);
	}
	g_free(weights->counters);
	g_free(weights);
}

/* The samples of one batch that one rule selects. */
struct reading {
	const struct counter *counter;
	const TallySelection *selection;
	GHashTable *source_labels;
	size_t index; /* among the batch's readings */
};

/* `cpu` is -1 where it is unknown. */
static void add_to_series(const struct reading *reading, const struct tally_label_set *set,
			  int32_t cpu, u128 weight)
{
	char *const *labels = reading->counter->rule->labels;
	const char *values[MAX_RULE_LABELS] = { NULL };
	struct tally_digits cpu_text = tally_digits(cpu);

	if (!weight)
		return;
	for (size_t i = 0; labels[i]; i++) {
		values[i] = tally_label_set_value(set, labels[i]);
		if (cpu >= 0 && g_str_equal(labels[i], TALLY_CPU_LABEL))
			values[i] = cpu_text.text;
		if (!*values[i])
			values[i] = g_hash_table_lookup(reading->source_labels, labels[i]) ?: "";
	}
	rule_series_add(reading->counter->series, values, weight);
}

/*
 * As in a timeline, each kind of loss is a stack of one frame, whose name stands for any sample
 * label.
 */
static void add_loss(const struct reading *reading, const struct tally_facts *facts, int loss)
{
	const struct metric_rule *rule = reading->counter->rule;
	const char *name = tally_loss_name(loss), *values[MAX_RULE_LABELS] = { NULL };
	u128 weight = tally_loss_value(facts, loss, VALUE_WEIGHT);

	if (!weight || !tally_lens_keeps(rule->lens, tally_lens_mark(rule->lens, name)))
		return;
	for (size_t i = 0; rule->labels[i]; i++)
		values[i] = g_strv_contains(reading->selection->batch->sample_labels, rule->labels[i])
				    ? name
				    : g_hash_table_lookup(reading->source_labels, rule->labels[i]) ?: "";
	rule_series_add(reading->counter->series, values, weight);
}

/* `of_nodes` is NULL if the rule has no patterns. */
static void add_samples(const struct reading *reading, const uint8_t *of_nodes)
{
	const TallyBatch *batch = reading->selection->batch;
	const struct metric_rule *rule = reading->counter->rule;
	const struct tally_samples *samples = &batch->samples[reading->index];
	bool by_cpu = g_strv_contains((const char **)rule->labels, TALLY_CPU_LABEL);
	g_autofree u128 *sums = g_new0(u128, batch->n_label_sets);
	g_autofree uint8_t *of_sets = g_new0(uint8_t, batch->n_label_sets);
	uint8_t of_endings[TALLY_ENDINGS];

	for (int ending = 0; ending < TALLY_ENDINGS; ending++)
		of_endings[ending] = tally_lens_mark(rule->lens, tally_ending_marker(ending));
	for (size_t i = 0; i < batch->n_label_sets; i++)
		of_sets[i] =
			tally_lens_mark(rule->lens, tally_label_set_value(&batch->label_sets[i],
									  TALLY_PROCESS_LABEL));
	for (size_t i = 0; i < samples->n_rows; i++) {
		const struct tally_sample *sample = &samples->rows[i];
		unsigned marks = of_sets[sample->label_set] | of_endings[sample->ending] |
				 (of_nodes ? of_nodes[sample->node] : 0);

		if (!tally_lens_keeps(rule->lens, marks) ||
		    !tally_selection_has(reading->selection, sample))
			continue;
		if (by_cpu)
			add_to_series(reading, &batch->label_sets[sample->label_set], sample->cpu,
				      sample->weight);
		else
			sums[sample->label_set] += sample->weight;
	}
	for (size_t i = 0; i < batch->n_label_sets; i++)
		add_to_series(reading, &batch->label_sets[i], -1, sums[i]);
}

/* Another capture samples the same time again, so a rule must ask for it. */
static bool wants_capture(const struct metric_rule *rule, const Tally__Batch *message)
{
	return g_str_equal(tally_str(message->capture), DEFAULT_CAPTURE) ||
	       g_strv_contains(tally_selector_labels(rule->selector), "capture");
}

/* `named` is filled in by the first rule that needs it. */
static void add_to_counter(const Weights *weights, struct counter *counter, const TallyBatch *batch,
			   NamedBatch *named)
{
	const struct metric_rule *rule = counter->rule;
	int index = tally_batch_find_reading(batch->message, rule->event ?: DEFAULT_EVENT);

	if (index < 0 || !wants_capture(rule, batch->message) ||
	    batch->message->readings[index]->aggregation == TALLY_AGGREGATION(LEVEL))
		return;

	g_autofree TallySelection *selection = tally_selection_new(batch, rule->selector);
	struct tally_facts facts;

	if (!selection)
		return;
	/* A counter never falls, so one such batch would ruin its rates and its precision. */
	tally_facts_of(&facts, batch->message, index, 0);
	if (!tally_window_is_plausible(&facts, rule->event ?: DEFAULT_EVENT)) {
		g_atomic_int_inc(&counter->n_implausible);
		return;
	}

	g_autoptr(GHashTable) source_labels = tally_batch_source_labels(batch);
	struct reading reading = { counter, selection, source_labels, index };
	g_autofree uint8_t *of_nodes = NULL;

	if (tally_lens_has_patterns(rule->lens)) {
		if (!named->batch)
			*named = named_batch_new(batch, weights->symbols);
		of_nodes = marks_of_nodes(counter->marks, named);
	}
	add_samples(&reading, of_nodes);
	for (int loss = 0; selection->has_losses && loss < TALLY_LOSSES; loss++)
		add_loss(&reading, &facts, loss);
}

void weights_add_batch(void *context, const TallyBatch *batch)
{
	Weights *weights = context;
	g_auto(NamedBatch) named = { 0 };

	/* Imports and agents' samples are never added. */
	if (batch->message->imported)
		return;
	for (size_t i = 0; i < weights->n_counters; i++)
		add_to_counter(weights, &weights->counters[i], batch, &named);
	if (named.batch && !named.answers)
		g_atomic_int_inc(&weights->n_unnamed);
}

void weights_metrics(Weights *weights, GString *out)
{
	tally_metric_family(
		out, WEIGHT_METRIC, "counter",
		"The weight of the samples that a [metric] section selects, in its event's unit.");
	for (size_t i = 0; i < weights->n_counters; i++)
		rule_series_write(weights->counters[i].series, out);
	tally_metric_family(
		out, OVERFLOW_METRIC, "counter",
		"The weight that went to [other] because its rule had too many series.");
	for (size_t i = 0; i < weights->n_counters; i++)
		tally_metric_value(out, OVERFLOW_METRIC,
				   (double)rule_series_overflow(weights->counters[i].series),
				   RULE_LABEL, weights->counters[i].rule->name, NULL);
	tally_metric_family(
		out, IMPLAUSIBLE_METRIC, "counter",
		"Batches that a rule left out because no machine could have measured them.");
	for (size_t i = 0; i < weights->n_counters; i++)
		tally_metric_value(out, IMPLAUSIBLE_METRIC,
				   g_atomic_int_get(&weights->counters[i].n_implausible),
				   RULE_LABEL, weights->counters[i].rule->name, NULL);
	tally_metric(out, "tally_collector_metric_symbol_failures_total",
		     "Batches that [metric] patterns saw without uploaded symbols, which could not "
		     "be read.",
		     g_atomic_int_get(&weights->n_unnamed));
}
