/*
 * The raw facts of one event, in a form that adds across windows and hosts.
 *
 * Stores keep the four arrays by position and know nothing of their meaning, so a new fact goes at
 * the end of its enum, and reads as 0 in older rows.
 */
#pragma once

#include "tally/wire/batch.h"

enum tally_sum {
	SUM_WINDOWS,
	SUM_STUBS,
	SUM_ENDS, /* windows marked `last` */
	SUM_COVERED_NS,
	SUM_STATE_NS,	 /* covered by windows that have a HostState */
	SUM_CAPACITY_NS, /* that time, times the CPUs */
	SUM_BUSY_NS,
	SUM_AGENT_CPU_NS,
	SUM_COUNT,
	SUM_ENABLED_NS,
	SUM_RUNNING_NS,
	SUM_ESTIMATE,
	SUM_UNSCHEDULED_NS,
	SUM_KEPT,
	SUM_KEPT_WEIGHT,
	SUM_LOST,
	SUM_LOST_WEIGHT,
	SUM_DROPPED,
	SUM_DROPPED_WEIGHT,
	SUM_EXCLUDED,
	SUM_EXCLUDED_WEIGHT,
	SUM_THROTTLES,
	SUM_THROTTLED_NS,
	SUM_EXITED_TASKS,
	SUM_EXITED_BOUND,
	SUM_CLOSED_BOUND,
	SUM_UNNAMED_WEIGHT,
	SUM_SIDEBAND_LOST,
	SUM_SHED,
	SUM_ENDING, /* the first of 16, indexed by Tally__Ending */
	SUM_LAST_ENDING = SUM_ENDING + 15,
	SUM_FILTERED,
	SUM_OVERFLOWED,
	SUM_OVERFLOWED_WEIGHT,
	SUM_SNAPSHOTS, /* of a level, which is its sums over this; 0 for an event that adds up */
	SUM_ESTIMATED_WEIGHT, /* of the kept weight, what scaling added for thinned samples */
	SUM_THINNED,	      /* of the shed samples, those that the kept ones stand for */
	SUM_THINNED_WEIGHT,
	SUM_FILTERED_WEIGHT, /* 0 in data of version 1 */
	SUM_INTERPOLATED_NS, /* covered by windows whose counts are parts of one late read */
	SUM_IDLE_NS,
	SUM_STEAL_NS,
	SUM_IRQ_NS,
	SUM_THROTTLED_WEIGHT,
	SUM_IDLE_THROTTLED_NS,
	SUM_CONTEXT_SWITCHES, /* of the whole host */
	SUM_EXITED_SAMPLED,
	SUM_UNLABELLED,
	SUM_RUNTIME_GAP, /* the first of 6, indexed by Tally__RuntimeGap: samples kept */
	SUM_LAST_RUNTIME_GAP = SUM_RUNTIME_GAP + 5,
	SUM_LOOKS,
	SUM_SAMPLED_RUNNING_NS,
	SUM_SCHEDULER_RUNNING_NS,
	SUM_SAMPLED_RUNNABLE_NS,
	SUM_SCHEDULER_RUNNABLE_NS,
	SUM_CGROUPS_MERGED,
	TALLY_SUMS
};

/* Minimums. 0 means that there was none. */
enum tally_low { LOW_START_NS, LOW_WINDOW, LOW_PERIOD, TALLY_LOWS };

enum tally_high {
	HIGH_END_NS,
	HIGH_WINDOW,
	HIGH_DURATION_NS,
	HIGH_PERIOD,
	HIGH_PENDING_BOUND,
	HIGH_INSTANCES,
	HIGH_AGENT_RSS_BYTES,
	HIGH_CLOCK_AHEAD_NS, /* of the agent's clock over the collector's, at upload */
	HIGH_CLOCK_BEHIND_NS,
	HIGH_KEPT,  /* of one window, so that a wild one cannot hide in a sum */
	HIGH_COUNT, /* the same, for a sampled event */
	TALLY_HIGHS
};

enum tally_real {
	REAL_WEIGHT_SQUARES,
	REAL_RATE_SQUARES, /* each window's estimate squared, over the time that it stands for */
	REAL_LOOK_SQUARES,
	TALLY_REALS
};

/* All zeros is the sum of nothing. */
struct tally_facts {
	u128 sum[TALLY_SUMS];
	uint64_t low[TALLY_LOWS];
	uint64_t high[TALLY_HIGHS];
	double real[TALLY_REALS];
	uint64_t flags; /* the union of Tally__Flag bits */
};

/* `skew_ns` is the agent's clock less the collector's; 0 where unknown. */
void tally_facts_of(struct tally_facts *facts, const Tally__Batch *batch, size_t reading,
		    int64_t skew_ns);
void tally_facts_add(struct tally_facts *total, const struct tally_facts *more);

/* What the kept samples weighed as they were taken, before any scaling: the ledger's `sampled`. */
u128 tally_facts_sampled_weight(const struct tally_facts *facts);

struct tally_discarded {
	u128 samples, weight;
};

/*
 * What Tally dropped and cannot scale back: neither thinned, nor rejected by a filter. Version 1
 * did not weigh what a filter rejected, so there each dropped sample is taken to weigh the mean.
 * For that reason, ask for each source and add up the answers.
 */
struct tally_discarded tally_facts_discarded(const struct tally_facts *facts);

/*
 * Calls `each` once for every label set that has samples or a count in the reading. A label set's
 * facts are only those that can be told apart by label, and the rest are 0:
 *
 * - of its samples: SUM_KEPT, SUM_KEPT_WEIGHT, SUM_ESTIMATED_WEIGHT, SUM_UNNAMED_WEIGHT, the
 *   endings, the runtime gaps, HIGH_PERIOD and REAL_WEIGHT_SQUARES, which for version 1 takes the
 *   samples of a row to have equal weights;
 * - of its count: SUM_COUNT to SUM_UNSCHEDULED_NS, SUM_SAMPLED_RUNNING_NS with its HIGH_PERIOD, and
 * the flag OPENED to say that it has one.
 */
typedef void (*tally_facts_fn)(void *context, uint32_t label_set, const struct tally_facts *facts);
void tally_facts_of_label_sets(const TallyBatch *batch, size_t reading, tally_facts_fn each,
			       void *context);

/* Whether any of `names` is one of a source's sample labels that SUM_UNLABELLED's samples may lack.
 */
bool tally_labels_may_be_late(const char *const *names, const char *const *sample_labels);
