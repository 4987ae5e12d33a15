#include "collector/query/columns.h"

static int compare_readings(const void *left, const void *right)
{
	const struct reading *a = left, *b = right;

	return COMPARE(a->position, b->position) ?: strcmp(a->event, b->event);
}

Columns columns_of(const Survey *survey)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
	Columns columns = { g_array_new(false, false, sizeof(struct tally_ratio_input)), NULL,
			    g_hash_table_new(g_str_hash, g_str_equal) };
	g_autoptr(GList) sorted = NULL;

	for (size_t i = 0; i < survey->sources->len; i++) {
		const struct surveyed *source = survey->sources->pdata[i];

		for (size_t r = 0; r < surveyed_n_readings(source); r++) {
			const struct reading *reading = surveyed_reading(source, r);

			if (reading->primary && !g_hash_table_contains(firsts, reading->event))
				g_hash_table_insert(firsts, (char *)reading->event,
						    (void *)reading);
		}
	}
	sorted = g_list_sort(g_hash_table_get_values(firsts), compare_readings);
	for (const GList *at = sorted; at; at = at->next) {
		const struct reading *reading = at->data;

		g_array_append_vals(columns.events,
				    &(struct tally_ratio_input){ reading->event, reading->group },
				    1);
		g_hash_table_insert(columns.index, (char *)reading->event,
				    GSIZE_TO_POINTER(columns.events->len));
	}
	columns.ratios = tally_ratios_derive((const struct tally_ratio_input *)columns.events->data,
					     columns.events->len);
	return columns;
}

void columns_clear(Columns *columns)
{
	g_array_unref(columns->events);
	g_array_unref(columns->ratios);
	g_hash_table_unref(columns->index);
}
