#include "collector/query/label_list.h"

#include "collector/query/text_set.h"

#define VALUE_BYTES 128 /* about what one takes */

struct finder {
	const Selection *selection;
	const char *contains;
	GHashTable *values;
};

static void add_value(struct finder *finder, const char *value)
{
	if (*value && (!finder->contains || strcasestr(value, finder->contains)))
		text_set_add(finder->values, value);
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct finder *finder = context;

	if (group->n_rows)
		add_value(finder, group->values[0]);
	return selection_check(finder->selection,
			       (size_t)g_hash_table_size(finder->values) * VALUE_BYTES, error);
}

static bool find_values(struct finder *finder, const SourceList *sources, const char *label,
			GError **error)
{
	if (tally_label_is_of_sample(label))
		return store_stacks(finder->selection->context->store, &finder->selection->query,
				    (const char *[]){ label, NULL }, NULL, add_group, finder,
				    error);
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->readings)
			add_value(finder, source_label(&source->identity, label));
	}
	return true;
}

static void add_name(void *name, void *value, void *names)
{
	g_hash_table_add(names, name);
}

static GStrv list_names(const SourceList *sources)
{
	static const char *const own[] = { "agent", "capture", "cgroup", "comm", "container",
					   "cpu",   "host",    "pod",	 "unit" };
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
		g_hash_table_add(names, (char *)own[i]);
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->readings)
			g_hash_table_foreach(source->identity.labels, add_name, names);
	}
	return text_set_sorted(names, SIZE_MAX);
}

bool label_list_query(LabelList *result, Selection *selection, const struct label_options *options,
		      GError **error)
{
	g_autoptr(GHashTable) values = text_set_new();
	struct finder finder = { selection, options->contains, values };

	if (!answer_begin(&result->answer, selection, error))
		return false;
	result->names = list_names(result->answer.sources);
	if (options->label) {
		if (!find_values(&finder, result->answer.sources, options->label, error))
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
	g_strfreev(result->values);
}
