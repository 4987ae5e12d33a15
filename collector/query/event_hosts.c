#include "collector/query/event_hosts.h"

/* Whether it has windows that start in the range, of any event. */
static bool is_in_range(const struct source_info *source, const struct store_query *query)
{
	const struct store_span *span = &source->span;

	return source->readings ||
	       (!source->has_event && span->first_start_ns < query->to_ns &&
		MAX(span->last_end_ns - span->window_ns, span->first_start_ns) >= query->from_ns);
}

static bool is_usable(const struct tally_facts *facts, enum tally_event_use use)
{
	if (use == USE_COUNTS)
		return tally_estimate_of(facts).known;
	return facts->flags & TALLY_FLAG(OPENED) && facts->flags & TALLY_FLAG(SAMPLED);
}

void event_hosts_note(TallyAudit *audit, const SourceList *sources, const char *event,
		      enum tally_event_use use)
{
	g_autoptr(GHashTable) all = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) having = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];
		const struct reading *reading = source_info_find_reading(source, event);

		/* Imports are no fleet: each holds whatever its file had. */
		if (!source->selected || source->left_out || source->identity.imported ||
		    !is_in_range(source, &sources->selection->query))
			continue;
		g_hash_table_add(all, (char *)source->machine);
		if (reading && is_usable(&reading->facts, use))
			g_hash_table_add(having, (char *)source->machine);
	}
	tally_audit_note_hosts_having(audit, event, use, g_hash_table_size(having),
				      g_hash_table_size(all));
}
