/* Rules about what the kept samples lack: callers, names and labels. */
#include <math.h>

#include "proto/audit/sample_rules.h"

#define LEAST_BAD_STACKS 20

/* Endings are counted by sample, so each stands for the account's mean weight. */
static struct harm measure_stacks(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	struct stack_counts stacks = books_stacks(facts);
	double weight = facts->sum[SUM_KEPT_WEIGHT], kept = facts->sum[SUM_KEPT];

	return (struct harm){ kept ? weight * (stacks.missing + stacks.truncated) / kept : 0,
			      weight };
}

static void explain_stacks(const struct evidence *evidence, struct tally_finding *finding)
{
	static const char *const advice[TALLY_ENDINGS] = {
		[TALLY_ENDING(MISSING)] = "see them under [no stack]; frame pointers leave more "
					  "there than --call-graph auto, or dwarf in perf",
		[TALLY_ENDING(COPY_END)] = "most are deeper than the stack copy: build with "
					   "-fno-omit-frame-pointer, or copy more",
		[TALLY_ENDING(DEPTH)] = "most are at the limit on frames, as in deep recursion",
		[TALLY_ENDING(NO_RULE)] = "most end in code with no unwind rule: build it with "
					  "unwind tables or frame pointers",
		[TALLY_ENDING(NO_FILE)] =
			"most end in a file that could not be read, or outside any",
		[TALLY_ENDING(BAD_FRAME)] = "most end at a broken frame: use --call-graph auto on "
					    "code without frame pointers",
		[TALLY_ENDING(FILE_TIMEOUT)] =
			"most end in a file whose file system, such as NFS or "
			"FUSE, does not answer: they return when it does",
	};
	const struct tally_facts *facts = &evidence->total->facts;
	struct stack_counts stacks = books_stacks(facts);
	int commonest = TALLY_ENDING(MISSING);

	for (int ending = commonest; ending < TALLY_ENDINGS; ending++)
		if (facts->sum[SUM_ENDING + ending] > facts->sum[SUM_ENDING + commonest])
			commonest = ending;
	if (stacks.missing + stacks.truncated < LEAST_BAD_STACKS)
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf(
		"%s of %s samples (%s) lack callers: %s with no stack, %s truncated",
		NUMBER(stacks.missing + stacks.truncated), NUMBER(facts->sum[SUM_KEPT]),
		PERCENT(evidence->share), NUMBER(stacks.missing), NUMBER(stacks.truncated));
	finding->advice = advice[commonest];
}

static struct harm measure_symbols(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_UNNAMED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

/* A stripped function still has the right size and place. It misleads only if its file is lost. */
static void explain_symbols(const struct evidence *evidence, struct tally_finding *finding)
{
	u128 records_lost = evidence->total->facts.sum[SUM_SIDEBAND_LOST];

	if (records_lost) {
		finding->message = g_strdup_printf(
			"%s of the weight is in functions with no name, and %s records of "
			"processes and their files were lost",
			PERCENT(evidence->share), NUMBER(records_lost));
		finding->advice = "record again when fewer processes are starting";
		return;
	}
	finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf("%s of the weight is in functions that had no name on "
					   "the host",
					   PERCENT(evidence->share));
	finding->advice =
		"install debug symbols, or send them to the collector with PUT /v1/symbols";
}

static struct harm measure_overflow(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_OVERFLOWED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

static void explain_overflow(const struct evidence *evidence, struct tally_finding *finding)
{
	finding->message = g_strdup_printf("a label had more values than one window may hold, so "
					   "%s samples (%s) have [other] for it",
					   NUMBER(evidence->total->facts.sum[SUM_OVERFLOWED]),
					   PERCENT(evidence->share));
	finding->advice = "totals are whole, but a selection by that label misses those samples: "
			  "narrow the capture with include, or shorten its windows";
}

const struct rule stacks_rule = { "stacks_missing", 0.005,	    0.20, VERDICT_DEGRADED,
				  measure_stacks,   explain_stacks, true };

const struct rule symbols_rule = { "symbols_missing", 0.05, 0.20, VERDICT_DEGRADED, measure_symbols,
				   explain_symbols,   true };

const struct rule overflow_rule = { "limit_reached", 0, 0.20, VERDICT_DEGRADED, measure_overflow,
				    explain_overflow };
