#include "agent/cli/doctor/checkup.h"

#include "tally/base/text.h"

#define STATUS_WIDTH 8
#define NAME_WIDTH 19

void checkup_add(struct checkup *checkup, const char *name, enum check_status status,
		 const char *advice, const char *detail_format, ...)
{
	static const char *const statuses[] = { "ok", "limited", "skipped", "failed" };
	va_list arguments;

	va_start(arguments, detail_format);

	g_autofree char *detail = g_strdup_vprintf(detail_format, arguments);

	va_end(arguments);
	checkup->failed |= status == CHECK_FAILED;
	json_array_append_new(checkup->checks,
			      json_pack("{ss ss ss so so}", "section", checkup->section, "name",
					name, "status", statuses[status], "detail",
					tally_json_text(detail), "advice",
					tally_json_text(advice)));
}

void checkup_add_answer(struct checkup *checkup, const char *name, const char *advice,
			const struct answer *answer)
{
	checkup_add(checkup, name, advice ? CHECK_FAILED : CHECK_OK, advice, "%s: measured %s%s%s",
		    answer->expected, answer->measured, answer->objection ? ": " : "",
		    answer->objection ?: "");
	json_object_update_new(
		json_array_get(checkup->checks, json_array_size(checkup->checks) - 1),
		json_pack("{ss ss ss so}", "events", answer->events, "expected", answer->expected,
			  "measured", answer->measured, "objection",
			  tally_json_text(answer->objection)));
}

static void describe_answer(GString *out, const json_t *check)
{
	static const char *const keys[] = { "expected", "measured", "objection" };

	g_string_append(out, json_string_value(json_object_get(check, "events")));
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		const char *text = json_string_value(json_object_get(check, keys[i]));

		if (!text)
			continue;
		g_string_append_printf(out, "\n  %*s   %-*s ", STATUS_WIDTH, "", NAME_WIDTH - 2,
				       keys[i]);
		tally_text_append_printable(out, text);
	}
}

void checkup_describe(GString *out, const struct checkup *checkup)
{
	const char *heading = NULL;
	unsigned n_skipped = 0;

	for (size_t i = 0; i < json_array_size(checkup->checks); i++) {
		const char *section, *name, *status, *detail;
		json_t *advice;

		json_unpack(json_array_get(checkup->checks, i), "{ss ss ss ss so}", "section",
			    &section, "name", &name, "status", &status, "detail", &detail, "advice",
			    &advice);
		if (g_strcmp0(heading, section) != 0)
			g_string_append_printf(out, "%s%s:\n", heading ? "\n" : "", section);
		heading = section;
		g_string_append_printf(out, "  %-*s %-*s ", STATUS_WIDTH, status, NAME_WIDTH, name);
		if (checkup->verifies &&
		    json_object_get(json_array_get(checkup->checks, i), "events"))
			describe_answer(out, json_array_get(checkup->checks, i));
		else
			tally_text_append_printable(out, detail);
		n_skipped += g_str_equal(status, "skipped");
		if (json_is_string(advice))
			g_string_append_printf(out, "\n  %*s  %s", STATUS_WIDTH + NAME_WIDTH, "",
					       json_string_value(advice));
		g_string_append_c(out, '\n');
	}
	g_string_append(out, checkup->failed ? "\nSome checks failed." : "\nNo check failed.");
	if (checkup->verifies && n_skipped)
		g_string_append_printf(out, " %u could not be run.", n_skipped);
	g_string_append_c(out, '\n');
}
