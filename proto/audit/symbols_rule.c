/* The rule about samples whose function has no name. */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/sample_rules.h"
#include "proto/audit/unnamed.h"

#define MOST_FILES_NAMED 3
/* Less than this would be written as "under 0.1%". */
#define LEAST_SHARE_NAMED 0.0005

static struct harm measure_symbols(const struct account *account)
{
	return (struct harm){ account->facts.sum[SUM_UNNAMED_WEIGHT],
			      account->facts.sum[SUM_KEPT_WEIGHT] };
}

static const char *place_of(const struct tally_unnamed *file)
{
	if (file->kind == TALLY_FILE(JIT))
		return "generated code";
	return *file->file ? file->file : "no known file";
}

/* Appends parts that add up to `share`, such as ": 8.0% in nginx, 1.5% elsewhere". */
static void append_files(GString *out, const GArray *files, double share, double kept_weight)
{
	size_t n_named = 0;

	for (; n_named < MIN(files->len, MOST_FILES_NAMED); n_named++) {
		const struct tally_unnamed *file =
			&g_array_index(files, struct tally_unnamed, n_named);
		/* A store reads stacks and facts apart, and a batch can arrive in between. */
		double part = fmin((double)file->weight / kept_weight, share);

		if (part < LEAST_SHARE_NAMED)
			break;
		g_string_append_printf(out, "%s %s in %s", n_named ? "," : ":", PERCENT(part),
				       place_of(file));
		share -= part;
	}
	if (n_named && share >= LEAST_SHARE_NAMED)
		g_string_append_printf(out, ", %s elsewhere", PERCENT(share));
}

/* How to get names for the heaviest file. */
static const char *advice_for(const GArray *files)
{
	const struct tally_unnamed *heaviest = (const struct tally_unnamed *)files->data;

	if (!files->len || heaviest->kind == TALLY_FILE(USER))
		return advice_text(ADVICE_STRIPPED);
	if (heaviest->kind == TALLY_FILE(KERNEL))
		return "let the agent read the addresses in /proc/kallsyms: grant it CAP_SYSLOG, "
		       "with kernel.kptr_restrict below 2";
	if (heaviest->kind == TALLY_FILE(NONE))
		return "no symbols can name code whose mapping is unknown; measure the process "
		       "from its start, as a user who may read its /proc/PID/maps";
	return "start the runtime so that it writes /tmp/perf-PID.map as it runs, as .NET does "
	       "with "
	       "DOTNET_PerfMapEnabled=1 and DOTNET_EnableWriteXorExecute=0; Java, Node, Ruby and "
	       "PHP need no map, and `tally-agent doctor` says whether their frames can be read";
}

/* A stripped function still has the right size and place. It misleads only if its file is lost. */
static void explain_symbols(const struct evidence *evidence, struct tally_finding *finding)
{
	const Unnamed *unnamed = evidence->audit->unnamed;
	const u128 *sum = evidence->total->facts.sum;
	double kept_weight = fmax(sum[SUM_KEPT_WEIGHT], evidence->amount);
	double named_since = unnamed_named_since(unnamed, finding->event);

	finding->share -= named_since / kept_weight;
	if (finding->share < symbols_rule.note_share)
		return;

	g_autoptr(GArray) files = unnamed_files(unnamed, finding->event);
	GString *message = g_string_new(PERCENT(finding->share));

	if (!sum[SUM_SIDEBAND_LOST] || finding->share < symbols_rule.warning_share)
		finding->verdict = VERDICT_SOUND;
	g_string_append(message, " of the weight is in functions that had no name on the host");
	if (named_since)
		g_string_append(message, " and still have none");
	append_files(message, files, finding->share, kept_weight);
	if (sum[SUM_SIDEBAND_LOST])
		g_string_append_printf(message,
				       "; %s records of processes and their files were lost",
				       NUMBER(sum[SUM_SIDEBAND_LOST]));
	finding->advice = finding->verdict == VERDICT_SOUND
				  ? advice_for(files)
				  : "measure again when fewer processes are starting";
	finding->message = g_string_free(message, false);
}

const struct rule symbols_rule = { "symbols_missing", 0.05,	    0.20,
				   VERDICT_DEGRADED,  OF_SELECTION, measure_symbols,
				   explain_symbols };
