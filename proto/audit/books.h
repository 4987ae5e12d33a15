/*
 * The books: what was added to an audit, and the sums that its rules and its JSON are made from.
 *
 * An account is one event of one source. Ledgers are split account by account, because their
 * bounds hold for one unbroken run, and only then added up for each event.
 */
#pragma once

#include "proto/audit/ledger.h"
#include "proto/audit/runtime_gaps.h"
#include "proto/audit/unnamed.h"
#include "tally/audit/audit.h"
#include "tally/audit/counter.h"

struct account {
	uint64_t source;
	unsigned position, group;
	const char *host, *event, *problem, *unit, *weight_unit;
	double unit_scale;
	struct tally_facts facts;
	struct tally_facts *selected; /* of the label sets that the answer shows; NULL for all */

	/* Set by books_close(). */
	struct ledger ledger;
	struct tally_estimate estimate;
	struct account *const *peers; /* all of its source, itself included, by position */
	size_t n_peers;
	const struct total *total;
};

struct TallyAudit {
	GHashTable *accounts;
	GArray *coverage; /* struct tally_audit_coverage */
	size_t imports_left_out;
	int64_t expired_before_ns;
	bool damaged;
	GStringChunk *text;
	TallyAudit *cgroups; /* what tally_audit_add_cgroups() was given; may be NULL */
	Unnamed *unnamed;
	GHashTable *gaps; /* see runtime_gaps.h */

	/* What the answer shows; see tally/audit/selection.h. */
	GArray *noted;	      /* struct tally_finding */
	TallyAudit *left_out; /* may be NULL */
	const char *profiled; /* in `text`, or NULL */
	bool has_shown;
	u128 shown_samples, shown_weight;
};

/* One event across all sources. An event that was asked for twice, or is in two units, has two. */
struct total {
	const char *event, *weight_unit, *problem;
	unsigned copy, position, group;
	struct tally_facts facts;
	struct ledger ledger;
	struct tally_estimate estimate;
	GPtrArray *accounts;
};

typedef struct {
	GPtrArray *accounts; /* by source and position */
	GPtrArray *totals;   /* in the order in which the events were asked for */
	const GArray *coverage;
	const TallyAudit *audit;
} Books;

/* Borrows from the audit, to which nothing may be added meanwhile. */
Books *books_close(const TallyAudit *audit);
void books_free(Books *books);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Books, books_free)

/* The facts of the account that covers most of each source, for rules about whole batches. */
const struct account *books_fullest_peer(const struct account *account);

/* Whether its unit is the nanosecond, and its samples come from a timer. */
bool books_is_clock(const struct account *account);

/* Endings from COPY_END up to this one are truncations. */
#define LAST_TRUNCATED_ENDING TALLY_ENDING(WOKE)

struct stack_counts {
	u128 complete, truncated, missing, not_wanted;
};

struct stack_counts books_stacks(const struct tally_facts *facts);
