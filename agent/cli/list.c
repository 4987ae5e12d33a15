/* `tally-agent list`: the events that open here. */
#include "agent/cli/commands.h"
#include "agent/cli/output.h"
#include "agent/perf/catalogue.h"
#include "tally/base/options.h"
#include "tally/base/text.h"

#define NAME_WIDTH 32

struct settings {
	char *json;
};

static const struct tally_option options[] = {
	{ "json", 0, OPTION_TEXT, offsetof(struct settings, json), NULL, "FILE",
	  "Write the list as JSON instead; - is standard output" },
	{ 0 },
};

static const struct tally_usage usage = {
	.synopsis = "[PATTERN]",
	.summary = "List the events that really open on this host, for this user.\n"
		   "PATTERN is a glob, a part of a name, or a kind.",
	.examples = "  tally-agent list\n"
		    "  tally-agent list hardware\n"
		    "  tally-agent list 'sched:*'",
	.options = options,
};

static bool write_table(Output *output, const json_t *events, GError **error)
{
	g_autoptr(GString) out = g_string_new(NULL);
	const char *heading = NULL;

	for (size_t i = 0; i < json_array_size(events); i++) {
		const json_t *event = json_array_get(events, i);
		const char *kind = json_string_value(json_object_get(event, "kind"));
		const char *description = json_string_value(json_object_get(event, "description"));
		g_autofree char *name =
			tally_text_printable(json_string_value(json_object_get(event, "name")));

		if (g_strcmp0(kind, heading) != 0)
			g_string_append_printf(out, "%s%s:\n", heading ? "\n" : "", kind);
		heading = kind;
		g_string_append_printf(out, "  %-*s", description ? NAME_WIDTH : 0, name);
		if (description) {
			g_string_append_c(out, ' ');
			tally_text_append_printable(out, description);
		}
		g_string_append_c(out, '\n');
	}
	return output_write(output, out->str, out->len, error);
}

static bool list(const struct settings *settings, GStrv patterns, GError **error)
{
	const char *pattern = patterns ? patterns[0] : NULL;

	if (pattern && patterns[1])
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"list takes one pattern\n  quote it, so that the shell leaves it");

	g_autoptr(Output) output = output_open(settings->json ?: "-", 0666, error);

	if (!output)
		return false;

	g_autoptr(json_t) events = catalogue_json(pattern);
	g_autoptr(json_t) notes = catalogue_notes_json();
	g_autoptr(json_t) both = json_pack("{sO sO}", "events", events, "notes", notes);

	if (settings->json)
		return output_write_json(output, both, error);
	if (!write_table(output, events, error))
		return false;
	if (pattern && !json_array_size(events))
		g_message("no event that opens here matches '%s'", pattern);
	for (size_t i = 0; (!pattern || !json_array_size(events)) && i < json_array_size(notes);
	     i++)
		g_message("%s", json_string_value(json_array_get(notes, i)));
	return true;
}

int list_main(char **argv)
{
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) patterns = NULL;
	struct settings settings = { 0 };
	bool ok = tally_options_parse(&usage, argv, &settings, &patterns, &error) &&
		  list(&settings, patterns, &error);

	tally_options_clear(options, &settings);
	return ok ? EXIT_SUCCESS : tally_error_print(error);
}
