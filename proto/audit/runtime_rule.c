/* The rule about samples that were taken in a language runtime, and lack that language's frames. */
#include "proto/audit/sample_rules.h"
#include "tally/base/text.h"

#define NOTE_SHARE 0.01
#define LEAST_SAMPLES 10
#define MOST_PROCESSES_NAMED 3
/* The first samples of a capture can come before BPF is loaded. That alone degrades nothing. */
#define LEAST_SAMPLES_TO_DEGRADE 500

static const struct {
	const char *reason, *advice;
} causes[TALLY_RUNTIME_GAPS] = {
	[TALLY_RUNTIME_GAP(VERSION)] = {
		"in a version or build that the agent does not know",
		"their native stacks are right; run a supported version or upgrade the agent: "
		"`tally-agent doctor` says what each running runtime gets",
	},
	[TALLY_RUNTIME_GAP(NO_BPF)] = {
		"because the agent could not load its BPF program",
		"their native stacks are right; run the agent as root, or grant it CAP_BPF and "
		"CAP_PERFMON, on a kernel with BTF: `tally-agent doctor` gives the cause",
	},
	[TALLY_RUNTIME_GAP(MISSED)] = {
		"before the agent had found the process, or while it was behind",
		"language functions are low by that share: measure for longer, or sample less often",
	},
	[TALLY_RUNTIME_GAP(FAILED)] = {
		"because the frames could not be read",
		"language functions are low by that share: keep the process out of swap, and use a "
		"standard build of its runtime",
	},
	[TALLY_RUNTIME_GAP(UNREADABLE)] = {
		"because the agent may not read the process's memory, or it had already exited",
		"run the agent as root, or grant it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
	},
};

u128 tally_facts_runtime_gaps(const struct tally_facts *facts)
{
	u128 samples = 0;

	for (int cause = 0; cause < TALLY_RUNTIME_GAPS; cause++)
		samples += facts->sum[SUM_RUNTIME_GAP + cause];
	return samples;
}

bool tally_runtime_gaps_matter(const struct tally_facts *facts)
{
	u128 samples = tally_facts_runtime_gaps(facts);

	return samples >= LEAST_SAMPLES &&
	       (double)samples >= NOTE_SHARE * (double)facts->sum[SUM_KEPT];
}

static struct harm measure_runtimes(const struct account *account)
{
	return (struct harm){ tally_facts_runtime_gaps(&account->facts),
			      account->facts.sum[SUM_KEPT] };
}

/* Such as ", in gunicorn (python3.7), celery (python3.7)". */
static void append_processes(GString *out, const GPtrArray *gaps)
{
	for (size_t i = 0; i < MIN(gaps->len, MOST_PROCESSES_NAMED); i++) {
		const struct runtime_gap *gap = gaps->pdata[i];

		g_string_append(out, i ? ", " : " in ");
		tally_text_append_printable(out, gap->comm);
		if (!*gap->runtime)
			continue;
		g_string_append(out, " (");
		tally_text_append_printable(out, gap->runtime);
		g_string_append_c(out, ')');
	}
	if (gaps->len > MOST_PROCESSES_NAMED)
		g_string_append_printf(out, " and %s more",
				       NUMBER(gaps->len - MOST_PROCESSES_NAMED));
}

/*
 * A runtime with no frames at all still has a right native profile. One with some has low shares.
 */
static void explain_runtimes(const struct evidence *evidence, struct tally_finding *finding)
{
	const struct tally_facts *facts = &evidence->total->facts;
	const u128 *samples = &facts->sum[SUM_RUNTIME_GAP];
	u128 scattered = samples[TALLY_RUNTIME_GAP(MISSED)] + samples[TALLY_RUNTIME_GAP(FAILED)];
	const char *separator = ": ";
	int commonest = TALLY_RUNTIME_GAP(VERSION);

	if (!tally_runtime_gaps_matter(facts))
		return;
	g_autoptr(GPtrArray) gaps = runtime_gaps_of(evidence->audit, finding->event);
	GString *message = g_string_new(NULL);

	g_string_printf(message, "%s of %s samples (%s) lack their language's frames",
			NUMBER(tally_facts_runtime_gaps(facts)), NUMBER(facts->sum[SUM_KEPT]),
			PERCENT(evidence->share));
	append_processes(message, gaps);
	for (int cause = commonest; cause < TALLY_RUNTIME_GAPS; cause++) {
		if (!samples[cause])
			continue;
		g_string_append_printf(message, "%s%s %s", separator, NUMBER(samples[cause]),
				       causes[cause].reason);
		separator = "; ";
		commonest = samples[cause] > samples[commonest] ? cause : commonest;
	}
	if (scattered < LEAST_SAMPLES_TO_DEGRADE ||
	    (double)scattered < runtime_rule.warning_share * (double)facts->sum[SUM_KEPT])
		finding->verdict = VERDICT_SOUND;
	finding->advice = causes[commonest].advice;
	finding->message = g_string_free(message, false);
}

const struct rule runtime_rule = { "runtime_unsupported", NOTE_SHARE,	0.20,
				   VERDICT_DEGRADED,	  OF_SELECTION, measure_runtimes,
				   explain_runtimes };
