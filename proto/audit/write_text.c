/* An audit's verdict and findings as lines of text. */
#include "tally/audit/result.h"
#include "tally/base/text.h"

static void write_finding(GString *out, const struct tally_finding *finding, bool name_hosts)
{
	g_string_append_printf(out,
			       "  %s %s: ", finding->verdict == VERDICT_SOUND ? "note" : "warning",
			       finding->code);
	if (finding->event) {
		tally_text_append_printable(out, finding->event);
		g_string_append(out, ": ");
	}
	tally_text_append_printable(out, finding->message);
	for (char **host = name_hosts ? finding->hosts : NULL; host && *host; host++) {
		g_string_append(out, host == finding->hosts ? "; worst on " : ", ");
		tally_text_append_printable(out, *host);
	}
	if (name_hosts && finding->hosts && finding->n_hosts > g_strv_length(finding->hosts))
		g_string_append_printf(out, " and %zu more",
				       finding->n_hosts - g_strv_length(finding->hosts));
	g_string_append_c(out, '\n');
}

static void write_findings(GString *out, enum tally_verdict verdict, const GArray *findings,
			   bool name_hosts)
{
	const struct tally_finding *all = (const struct tally_finding *)findings->data;

	g_string_append_printf(out, "verdict: %s\n", tally_verdict_name(verdict));
	for (size_t i = 0; i < findings->len; i++) {
		write_finding(out, &all[i], name_hosts);
		/* A row of like findings shares one line of advice. */
		if (i + 1 == findings->len || strcmp(all[i].advice, all[i + 1].advice) != 0)
			g_string_append_printf(out, "    %s\n", all[i].advice);
	}
}

void tally_audit_write_text(GString *out, const TallyAuditResult *result)
{
	write_findings(out, result->verdict, result->findings, result->coverage.hosts);
}

void tally_runs_write_text(GString *out, const TallyRunsResult *result)
{
	write_findings(out, result->verdict, result->findings, false);
}
