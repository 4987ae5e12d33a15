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

void checkup_describe(GString *out, const struct checkup *checkup)
{
	const char *heading = NULL;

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
		tally_text_append_printable(out, detail);
		if (json_is_string(advice))
			g_string_append_printf(out, "\n  %*s  %s", STATUS_WIDTH + NAME_WIDTH, "",
					       json_string_value(advice));
		g_string_append_c(out, '\n');
	}
	g_string_append(out, checkup->failed ? "\nSome checks failed.\n" : "\nNo check failed.\n");
}
