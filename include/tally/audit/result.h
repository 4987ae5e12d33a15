/*
 * What an audit found, and the writers that show it. A result owns all that it points to and never
 * changes, so any thread may read it. docs/audit.md explains each figure.
 */
#pragma once

#include "tally/audit/counter.h"
#include "tally/base/json.h"

enum tally_verdict { VERDICT_SOUND, VERDICT_DEGRADED, VERDICT_SUSPECT };

struct tally_finding {
	const char *code;
	enum tally_verdict verdict; /* that it leads to. One that leaves it sound is a note */
	char *event;		    /* NULL if it is about no one event */
	char *message;
	const char *advice;
	double share;	/* NaN where unknown */
	GStrv hosts;	/* the worst first; may be NULL */
	size_t n_hosts; /* that it is about, of which `hosts` names the first few */
};

/* Where every counted event went. The terms add up to the count. */
enum tally_term {
	TERM_SAMPLED,
	TERM_LOST,
	TERM_DROPPED,
	TERM_THROTTLED,
	TERM_EXCLUDED,
	TERM_SHORT_LIVED,
	TERM_PENDING,
	TERM_UNEXPLAINED,
	LEDGER_TERMS
};

/* The whole numbers that an audit gives for each event. */
enum tally_figure {
	FIGURE_COUNT,
	FIGURE_SCALED,
	FIGURE_ENABLED_NS,
	FIGURE_RUNNING_NS,
	FIGURE_THROTTLES,
	FIGURE_THROTTLED_NS,
	FIGURE_KEPT, /* samples; known exactly if the event was sampled */
	FIGURE_LOST,
	FIGURE_DROPPED,
	FIGURE_COMPLETE, /* stacks */
	FIGURE_TRUNCATED,
	FIGURE_MISSING,
	FIGURE_PERIOD_MIN,
	FIGURE_PERIOD_MAX,
	FIGURE_LEDGER, /* the first of the terms, in the order of enum tally_term */
	TALLY_FIGURES = FIGURE_LEDGER + LEDGER_TERMS
};

/* The weight that a profile may have wrong, other than by chance or by lost and dropped samples. */
struct tally_doubt {
	double unsampled; /* counted and never sampled, so it may be any function's */
	double misplaced; /* sampled in step with tasks' starts, so perhaps on the wrong function */
};

/* For one event of one source. */
struct tally_doubt tally_facts_doubt(const struct tally_facts *facts);

/* One event over all sources. An event that was asked for twice has two. */
struct tally_event_result {
	char *event;
	char *problem;	   /* why it did not open or run; may be NULL */
	char *weight_unit; /* of its count, ledger and periods */
	unsigned group;
	bool is_level; /* its `scaled` is then the mean of its snapshots */
	bool is_wall_clock, has_amount;
	enum tally_counter_state state;
	struct {
		i128 value;
		bool known;
	} figures[TALLY_FIGURES];
	u128 endings[TALLY_ENDINGS]; /* samples kept, by why their stack ends */
	double spread;		     /* of a scaled event's rate; else NaN */
	struct tally_doubt doubt;
	/* For the wall clock: its looks, and the two accounts of running and of runnable time. */
	u128 looks, sampled_running_ns, scheduler_running_ns, sampled_runnable_ns,
		scheduler_runnable_ns;
	/* With `has_amount`, its PMU gives a scale: the scaled count in `pmu_unit`, which may be
	 * NULL. */
	double amount;
	char *pmu_unit;
};

/* What one agent should have sent over the range and did. Only a collector can know. */
struct tally_audit_coverage {
	const char *host;
	uint64_t expected_ns;
	uint64_t covered_ns;
	uint64_t batches_missing; /* holes in its numbering */
	bool silent;		  /* overdue, and neither stopped cleanly nor retired */
	int64_t skew_ns;     /* of a clock that has filed all of it outside the range; else 0 */
	uint64_t stopped_ns; /* between a clean stop and the next start; not in expected_ns */
};

#define TALLY_COVERAGE_LISTED 10

struct tally_coverage_result {
	size_t hosts; /* 0 if the audit was given no coverage */
	u128 expected_ns, covered_ns, batches_missing, silent_hosts;
	struct tally_audit_coverage worst[TALLY_COVERAGE_LISTED];
	size_t n_worst;
};

typedef struct TallyAuditResult {
	enum tally_verdict verdict;
	GArray *findings;		   /* struct tally_finding, the gravest first */
	struct tally_event_result *events; /* in the order in which they were asked for */
	size_t n_events;
	GArray *metrics; /* struct tally_ratio of those events; none is NaN */
	struct tally_coverage_result coverage;
} TallyAuditResult;

void tally_audit_result_free(TallyAuditResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyAuditResult, tally_audit_result_free)

/* Repeats of one measurement. Each kind of finding stands once, from its worst run. */
typedef struct TallyRunsResult {
	enum tally_verdict verdict;
	GArray *findings;
	TallyAuditResult **runs;
	size_t n_runs;
} TallyRunsResult;

void tally_runs_result_free(TallyRunsResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyRunsResult, tally_runs_result_free)

const char *tally_verdict_name(enum tally_verdict verdict);
/* Its key in JSON, such as "kept" or "short_lived". */
const char *tally_figure_name(enum tally_figure figure);

/* The AUDIT object of the docs. */
json_t *tally_audit_write_json(const TallyAuditResult *result);
/* {"runs", "verdict", "findings"} */
json_t *tally_runs_write_json(const TallyRunsResult *result);
/* The verdict and the findings, as lines for a terminal or a comment. */
void tally_audit_write_text(GString *out, const TallyAuditResult *result);
void tally_runs_write_text(GString *out, const TallyRunsResult *result);
