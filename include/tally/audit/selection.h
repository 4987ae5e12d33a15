/*
 * Tells an audit what its answer shows, so that the verdict is about that and not about the hosts.
 */
#pragma once

#include "tally/audit/audit.h"

/* Says that the answer shows the stacks of `event`. */
void tally_audit_set_profiled(TallyAudit *audit, const char *event);
/* That event, or NULL. */
const char *tally_audit_profiled(const TallyAudit *audit);
/* Says how many kept samples those stacks hold after every filter, and what they weigh. */
void tally_audit_set_shown(TallyAudit *audit, u128 samples, u128 weight);
/* Whether the profiled event was only read on the samples of its group's leader. */
bool tally_audit_shows_leader_stacks(const TallyAuditResult *result);

/* In place of tally_audit_add(), for a source that is not shown because it is implausible. */
void tally_audit_leave_out(TallyAudit *audit, const struct tally_audit_entry *entry);

/* Says that `parameter` names a label that nothing has. `nearest` may be NULL. */
void tally_audit_note_unknown_label(TallyAudit *audit, const char *parameter, const char *label,
				    const char *nearest);
/* Says that a counter is shown whole, although the selector has a term about `label`. */
void tally_audit_note_whole_counter(TallyAudit *audit, const char *event, const char *label);

enum tally_event_use { USE_COUNTS, USE_SAMPLES };

/* Says how many of the selected hosts counted `event`, or sampled it. */
void tally_audit_note_hosts_having(TallyAudit *audit, const char *event, enum tally_event_use use,
				   size_t n_having, size_t n_hosts);

/* Two selected captures that measured one event on one host at the same time. */
struct tally_overlap {
	const char *host, *event, *captures[2];
};

/* Says that `n_hosts` have such captures, and gives one of them. */
void tally_audit_note_overlap(TallyAudit *audit, const struct tally_overlap *example,
			      size_t n_hosts);

struct tally_range {
	int64_t from_ns, to_ns;
};

/* A store may have to answer for a wider range than it was asked for. */
struct tally_ranges {
	struct tally_range asked, used;
};

void tally_audit_note_range(TallyAudit *audit, const struct tally_ranges *range);
/* Gives both sides of a diff. With `same_sources`, only their times differ. */
void tally_audit_note_sides(TallyAudit *audit, const struct tally_ranges *selection,
			    const struct tally_ranges *base, bool same_sources);
