#include "collector/query/counter_events.h"

static int compare_readings(const void *left, const void *right)
{
	const struct reading *a = left, *b = right;

	return COMPARE(a->position, b->position) ?: strcmp(a->event, b->event);
}

CounterEvents counter_events_new(const SourceList *sources)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
	CounterEvents events = { g_array_new(false, false, sizeof(struct tally_ratio_input)), NULL,
				 g_hash_table_new(g_str_hash, g_str_equal) };
	g_autoptr(GList) sorted = NULL;

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (reading->primary && !g_hash_table_contains(firsts, reading->event))
				g_hash_table_insert(firsts, (char *)reading->event,
						    (void *)reading);
		}
	}
	sorted = g_list_sort(g_hash_table_get_values(firsts), compare_readings);
	for (const GList *at = sorted; at; at = at->next) {
		const struct reading *reading = at->data;

		g_array_append_vals(events.inputs,
				    &(struct tally_ratio_input){ reading->event, reading->group },
				    1);
		g_hash_table_insert(events.index, (char *)reading->event,
				    GSIZE_TO_POINTER(events.inputs->len));
	}
	events.ratios = tally_ratios_derive((const struct tally_ratio_input *)events.inputs->data,
					    events.inputs->len);
	return events;
}

void counter_events_clear(CounterEvents *events)
{
	g_array_unref(events->inputs);
	g_array_unref(events->ratios);
	g_hash_table_unref(events->index);
}
