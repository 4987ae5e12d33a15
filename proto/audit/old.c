#include "tally/audit/audit.h"
#include "tally/base/text.h"

json_t *tally_audit_json(const TallyAudit *audit)
{
	g_autoptr(TallyAuditResult) result = tally_audit_evaluate(audit);

	return tally_audit_write_json(result);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void describe_finding(GString *out, const json_t *finding, bool name_hosts)
{
	const json_t *host;
	size_t i;

	g_string_append_printf(out, "  %s %s: ", text_at(finding, "severity"),
			       text_at(finding, "code"));
	if (text_at(finding, "event")) {
		tally_text_append_printable(out, text_at(finding, "event"));
		g_string_append(out, ": ");
	}
	tally_text_append_printable(out, text_at(finding, "message"));
	json_array_foreach (name_hosts ? json_object_get(finding, "hosts") : NULL, i, host) {
		g_string_append(out, i ? ", " : "; worst on ");
		tally_text_append_printable(out, json_string_value(host));
	}
	g_string_append_c(out, '\n');
}

void tally_audit_describe(GString *out, const json_t *audit)
{
	const json_t *findings = json_object_get(audit, "findings"), *finding;
	size_t i;

	g_string_append_printf(out, "verdict: %s\n", text_at(audit, "verdict"));
	json_array_foreach (findings, i, finding) {
		const char *advice = text_at(finding, "advice");

		describe_finding(out, finding, json_object_get(audit, "coverage"));
		/* A row of like findings shares one line of advice. */
		if (g_strcmp0(advice, text_at(json_array_get(findings, i + 1), "advice")) != 0)
			g_string_append_printf(out, "    %s\n", advice);
	}
}
