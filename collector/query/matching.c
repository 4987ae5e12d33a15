#include "collector/query/matching.h"

#include "collector/query/service_accounts.h"

static struct store_query query_of(const SourceList *sources, const char *event)
{
	struct store_query query = sources->selection->query;

	query.event = event;
	return query;
}

static bool add_samples(void *context, const struct store_group *group, GError **error)
{
	u128 *n_samples = context;

	for (size_t i = 0; i < group->n_rows; i++)
		*n_samples += group->rows[i].samples;
	return true;
}

bool matching_count_samples(const SourceList *sources, const char *event, u128 *n_samples,
			    GError **error)
{
	struct store_query query = query_of(sources, event);

	*n_samples = 0;
	return store_stacks(sources->selection->context->store, &query, NULL, NULL, add_samples,
			    n_samples, error);
}

static struct reading *find_reading(const struct source_info *source, const char *event)
{
	for (size_t i = 0; source && !source->left_out && i < source_info_n_readings(source); i++) {
		struct reading *reading = &g_array_index(source->readings, struct reading, i);

		if (reading->primary && g_str_equal(reading->event, event))
			return reading;
	}
	return NULL;
}

static bool add_facts(void *sources, const struct store_series_facts *row, GError **error)
{
	struct reading *reading =
		find_reading(source_list_find(sources, row->source->id), row->event);

	if (!reading)
		return true;
	tally_facts_add(reading->matching, &row->facts);
	service_accounts_note_samples(sources, row);
	return true;
}

/* Gives each reading empty matching facts, or with `known` false, none. */
static void reset_facts(SourceList *sources, const char *event, bool known)
{
	const char *const *names = tally_selector_labels(sources->selection->match);

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];
		struct reading *reading = find_reading(source, event);

		if (!reading)
			continue;
		g_clear_pointer(&reading->matching, g_free);
		if (!known)
			continue;
		reading->matching = g_new0(struct tally_facts, 1);
		reading->matching->flags = reading->facts.flags;
		if (tally_labels_may_be_late(names, source->identity.sample_labels))
			reading->matching->flags |= TALLY_FLAG(BY_LATE_LABEL);
		reading->matching->low[LOW_PERIOD] = reading->facts.low[LOW_PERIOD];
	}
}

bool matching_read_facts(SourceList *sources, const char *event, u128 n_samples, GError **error)
{
	struct store_query query = query_of(sources, event);

	reset_facts(sources, event, true);
	if (!store_series_facts(sources->selection->context->store, &query, add_facts, sources,
				error))
		return false;
	if (matching_total(sources, event).sum[SUM_KEPT] < n_samples)
		reset_facts(sources, event, false);
	return true;
}

struct tally_facts matching_total(const SourceList *sources, const char *event)
{
	struct tally_facts total = { 0 };

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct reading *reading = find_reading(sources->items->pdata[i], event);

		if (reading)
			tally_facts_add(&total, reading->matching ?: &reading->facts);
	}
	return total;
}
