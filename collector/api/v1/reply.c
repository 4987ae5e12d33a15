#include "collector/api/v1/reply.h"

void reply_add_audit_headers(TallyRequest *request, const TallyAuditResult *audit)
{
	g_autoptr(GString) codes = g_string_new(NULL);

	for (size_t i = 0; i < audit->findings->len; i++) {
		const char *code = g_array_index(audit->findings, struct tally_finding, i).code;

		if (!strstr(codes->str, code))
			g_string_append_printf(codes, "%s%s", codes->len ? ", " : "", code);
	}
	tally_reply_header(request, "Tally-Verdict", tally_verdict_name(audit->verdict));
	if (codes->len)
		tally_reply_header(request, "Tally-Findings", codes->str);
}

bool reply_begin(const Answer *answer)
{
	tally_json_limit_begin(answer->selection->query.max_bytes);
	return true;
}

static bool check_whole(const Answer *answer, const GBytes *body, GError **error)
{
	bool fits = tally_json_limit_end() && body;

	/* Past the deadline a selector stops matching and a writer stops writing. */
	if (!selection_check(answer->selection, 0, error))
		return false;
	return fits ||
	       tally_fail(error, TALLY_ERROR_MEMORY_LIMIT,
			  "the answer would be larger than a query may write\n"
			  "  lower limit or max_nodes, narrow the query, or raise --query-memory");
}

bool reply_bytes(TallyRequest *request, const Answer *answer, const char *content_type,
		 GBytes *body)
{
	g_autoptr(GError) error = NULL;

	if (!check_whole(answer, body, &error)) {
		g_bytes_unref(body);
		tally_reply_error(request, error);
		return true;
	}
	reply_add_audit_headers(request, answer->audit);
	tally_reply_compressed(request, content_type, body);
	return true;
}

bool reply_json(TallyRequest *request, const Answer *answer, json_t *body)
{
	GString *text = g_string_new(NULL);

	tally_json_dump(text, body, false);
	json_decref(body);
	return reply_bytes(request, answer, "application/json", g_string_free_to_bytes(text));
}
