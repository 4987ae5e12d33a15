#include "collector/query/values.h"

#include "collector/query/answer.h"

#define VALUE_BYTES 128 /* about what one takes */

struct finder {
	const Selection *selection;
	const char *contains;
	GHashTable *values;
};

static void add_value(struct finder *finder, const char *value)
{
	if (*value && (!finder->contains || strcasestr(value, finder->contains)))
		g_hash_table_add(finder->values, g_strdup(value));
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct finder *finder = context;

	if (group->n_rows)
		add_value(finder, group->values[0]);
	return selection_check(finder->selection,
			       (size_t)g_hash_table_size(finder->values) * VALUE_BYTES, error);
}

static bool find_values(struct finder *finder, const Survey *survey, const char *label,
			GError **error)
{
	if (tally_label_is_of_sample(label))
		return store_stacks(finder->selection->archive->store, &finder->selection->query,
				    (const char *[]){ label, NULL }, NULL, add_group, finder,
				    error);
	for (size_t i = 0; i < survey->sources->len; i++) {
		const struct surveyed *source = survey->sources->pdata[i];

		if (source->readings)
			add_value(finder, source_label(&source->is, label));
	}
	return true;
}

static void add_name(void *name, void *value, void *names)
{
	g_hash_table_add(names, name);
}

static json_t *names_json(const Survey *survey)
{
	static const char *const own[] = { "agent", "capture", "cgroup", "comm", "container",
					   "cpu",   "host",    "pod",	 "unit" };
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
		g_hash_table_add(names, (char *)own[i]);
	for (size_t i = 0; i < survey->sources->len; i++) {
		const struct surveyed *source = survey->sources->pdata[i];

		if (source->readings)
			g_hash_table_foreach(source->is.labels, add_name, names);
	}
	return answer_sorted_texts(names, SIZE_MAX);
}

json_t *values_answer(const Survey *survey, const char *label, const char *contains, size_t limit,
		      GError **error)
{
	g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct finder finder = { survey->selection, contains, values };
	json_t *answer;

	if (label && !find_values(&finder, survey, label, error))
		return NULL;
	/* What is available is half of this answer, so it is listed as for an empty one. */
	answer = answer_new(survey, true, error);
	if (!answer)
		return NULL;
	json_object_set_new(answer, "labels", names_json(survey));
	if (label) {
		json_object_set_new(answer, "values", answer_sorted_texts(values, limit));
		json_object_set_new(answer, "truncated",
				    json_boolean(g_hash_table_size(values) > limit));
	}
	return answer;
}
