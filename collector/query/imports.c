#include "collector/query/imports.h"

#include "collector/query/measure.h"

struct new_import {
	const char *event;
	struct store_measure measure;
};

static bool fail_for_agents(const char *capture, GError **error)
{
	return tally_fail(
		error, TALLY_ERROR_CONFLICT,
		"the capture '%s' is for agents' samples, and an import is never mixed with them\n"
		"  give another capture, or none to have one named for you",
		capture);
}

static bool check_source(void *context, const struct store_span *span, GError **error)
{
	const struct new_import *import = context;

	if (!span->source->imported)
		return fail_for_agents(span->source->capture, error);
	for (size_t i = 0; span->events[i]; i++) {
		if (!g_str_equal(span->events[i], import->event) ||
		    measure_equal(span->measures[i], import->measure))
			continue;

		g_autofree char *stored = measure_text(span->measures[i]);
		g_autofree char *given = measure_text(import->measure);

		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "the capture '%s' has '%s' in %s, and this profile is in %s\n"
				  "  give another capture or event",
				  span->source->capture, import->event, stored, given);
	}
	return true;
}

bool imports_check_capture(const struct query_context *context, const char *capture,
			   const char *event, struct store_measure measure, GError **error)
{
	const char *const captures[] = { capture, NULL };
	struct store_query query = { .captures = captures,
				     .deadline_ns = tally_monotonic_ns() + context->timeout_ns };

	return store_spans(context->store, &query, check_source,
			   &(struct new_import){ event, measure }, error);
}
