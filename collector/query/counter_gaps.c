#include "collector/query/counter_gaps.h"

static const struct reading *find_reading(const struct source_info *source, const char *event)
{
	for (size_t i = 0; i < source_info_n_readings(source); i++) {
		const struct reading *reading = source_info_reading(source, i);

		if (reading->primary && g_str_equal(reading->event, event))
			return reading;
	}
	return NULL;
}

/* Whether it has windows that start in the range, of any event. */
static bool is_in_range(const struct source_info *source, const struct store_query *query)
{
	const struct store_span *span = &source->span;

	return source->readings ||
	       (!source->has_event && span->first_start_ns < query->to_ns &&
		MAX(span->last_end_ns - span->window_ns, span->first_start_ns) >= query->from_ns);
}

static void note_hosts(TallyAudit *audit, const SourceList *sources, const char *event)
{
	g_autoptr(GHashTable) all = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];
		const struct reading *reading = find_reading(source, event);

		if (!source->selected || source->left_out ||
		    !is_in_range(source, &sources->selection->query))
			continue;
		g_hash_table_add(all, (char *)source->machine);
		if (reading && tally_estimate_of(&reading->facts).known)
			g_hash_table_add(counted, (char *)source->machine);
	}
	tally_audit_note_hosts_counted(audit, event, g_hash_table_size(counted),
				       g_hash_table_size(all));
}

/* Whether the label belongs to the samples of any source that has the event. */
static bool is_of_samples(const SourceList *sources, const char *event, const char *label)
{
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (find_reading(source, event) &&
		    g_strv_contains(source->identity.sample_labels, label))
			return true;
	}
	return false;
}

static void note_ignored_terms(TallyAudit *audit, const struct counter_reader *reader, size_t event)
{
	const TallySelector *match = reader->sources->selection->match;
	const char *name = counter_events_name(reader->events, event);
	bool is_split = counter_rows_are_split(reader, event);

	if (!match)
		return;
	for (const char *const *label = tally_selector_labels(match); *label; label++) {
		if ((!is_split || g_str_equal(*label, TALLY_CPU_LABEL)) &&
		    is_of_samples(reader->sources, name, *label)) {
			tally_audit_note_whole_counter(audit, name, *label);
			return;
		}
	}
}

void counter_gaps_note(TallyAudit *audit, const struct counter_reader *reader)
{
	for (size_t event = 0; event < reader->events->inputs->len; event++) {
		note_ignored_terms(audit, reader, event);
		note_hosts(audit, reader->sources, counter_events_name(reader->events, event));
	}
}
