#include "collector/query/text_set.h"

GHashTable *text_set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

void text_set_add(GHashTable *set, const char *text)
{
	if (!g_hash_table_contains(set, text))
		g_hash_table_add(set, g_strdup(text));
}

void text_set_add_all(GHashTable *set, const char *const *texts)
{
	for (; *texts; texts++)
		text_set_add(set, *texts);
}

GStrv text_set_sorted(GHashTable *set, size_t limit)
{
	g_autoptr(GList) texts = g_list_sort(g_hash_table_get_keys(set), (GCompareFunc)strcmp);
	g_autoptr(GStrvBuilder) sorted = g_strv_builder_new();

	for (const GList *text = texts; text && limit; text = text->next, limit--)
		g_strv_builder_add(sorted, text->data);
	return g_strv_builder_end(sorted);
}
