#include "tally/wire/selection.h"

GHashTable *tally_batch_source_labels(const TallyBatch *batch)
{
	const Tally__Batch *message = batch->message;
	GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	GString *agent = g_string_new(NULL);

	for (size_t i = 0; i < message->agent_id.len; i++)
		g_string_append_printf(agent, "%02x", message->agent_id.data[i]);
	g_hash_table_insert(labels, "agent", g_string_free(agent, false));
	g_hash_table_insert(labels, "host", g_strdup(tally_str(message->host)));
	g_hash_table_insert(labels, "capture", g_strdup(tally_str(message->capture)));
	for (size_t i = 0; i < message->n_labels; i++)
		g_hash_table_insert(labels, (char *)tally_str(message->labels[i]->name),
				    g_strdup(tally_str(message->labels[i]->value)));
	return labels;
}

TallySelection *tally_selection_new(const TallyBatch *batch, const TallySelector *selector)
{
	g_autoptr(GHashTable) labels = selector ? tally_batch_source_labels(batch) : NULL;
	const char *const *names = batch->sample_labels;

	if (selector && !tally_selector_matches_source(selector, labels, names))
		return NULL;

	TallySelection *selection =
		g_malloc(sizeof(*selection) + batch->n_label_sets * sizeof(bool));

	selection->batch = batch;
	selection->selector = selector;
	selection->narrowed =
		batch->message->narrowed || tally_selector_narrows_samples(selector, names);
	selection->has_losses =
		!batch->message->without_losses &&
		tally_selector_matches_label_set(selector, &(struct tally_label_set){ 0 }, names) &&
		tally_selector_accepts(selector, "cpu", "");
	for (size_t i = 0; i < batch->n_label_sets; i++)
		selection->label_sets[i] =
			tally_selector_matches_label_set(selector, &batch->label_sets[i], names);
	return selection;
}

bool tally_selection_has(const TallySelection *selection, const struct tally_sample *sample)
{
	char cpu[16] = "";

	if (!selection->narrowed)
		return true;
	if (sample->cpu >= 0)
		g_snprintf(cpu, sizeof(cpu), "%d", sample->cpu);
	return selection->label_sets[sample->label_set] &&
	       tally_selector_accepts(selection->selector, "cpu", cpu);
}

struct sum {
	const TallySelection *selection;
	struct tally_facts *facts;
};

static void add_if_selected(void *context, uint32_t label_set, const struct tally_facts *facts)
{
	const struct sum *sum = context;

	if (sum->selection->label_sets[label_set])
		tally_facts_add(sum->facts, facts);
}

void tally_selection_facts(const TallySelection *selection, size_t reading,
			   struct tally_facts *facts)
{
	tally_facts_of(facts, selection->batch->message, reading, 0);
	if (!selection->narrowed)
		return;

	uint64_t least_period = facts->low[LOW_PERIOD];

	*facts = (struct tally_facts){ .flags = facts->flags };
	if (tally_labels_may_be_late(tally_selector_labels(selection->selector),
				     selection->batch->sample_labels))
		facts->flags |= TALLY_FLAG(BY_LATE_LABEL);
	facts->low[LOW_PERIOD] = least_period;
	tally_facts_of_label_sets(selection->batch, reading, add_if_selected,
				  &(struct sum){ selection, facts });
}
