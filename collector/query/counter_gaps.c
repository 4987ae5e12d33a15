#include "collector/query/counter_gaps.h"

#include "collector/query/event_hosts.h"

/* Whether the label belongs to the samples of any source that has the event. */
static bool is_of_samples(const SourceList *sources, const char *event, const char *label)
{
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source_info_find_reading(source, event) &&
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
		event_hosts_note(audit, reader->sources, counter_events_name(reader->events, event),
				 USE_COUNTS);
	}
}
