/* Rules about what the kept samples lack: callers and labels. */
#include <math.h>

#include "proto/audit/advice.h"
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

static const char *advice_for(int ending, bool from_perf)
{
	switch (ending) {
	case TALLY_ENDING(MISSING):
		return from_perf
			       ? "see them under [no stack]; perf record --call-graph dwarf leaves "
				 "fewer there than frame pointers"
			       : advice_text(ADVICE_NO_STACK);
	case TALLY_ENDING(COPY_END):
		return from_perf
			       ? "most are deeper than the stack copy: copy more, with perf record "
				 "--call-graph dwarf,65528"
			       : advice_text(ADVICE_DEEP_STACK);
	case TALLY_ENDING(DEPTH):
		return "most are at the limit on frames, as in deep recursion";
	case TALLY_ENDING(NO_RULE):
		return "most end in code with no unwind rule: build it with unwind tables or frame "
		       "pointers; for a JIT's code, `tally-agent doctor` says whether its runtime "
		       "is "
		       "known, and any other JIT must keep frame pointers";
	case TALLY_ENDING(BAD_FRAME):
		return from_perf ? "most end at a broken frame: use perf record --call-graph dwarf "
				   "on "
				   "code without frame pointers"
				 : advice_text(ADVICE_BROKEN_FRAME);
	case TALLY_ENDING(FILE_TIMEOUT):
		return "most end in a file whose file system, such as NFS or FUSE, does not "
		       "answer: "
		       "they return when it does";
	case TALLY_ENDING(FILE_LIMIT):
	case TALLY_ENDING(INDEX_LIMIT):
		return "most end where the agent met one of its limits: see limit_reached";
	case TALLY_ENDING(OTHER_STACK):
		return "most go on in another stack, as in a signal's handler or while Go grows a "
		       "goroutine's: the frames that are shown are right";
	case TALLY_ENDING(WOKE):
		return "most are of waits so brief that the thread woke while its stack was "
		       "copied: "
		       "their time and state are right, and so are the frames that are shown";
	default:
		return "most end in a file that could not be read, or outside any";
	}
}

/* "12 of 100 samples (12.0%)", with their share of the weight too if that is another. */
static char *part_text(u128 samples, u128 kept, double weight_share)
{
	struct tally_digits by_number = percent_text((double)samples / fmax(kept, 1));
	struct tally_digits by_weight = percent_text(weight_share);

	if (g_str_equal(by_number.text, by_weight.text))
		return g_strdup_printf("%s of %s samples (%s)", NUMBER(samples), NUMBER(kept),
				       by_number.text);
	return g_strdup_printf("%s of %s samples (%s, with %s of the weight)", NUMBER(samples),
			       NUMBER(kept), by_number.text, by_weight.text);
}

static void explain_stacks(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	struct stack_counts stacks = books_stacks(facts);
	g_autofree char *part =
		part_text(stacks.missing + stacks.truncated, facts->sum[SUM_KEPT], evidence->share);
	int commonest = TALLY_ENDING(MISSING);

	for (int ending = commonest; ending <= LAST_TRUNCATED_ENDING; ending++)
		if (facts->sum[SUM_ENDING + ending] > facts->sum[SUM_ENDING + commonest])
			commonest = ending;
	if (stacks.missing + stacks.truncated < LEAST_BAD_STACKS)
		finding->verdict = VERDICT_SOUND;
	finding->message = g_strdup_printf("%s lack callers: %s with no stack, %s truncated", part,
					   NUMBER(stacks.missing), NUMBER(stacks.truncated));
	finding->advice =
		advice_for(commonest, evidence->worst->facts.flags & TALLY_FLAG(COUNT_UNKNOWN));
}

static struct harm measure_overflow(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_OVERFLOWED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

static void explain_overflow(const struct evidence *evidence, struct tally_finding *finding)
{
	const u128 *sum = evidence->total->facts.sum;
	g_autofree char *part = part_text(sum[SUM_OVERFLOWED], sum[SUM_KEPT], evidence->share);

	finding->message = g_strdup_printf(
		"a label had more values than one window may hold, so %s have [other] for it",
		part);
	finding->advice = advice_text(ADVICE_LABEL_LIMIT);
}

static u128 samples_at_file_limits(const struct tally_facts *facts)
{
	return facts->sum[SUM_ENDING + TALLY_ENDING(FILE_LIMIT)] +
	       facts->sum[SUM_ENDING + TALLY_ENDING(INDEX_LIMIT)];
}

static struct harm measure_file_limits(const struct account *account)
{
	const struct tally_facts *facts = &account->facts;
	double weight = facts->sum[SUM_KEPT_WEIGHT], kept = facts->sum[SUM_KEPT];

	return (struct harm){ kept ? weight * samples_at_file_limits(facts) / kept : 0, weight };
}

static void explain_file_limits(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	u128 samples = samples_at_file_limits(facts);
	u128 unknown = facts->sum[SUM_ENDING + TALLY_ENDING(FILE_LIMIT)];
	g_autofree char *part = part_text(samples, facts->sum[SUM_KEPT], evidence->share);

	finding->message = g_strdup_printf(
		"%s lack names or callers, because %s%s%s", part,
		unknown ? "processes map more files than the agent's limit on files known" : "",
		unknown && unknown < samples ? ", and " : "",
		unknown < samples ? "more files are busy than the agent's limit on files indexed"
				  : "");
	finding->advice = "totals are whole; a recording of one process has these limits to itself";
}

const struct rule stacks_rule = { "stacks_missing", 0.005,	    0.20,	   VERDICT_DEGRADED,
				  OF_SELECTION,	    measure_stacks, explain_stacks };

const struct rule overflow_rule = { "limit_reached",  0,	0.20,
				    VERDICT_DEGRADED, OF_HOSTS, measure_overflow,
				    explain_overflow };

const struct rule file_limits_rule = {
	"limit_reached",    0, 0.20, VERDICT_DEGRADED, OF_SELECTION, measure_file_limits,
	explain_file_limits
};
