/*
 * The audit: facts in, and the ledger, findings and verdict out. Pure: one set of rules serves the
 * command line and the collector. One thread at a time.
 */
#pragma once

#include "tally/base/json.h"
#include "tally/wire/facts.h"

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
};

/* What one agent should have sent over the range and did. Only a collector can know. */
struct tally_audit_coverage {
	const char *host;
	uint64_t expected_ns;
	uint64_t covered_ns;
	uint64_t batches_missing; /* holes in its numbering */
	bool silent;		  /* overdue, and neither stopped cleanly nor retired */
	int64_t skew_ns; /* of a clock that has filed all of it outside the range; else 0 */
};

TallyAudit *tally_audit_new(void);
void tally_audit_free(TallyAudit *audit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyAudit, tally_audit_free)

void tally_audit_add(TallyAudit *audit, const struct tally_audit_entry *entry);
void tally_audit_add_batch(TallyAudit *audit, const Tally__Batch *batch);
void tally_audit_add_coverage(TallyAudit *audit, const struct tally_audit_coverage *coverage);

/* The AUDIT object: verdict, findings, events and, if any was added, coverage. */
json_t *tally_audit_json(const TallyAudit *audit);
/* Its verdict alone. */
const char *tally_audit_verdict(const TallyAudit *audit);
/* {"runs", "verdict", "findings"} for repeats of one measurement. */
json_t *tally_audit_runs_json(const TallyAudit *const *audits, size_t n_runs);
/* The verdict and findings of either object, as lines for a terminal or a comment. */
void tally_audit_describe(GString *out, const json_t *audit);
