/*
 * The audit: facts in, and the ledger, findings and verdict out. Pure: one set of rules serves the
 * command line and the collector. One thread at a time.
 */
#pragma once

#include "tally/audit/result.h"
#include "tally/wire/selection.h"

/* Half a default window. NTP holds milliseconds, and an upload takes well under a second. */
#define TALLY_MOST_SKEW_NS (5 * NS_PER_S)

typedef struct TallyAudit TallyAudit;

/* One event of one source: an unbroken run of one capture on one host. */
struct tally_audit_entry {
	uint64_t source; /* entries with equal source and position are added together */
	const char *host;
	const char *event;
	unsigned position; /* among its batch's readings */
	unsigned group;
	const struct tally_facts *facts;
	const char *problem; /* why it did not open or run; may be NULL */
	const char *unit;    /* as in its reading; may be NULL */
	double unit_scale;
	const char *weight_unit; /* as in its reading; NULL if that has none */
	/*
	 * If the answer shows only some of its label sets, the sum of their facts; else NULL.
	 * Findings about stacks and names are judged on these.
	 */
	const struct tally_facts *selected;
};

TallyAudit *tally_audit_new(void);
void tally_audit_free(TallyAudit *audit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyAudit, tally_audit_free)

void tally_audit_add(TallyAudit *audit, const struct tally_audit_entry *entry);
/*
 * Adds a source's cgroup-cpu or cgroup-throttled as a witness: it leads to findings, but is not
 * among the result's events. Adding a batch or a selection does this too.
 */
void tally_audit_add_cgroups(TallyAudit *audit, const struct tally_audit_entry *entry);
void tally_audit_add_batch(TallyAudit *audit, const Tally__Batch *batch);
void tally_audit_add_selection(TallyAudit *audit, const TallySelection *selection);
void tally_audit_add_coverage(TallyAudit *audit, const struct tally_audit_coverage *coverage);

/* Says that the answer leaves out imports, since it holds agents' samples. */
void tally_audit_set_imports_left_out(TallyAudit *audit, size_t n_imports);
/* Says that data of the range from before that time was erased sooner than the retention says. */
void tally_audit_set_expired(TallyAudit *audit, int64_t before_unix_ns);
/* Says that the answer may lack data, because that was damaged in the store. */
void tally_audit_set_damaged(TallyAudit *audit);

TallyAuditResult *tally_audit_evaluate(const TallyAudit *audit);
/* For repeats of one measurement, which are also compared with each other. */
TallyRunsResult *tally_audit_evaluate_runs(const TallyAudit *const *audits, size_t n_runs);
