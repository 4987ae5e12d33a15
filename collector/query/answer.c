#include "collector/query/answer.h"

bool answer_begin(Answer *answer, Selection *selection, GError **error)
{
	answer->selection = selection;
	answer->event = selection->query.event;
	answer->unit = answer->event ? tally_event_unit(answer->event) : NULL;
	answer->sources = source_list_read(selection, error);
	return answer->sources;
}

bool answer_finish(Answer *answer, bool empty, GError **error)
{
	answer->hosts = host_list_new(answer->sources, error);
	if (!answer->hosts)
		return false;
	answer->filtered = tally_selector_filters_samples(answer->selection->match);
	answer->audit = tally_audit_new();
	for (size_t i = 0; i < answer->hosts->items->len; i++)
		answer->n_hosts += host_add_to_audit(host_list_at(answer->hosts, i), answer->audit);
	if (empty)
		answer->available = available_captures(answer->selection, error);
	return !empty || answer->available;
}

bool answer_query(Answer *answer, Selection *selection, GError **error)
{
	return answer_begin(answer, selection, error) &&
	       answer_finish(answer, source_list_is_empty(answer->sources), error);
}

void answer_clear(Answer *answer)
{
	g_clear_pointer(&answer->audit, tally_audit_free);
	g_clear_pointer(&answer->available, g_array_unref);
	g_clear_pointer(&answer->hosts, host_list_free);
	g_clear_pointer(&answer->sources, source_list_free);
}

bool answer_unfiltered_total(const Answer *answer, enum tally_value value, u128 total, u128 *whole,
			     GError **error)
{
	Selection selection = *answer->selection;

	selection.query.event = answer->event;
	*whole = 0;
	if (selection.match &&
	    !selection_unfiltered_total(&selection, value == VALUE_SAMPLES, whole, error))
		return false;
	*whole = MAX(*whole, total);
	return true;
}
