#include "collector/query/counter_events.h"

static int compare_readings(const void *left, const void *right)
{
	const struct reading *a = left, *b = right;

	return COMPARE(a->position, b->position) ?: strcmp(a->event, b->event);
}

/* The first primary reading of each event, in order. */
static GList *first_readings(const SourceList *sources)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; !source->left_out && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (reading->primary && !g_hash_table_contains(firsts, reading->event))
				g_hash_table_insert(firsts, (char *)reading->event,
						    (void *)reading);
		}
	}
	return g_list_sort(g_hash_table_get_values(firsts), compare_readings);
}

bool counter_events_init(CounterEvents *events, const SourceList *sources, GError **error)
{
	g_autoptr(GList) firsts = first_readings(sources);

	events->inputs = g_array_new(false, false, sizeof(struct tally_ratio_input));
	events->details = g_array_new(false, false, sizeof(struct counter_event));
	events->index = g_hash_table_new(g_str_hash, g_str_equal);
	for (const GList *at = firsts; at; at = at->next) {
		const struct reading *reading = at->data;
		uint64_t flags = source_list_total(sources, reading->event).flags;
		struct tally_ratio_input input = { reading->event, reading->group,
						   .in_slots = flags & TALLY_FLAG(SLOTS) };
		struct counter_event event = { .has_label_sets = flags & TALLY_FLAG(BY_LABEL_SET) };

		if (!measure_of_event(&event.measure, sources, reading->event, error))
			return false;
		g_array_append_val(events->inputs, input);
		g_array_append_val(events->details, event);
		g_hash_table_insert(events->index, (char *)reading->event,
				    GSIZE_TO_POINTER(events->inputs->len));
	}
	events->ratios = tally_ratios_derive((const struct tally_ratio_input *)events->inputs->data,
					     events->inputs->len);
	return true;
}

void counter_events_clear(CounterEvents *events)
{
	g_clear_pointer(&events->inputs, g_array_unref);
	g_clear_pointer(&events->details, g_array_unref);
	g_clear_pointer(&events->ratios, g_array_unref);
	g_clear_pointer(&events->index, g_hash_table_unref);
}
