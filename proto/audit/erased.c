#include "tally/audit/erased.h"

#include <math.h>

#include "proto/audit/books.h"
#include "proto/audit/findings.h"

static char *range_text(struct tally_range range)
{
	return g_strdup_printf(
		"from %s to %s", tally_time_text(range.from_ns / NS_PER_S * NS_PER_S).text,
		tally_time_text((range.to_ns + NS_PER_S - 1) / NS_PER_S * NS_PER_S).text);
}

void tally_audit_note_deleted(TallyAudit *audit, struct tally_range range, bool under_way)
{
	g_autofree char *when = range_text(range);
	struct tally_finding finding = {
		.code = "data_deleted",
		.verdict = under_way ? VERDICT_DEGRADED : VERDICT_SOUND,
		.message = g_strdup_printf("an admin %s data %s that this selection may have had",
					   under_way ? "is deleting" : "deleted", when),
		.advice = under_way ? "ask again once the deletion is complete"
				    : "the collector's log says what was deleted, and when",
		.share = NAN,
	};

	g_array_append_val(audit->noted, finding);
}

void tally_audit_note_evicted(TallyAudit *audit, struct tally_range range)
{
	g_autofree char *when = range_text(range);
	struct tally_finding finding = {
		.code = "limit_reached",
		.verdict = VERDICT_DEGRADED,
		.message = g_strdup_printf("a host reached the limit on sources, so some of its "
					   "shortest runs %s were erased",
					   when),
		.advice = "look for an agent that keeps restarting; the collector's log names it",
		.share = NAN,
	};

	g_array_append_val(audit->noted, finding);
}
