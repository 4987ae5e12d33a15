#include "collector/query/ratios.h"

#include "collector/query/event_hosts.h"
#include "collector/query/merge.h"
#include "tally/base/list.h"

#define MAX_EVENTS 16

static void add_siblings(GPtrArray *events, const struct source_info *source, unsigned group)
{
	for (size_t i = 0; i < source_info_n_readings(source) && events->len < MAX_EVENTS; i++) {
		const struct reading *reading = source_info_reading(source, i);

		if (reading->group == group && reading->primary &&
		    reading->facts.flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ)) &&
		    !g_ptr_array_find_with_equal_func(events, reading->event, g_str_equal, NULL))
			tally_list_add(events, g_strdup(reading->event));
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
	events = tally_list_new(NULL);
	tally_list_add(events, g_strdup(selection->query.event));
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		/* The events that a process pushes are sampled apart. */
		for (size_t r = 0; !source->identity.pushed && r < source_info_n_readings(source);
		     r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (reading->primary && g_str_equal(reading->event, selection->query.event))
				add_siblings(events, source, reading->group);
		}
	}
	return (GStrv)g_ptr_array_free(events, false);
}

static TallyProfile *profile_of(const Answer *answer, const char *event, GError **error)
{
	g_autoptr(TallyProfile) profile = tally_profile_new();
	g_autoptr(Symbolizer) symbolizer = symbolizer_new(profile);
	Selection one = *answer->selection;
	struct store_measure measure;

	one.query.event = event;
	if (!measure_of_event(&measure, answer->sources, event, error))
		return NULL;
	return merge_stacks(symbolizer, SIDE_MAIN, &one, measure,
			    (struct merge_options){ MERGE_FUNCTIONS }, NULL, error)
		       ? g_steal_pointer(&profile)
		       : NULL;
}

bool ratios_query(Ratios *result, Selection *selection, size_t limit, GError **error)
{
	Answer *answer = &result->answer;

	/* The leader alone decides the unit, and whether the answer is about imports. */
	if (!answer_begin(&result->leader, selection, error))
		return false;
	result->events = find_events(selection, error);
	if (!result->events)
		return false;
	result->group = *selection;
	result->group.events = result->events;
	result->group.query.event = NULL;
	if (!answer_begin(answer, &result->group, error))
		return false;
	answer->event = result->events[0];
	answer->measure = result->leader.measure;
	for (char **event = result->events; *event; event++) {
		g_autoptr(TallyProfile) profile = profile_of(answer, *event, error);

		if (!profile)
			return false;
		if (result->table)
			tally_ratio_table_add_event(result->table, profile);
		else
			result->table = tally_ratio_table_new(profile, limit);
	}
	result->total = g_array_index(result->table->totals, u128, 0);
	event_hosts_note(answer->auditing, result->leader.sources, answer->event, USE_SAMPLES);
	return answer_unfiltered_total(answer, VALUE_WEIGHT, result->total, &result->whole,
				       error) &&
	       answer_finish(answer, !result->total, error);
}

void ratios_clear(Ratios *result)
{
	answer_clear(&result->answer);
	answer_clear(&result->leader);
	g_clear_pointer(&result->table, tally_ratio_table_free);
	g_strfreev(result->events);
}
