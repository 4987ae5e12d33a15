#include "collector/query/ratios.h"

#include "collector/query/merge.h"

#define MAX_EVENTS 16

static void add_siblings(GPtrArray *events, const struct source_info *source, unsigned group)
{
	for (size_t i = 0; i < source_info_n_readings(source) && events->len < MAX_EVENTS; i++) {
		const struct reading *reading = source_info_reading(source, i);

		if (reading->group == group && reading->primary &&
		    reading->facts.flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ)) &&
		    !g_ptr_array_find_with_equal_func(events, reading->event, g_str_equal, NULL))
			g_ptr_array_add(events, g_strdup(reading->event));
	}
}

/* The selection's event, then the others of its group. */
static GStrv find_events(const Selection *selection, GError **error)
{
	Selection every = *selection;
	g_autoptr(SourceList) sources = NULL;
	GPtrArray *events;

	every.events = NULL;
	every.query.event = NULL;
	sources = source_list_read(&every, error);
	if (!sources)
		return NULL;
	events = g_ptr_array_new_null_terminated(2, NULL, true);
	g_ptr_array_add(events, g_strdup(selection->query.event));
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (reading->primary && g_str_equal(reading->event, selection->query.event))
				add_siblings(events, source, reading->group);
		}
	}
	return (GStrv)g_ptr_array_free(events, false);
}

static TallyProfile *profile_of(const Selection *selection, const char *event, GError **error)
{
	g_autoptr(TallyProfile) profile = tally_profile_new();
	g_autoptr(Symbolizer) symbolizer = symbolizer_new(profile);
	Selection one = *selection;

	one.query.event = event;
	selection_allow_cuts(&one, 0);
	return merge_stacks(symbolizer, SIDE_MAIN, &one, false, error) ? g_steal_pointer(&profile)
								       : NULL;
}

bool ratios_query(Ratios *result, Selection *selection, GError **error)
{
	Answer *answer = &result->answer;

	result->events = find_events(selection, error);
	if (!result->events)
		return false;
	result->group = *selection;
	result->group.events = result->events;
	result->group.query.event = NULL;
	if (!answer_begin(answer, &result->group, error))
		return false;
	answer->event = result->events[0];
	answer->unit = tally_event_unit(answer->event);
	result->profiles = g_ptr_array_new_with_free_func((GDestroyNotify)tally_profile_free);
	for (char **event = result->events; *event; event++) {
		TallyProfile *profile = profile_of(&result->group, *event, error);

		if (!profile)
			return false;
		g_ptr_array_add(result->profiles, profile);
	}
	result->total = tally_profile_total(result->profiles->pdata[0], SIDE_MAIN, VALUE_WEIGHT);
	return answer_unfiltered_total(answer, VALUE_WEIGHT, result->total, &result->whole,
				       error) &&
	       answer_finish(answer, !result->total, error);
}

void ratios_clear(Ratios *result)
{
	answer_clear(&result->answer);
	g_clear_pointer(&result->profiles, g_ptr_array_unref);
	g_strfreev(result->events);
}
