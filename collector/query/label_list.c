#include "collector/query/label_list.h"

#include "collector/query/text_set.h"
#include "collector/store/labels.h"

#define VALUE_BYTES 96 /* about what one takes, besides its text */

struct finder {
	const Selection *selection;
	const char *label, *contains;
	GHashTable *values;
	size_t bytes;
};

static void add_value(struct finder *finder, const char *value)
{
	if (!*value || (finder->contains && !strcasestr(value, finder->contains)) ||
	    g_hash_table_contains(finder->values, value))
		return;
	text_set_add(finder->values, value);
	finder->bytes += VALUE_BYTES + strlen(value);
}

static bool check_size(const struct finder *finder, GError **error)
{
	return selection_check(finder->selection, finder->bytes, error);
}

static bool add_sampled(void *finder, const struct store_group *group, GError **error)
{
	if (group->n_rows)
		add_value(finder, group->values[0]);
	return check_size(finder, error);
}

static bool add_counted(void *context, const struct store_series_facts *row, GError **error)
{
	struct finder *finder = context;

	if (row->facts.flags & TALLY_FLAG(OPENED))
		add_value(finder, labels_value(finder->label, row->source, &row->labels, ""));
	return check_size(finder, error);
}

static bool find_values(struct finder *finder, const SourceList *sources, GError **error)
{
	const struct store_query *query = &finder->selection->query;
	Store *store = finder->selection->context->store;
	bool counted = source_list_total(sources, query->event).flags & TALLY_FLAG(BY_LABEL_SET);
	bool of_samples = false;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (!source->readings)
			continue;
		add_value(finder, source_label(&source->identity, finder->label));
		of_samples |= g_strv_contains(source->identity.sample_labels, finder->label);
	}
	return !of_samples ||
	       (store_stacks(store, query, (const char *[]){ finder->label, NULL }, NULL,
			     add_sampled, finder, error) &&
		(!counted || store_series_facts(store, query, add_counted, finder, error)));
}

static void add_name(void *name, void *value, void *names)
{
	text_set_add(names, name);
}

static void list_names(LabelList *result)
{
	g_autoptr(GHashTable) names = text_set_new(), sample_names = text_set_new();
	const SourceList *sources = result->answer.sources;

	text_set_add_all(names, (const char *[]){ "agent", "capture", "host", NULL });
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (!source->readings)
			continue;
		g_hash_table_foreach(source->identity.labels, add_name, names);
		text_set_add_all(names, source->identity.sample_labels);
		text_set_add_all(sample_names, source->identity.sample_labels);
	}
	result->names = text_set_sorted(names, SIZE_MAX);
	result->sample_names = text_set_sorted(sample_names, SIZE_MAX);
}

bool label_list_query(LabelList *result, Selection *selection, const struct label_options *options,
		      GError **error)
{
	g_autoptr(GHashTable) values = text_set_new();
	struct finder finder = { selection, options->label, options->contains, values };

	if (!answer_begin_listing(&result->answer, selection, error))
		return false;
	list_names(result);
	if (options->label) {
		if (!find_values(&finder, result->answer.sources, error))
			return false;
		result->values = text_set_sorted(values, options->limit);
		result->truncated = g_hash_table_size(values) > options->limit;
	}
	return answer_finish(&result->answer, true, error);
}

void label_list_clear(LabelList *result)
{
	answer_clear(&result->answer);
	g_strfreev(result->names);
	g_strfreev(result->sample_names);
	g_strfreev(result->values);
}
