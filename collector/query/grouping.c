#include "collector/query/grouping.h"

#include "collector/store/labels.h"
#include "tally/profile/profile.h"

#define VALUE_BYTES 96 /* about what one value of one group takes, besides its text */

static guint values_hash(const void *key)
{
	guint hash = 0;

	for (const char *const *value = key; *value; value++)
		hash = hash * 1000003 + g_str_hash(*value);
	return hash;
}

Grouping grouping_new(const char *const *by)
{
	return (Grouping){ by, g_strv_length((char **)by),
			   g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
			   g_hash_table_new(values_hash, (GEqualFunc)g_strv_equal) };
}

void grouping_clear(Grouping *grouping)
{
	g_hash_table_unref(grouping->index);
	g_ptr_array_unref(grouping->groups);
}

size_t grouping_bytes(const Grouping *grouping)
{
	return grouping->groups->len * grouping->n_labels * VALUE_BYTES + grouping->text_bytes;
}

size_t grouping_add(Grouping *grouping, const char *const *values)
{
	const char *key[MAX_BY_LABELS + 1] = { NULL };
	GStrv copy;
	void *found;

	for (size_t i = 0; i < grouping->n_labels; i++)
		key[i] = values[i];
	if (g_hash_table_lookup_extended(grouping->index, key, NULL, &found))
		return GPOINTER_TO_SIZE(found);
	for (size_t i = 0; i < grouping->n_labels; i++)
		grouping->text_bytes += strlen(key[i]);
	copy = g_strdupv((char **)key);
	g_hash_table_insert(grouping->index, copy, GSIZE_TO_POINTER(grouping->groups->len));
	g_ptr_array_add(grouping->groups, copy);
	return grouping->groups->len - 1;
}

size_t grouping_add_labels(Grouping *grouping, const struct store_source *source,
			   const struct tally_label_set *set)
{
	const char *values[MAX_BY_LABELS] = { NULL };

	for (size_t i = 0; i < grouping->n_labels; i++)
		values[i] = labels_value(grouping->by[i], source,
					 set ?: &(struct tally_label_set){ 0 }, "");
	return grouping_add(grouping, values);
}

size_t grouping_replace(Grouping *grouping, size_t group, unsigned mask, const char *value)
{
	const char *const *own = grouping->groups->pdata[group];
	const char *values[MAX_BY_LABELS] = { NULL };

	for (size_t i = 0; i < grouping->n_labels; i++)
		values[i] = mask >> i & 1 ? value : own[i];
	return grouping_add(grouping, values);
}

unsigned grouping_mask(const Grouping *grouping, const char *const *names)
{
	unsigned mask = 0;

	for (size_t i = 0; i < grouping->n_labels; i++)
		mask |= (unsigned)g_strv_contains(names, grouping->by[i]) << i;
	return mask;
}

struct ranking {
	const Grouping *grouping;
	const long double *scores;
};

static int compare_groups(const void *left, const void *right, void *context)
{
	const struct ranking *ranking = context;
	size_t a = *(const size_t *)left, b = *(const size_t *)right;
	const char *const *a_values = ranking->grouping->groups->pdata[a];
	const char *const *b_values = ranking->grouping->groups->pdata[b];
	int order = COMPARE(ranking->scores[b], ranking->scores[a]);

	for (size_t i = 0; !order && a_values[i]; i++)
		order = strcmp(a_values[i], b_values[i]);
	return order;
}

GArray *grouping_rank(const Grouping *grouping, const long double *scores)
{
	GArray *ranked = g_array_new(false, false, sizeof(size_t));

	for (size_t group = 0; group < grouping->groups->len; group++)
		g_array_append_val(ranked, group);
	g_array_sort_with_data(ranked, compare_groups, &(struct ranking){ grouping, scores });
	return ranked;
}

GStrv grouping_values(const Grouping *grouping, size_t group)
{
	const char *const *values = group == GROUP_OTHER ? NULL : grouping->groups->pdata[group];
	GStrv copy = g_new0(char *, grouping->n_labels + 1);

	for (size_t i = 0; i < grouping->n_labels; i++)
		copy[i] = g_strdup(values ? values[i] : TALLY_OTHER);
	return copy;
}
