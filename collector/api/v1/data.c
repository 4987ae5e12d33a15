/* DELETE /v1/data: erases hosts' or captures' data. */
#include "collector/api/v1/handlers.h"
#include "collector/api/v1/parameters.h"
#include "collector/api/v1/write_answer.h"
#include "collector/query/text_set.h"
#include "collector/store/deletion.h"
#include "tally/base/text.h"

#define MAX_NAMES 1000 /* of hosts, and again of captures, in the answer */

/* Elsewhere an empty parameter is an absent one. Here that would widen what is erased. */
static bool check_none_empty(const TallyRequest *request, GError **error)
{
	const char *name = tally_request_empty_parameter(request);

	return !name || tally_fail(error, TALLY_ERROR_INVALID,
				   "the parameter '%s' is empty, so nothing is erased\n"
				   "  give it a value, or leave it out",
				   name);
}

static bool read_time(const TallyRequest *request, const char *name, int64_t *unix_ns,
		      GError **error)
{
	const char *text = tally_request_parameter(request, name);

	if (!text || tally_parse_time(text, tally_request_unix_ns(request), unix_ns, error))
		return true;
	g_prefix_error(error, "%s: ", name);
	return false;
}

static bool read_request(const TallyRequest *request, struct deletion_request *deletion,
			 GError **error)
{
	static const char *const answers[] = { "false", "true", "0", "1", NULL };
	int answer = 0;

	deletion->to_ns = FOR_EVER_NS;
	if (!check_none_empty(request, error) ||
	    !parameter_choice(request, "dry_run", answers, &answer, error))
		return false;
	deletion->dry_run = answer % 2;
	return read_time(request, "from", &deletion->from_ns, error) &&
	       read_time(request, "to", &deletion->to_ns, error);
}

static bool read_match(const TallyRequest *request, TallySelector **match, GError **error)
{
	const char *text = tally_request_parameter(request, "match");

	*match = text ? tally_selector_parse(text, error) : NULL;
	return !text || *match;
}

static bool read_captures(const TallyRequest *request, GStrv *captures, GError **error)
{
	const char *text = tally_request_parameter(request, "capture");

	*captures = text ? selection_parse_captures(text, error) : NULL;
	return !text || *captures;
}

static json_t *names_json(GHashTable *set)
{
	g_auto(GStrv) names = text_set_sorted(set, MAX_NAMES);

	return texts_json(names);
}

static json_t *time_json(int64_t unix_ns)
{
	return unix_ns ? tally_json_time(unix_ns) : json_null();
}

static json_t *report_json(const DeletionReport *report, bool dry_run)
{
	bool truncated = MAX(g_hash_table_size(report->hosts),
			     g_hash_table_size(report->captures)) > MAX_NAMES;

	return json_pack("{s:s?, s:b, s:b, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:b}", "id",
			 *report->id ? report->id : NULL, "dry_run", dry_run, "erased",
			 report->erased, "sources", (json_int_t)report->n_sources, "windows",
			 tally_json_sum(report->windows), "samples",
			 tally_json_sum(report->samples), "from", time_json(report->first_ns), "to",
			 time_json(report->last_ns), "hosts", names_json(report->hosts), "captures",
			 names_json(report->captures), "truncated", truncated);
}

/* The server's own line about an admin's action does not have the parameters. */
static void log_deletion(const TallyRequest *request, const DeletionReport *report)
{
	static const char *const names[] = { "match", "capture", "from", "to" };
	g_autoptr(GString) asked = g_string_new(NULL);
	g_autofree char *printable = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (tally_request_parameter(request, names[i]))
			g_string_append_printf(asked, " %s=%s", names[i],
					       tally_request_parameter(request, names[i]));
	printable = tally_text_printable(g_strdelimit(asked->str, "\n", ' '));
	g_message("the deletion %s erases %s samples in %s windows of %u hosts:%s", report->id,
		  tally_digits(report->samples).text, tally_digits(report->windows).text,
		  g_hash_table_size(report->hosts), printable);
}

bool delete_data(TallyRequest *request, void *context, GError **error)
{
	const struct api *api = context;
	struct deletion_request deletion = { .deadline_ns = tally_monotonic_ns() +
							    api->context.timeout_ns };
	g_autoptr(TallySelector) match = NULL;
	g_auto(DeletionReport) report = { 0 };
	g_auto(GStrv) captures = NULL;

	if (!read_request(request, &deletion, error) || !read_match(request, &match, error) ||
	    !read_captures(request, &captures, error))
		return false;
	deletion.match = match;
	deletion.captures = (const char *const *)captures;
	if (!deletion_run(api->context.store, &deletion, &report, error))
		return false;
	if (*report.id)
		log_deletion(request, &report);
	tally_reply_json(request, deletion.dry_run || report.erased ? 200 : 202,
			 report_json(&report, deletion.dry_run));
	return true;
}
