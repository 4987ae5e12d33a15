#include "collector/query/erased.h"

#include "collector/store/tombstones.h"
#include "tally/audit/erased.h"

static bool is_in_range(int64_t from_ns, int64_t to_ns, const struct store_query *query)
{
	return from_ns < query->to_ns && to_ns > query->from_ns;
}

/* Widens `range` to the part of the query's range that it erased. False if there is none. */
static bool add_gaps(const Tombstone *tombstone, const struct store_query *query,
		     struct tally_range *range)
{
	bool found = false;

	if (!is_in_range(tombstone->gap_from_ns, tombstone->gap_to_ns, query))
		return false;
	for (unsigned i = 0; i < tombstone->sources->len; i++) {
		const struct erased_source *source =
			&g_array_index(tombstone->sources, struct erased_source, i);

		if (!is_in_range(source->gap_from_ns, source->gap_to_ns, query) ||
		    !erased_source_may_match(source, query))
			continue;
		range->from_ns = MIN(range->from_ns, MAX(source->gap_from_ns, query->from_ns));
		range->to_ns = MAX(range->to_ns, MIN(source->gap_to_ns, query->to_ns));
		found = true;
	}
	return found;
}

void erased_audit(const Selection *selection, TallyAudit *audit)
{
	g_autoptr(GPtrArray) all = tombstones_held(store_tombstones(selection->context->store));
	struct tally_range deleted = { INT64_MAX, 0 }, evicted = deleted;
	bool under_way = false;

	for (unsigned i = 0; i < all->len; i++) {
		const Tombstone *tombstone = all->pdata[i];

		if (tombstone->cause == TOMBSTONE_EVICTED)
			add_gaps(tombstone, &selection->query, &evicted);
		if (tombstone->cause == TOMBSTONE_DELETION &&
		    add_gaps(tombstone, &selection->query, &deleted))
			under_way |= tombstone->state == TOMBSTONE_ERASING;
	}
	if (deleted.to_ns)
		tally_audit_note_deleted(audit, deleted, under_way);
	if (evicted.to_ns)
		tally_audit_note_evicted(audit, evicted);
}
