#include "tally/base/list.h"

static void terminate(GPtrArray *list)
{
	g_ptr_array_add(list, NULL);
	g_ptr_array_steal_index(list, list->len - 1);
}

GPtrArray *tally_list_new(GDestroyNotify free_item)
{
	GPtrArray *list = g_ptr_array_new_with_free_func(free_item);

	terminate(list);
	return list;
}

void tally_list_add(GPtrArray *list, void *item)
{
	tally_list_insert(list, list->len, item);
}

void tally_list_insert(GPtrArray *list, unsigned index, void *item)
{
	g_ptr_array_insert(list, (int)index, item);
	terminate(list);
}

void tally_strv_add_all(GStrvBuilder *builder, const char *const *texts)
{
	while (texts && *texts)
		g_strv_builder_add(builder, *texts++);
}
