#include "collector/query/selection.h"

#include "tally/base/list.h"

/* What a query means by whatever it leaves out. A file that --open serves has its own. */
struct defaults {
	const char *event, *captures;
	const char *match;		  /* that every query is also held to, or NULL */
	int64_t now_ns;			  /* when hosts are judged */
	int64_t end_ns;			  /* what "now" means in a range */
	const int64_t *from_ns;		  /* NULL for an hour before the range's end */
	const struct tally_range *bounds; /* that no query reaches beyond, or NULL */
};

/*
 * An export has the facts of whole sources but only the samples that it selected, hence its match.
 * It also knows of its hosts' whole lives, so beyond its range they would seem to be silent.
 */
static struct defaults defaults_of(const struct query_context *context, int64_t now_unix_ns)
{
	const struct opened_data *opened = context->opened;

	if (!opened)
		return (struct defaults){ DEFAULT_EVENT, DEFAULT_CAPTURE, .now_ns = now_unix_ns,
					  .end_ns = now_unix_ns };
	return (struct defaults){
		.event = opened->event,
		.captures = opened->captures,
		.match = opened->match,
		.now_ns = opened->now_ns,
		.end_ns = opened->range.to_ns,
		.from_ns = &opened->range.from_ns,
		.bounds = opened->is_export ? &opened->range : NULL,
	};
}

static bool read_time(const char *name, const char *text, int64_t now_unix_ns, int64_t *unix_ns,
		      GError **error)
{
	if (tally_parse_time(text, now_unix_ns, unix_ns, error))
		return true;
	g_prefix_error(error, "%s: ", name);
	return false;
}

static bool read_range(Selection *selection, const struct selection_text *text,
		       const struct defaults *defaults, GError **error)
{
	struct store_query *query = &selection->query;
	int64_t now_ns = defaults->end_ns;

	if (!read_time("to", text->to ?: "now", now_ns, &query->to_ns, error) ||
	    !read_time("from", text->from ?: "-1h", text->from ? now_ns : query->to_ns,
		       &query->from_ns, error))
		return false;
	if (!text->from && defaults->from_ns)
		query->from_ns = *defaults->from_ns;
	if (query->from_ns >= query->to_ns)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the range from %s to %s is empty\n  put 'from' before 'to'",
				  tally_time_text(query->from_ns).text,
				  tally_time_text(query->to_ns).text);
	return true;
}

GStrv selection_parse_captures(const char *text, GError **error)
{
	g_autoptr(GPtrArray) unique = tally_list_new(NULL);
	g_auto(GStrv) names = g_strsplit(text, ",", MAX_CAPTURES + 1);

	if (g_strv_length(names) > MAX_CAPTURES) {
		tally_error_set(error, TALLY_ERROR_INVALID, "a query may list at most %d captures",
				MAX_CAPTURES);
		return NULL;
	}
	for (char **name = names; *name; name++) {
		if (!tally_capture_name_check(g_strstrip(*name), error))
			return NULL;
		if (!g_ptr_array_find_with_equal_func(unique, *name, g_str_equal, NULL))
			tally_list_add(unique, *name);
	}
	return g_strdupv((char **)unique->pdata);
}

static bool read_captures(Selection *selection, const struct selection_text *text,
			  const struct defaults *defaults, GError **error)
{
	if (!text->captures && text->all_captures)
		return true;
	selection->captures = selection_parse_captures(text->captures ?: defaults->captures, error);
	selection->query.captures = (const char *const *)selection->captures;
	return selection->captures;
}

static void read_events(Selection *selection, const struct selection_text *text,
			const char *default_event)
{
	const char *defaults[] = { text->all_events ? EVERY_EVENT : default_event, NULL };
	const char *const *events = text->events;

	if (!events || !events[0])
		events = defaults;
	if (g_strv_contains(events, EVERY_EVENT))
		return;
	selection->events = g_strdupv((char **)events);
	selection->query.event = events[1] ? NULL : selection->events[0];
}

static bool plan_range(Selection *selection, const struct tally_range *bounds, GError **error)
{
	struct store_query *query = &selection->query;

	selection->asked = (struct tally_range){ query->from_ns, query->to_ns };
	if (bounds) {
		query->from_ns = CLAMP(query->from_ns, bounds->from_ns, bounds->to_ns);
		query->to_ns = CLAMP(query->to_ns, bounds->from_ns, bounds->to_ns);
	}
	return store_plan(selection->context->store, query, error);
}

static bool read_match(Selection *selection, const char *asked, const char *exported,
		       GError **error)
{
	selection->match_text = g_strdup(asked ?: exported);
	if (!selection->match_text)
		return true;
	selection->query.match = selection->match =
		tally_selector_parse(selection->match_text, error);
	return selection->match && (!exported || g_str_equal(exported, selection->match_text) ||
				    tally_selector_add(selection->match, exported, error));
}

static bool keeps_source(const void *left_out, uint64_t id)
{
	return !g_hash_table_contains((GHashTable *)left_out, &id);
}

Selection *selection_new(const struct query_context *context, const struct selection_text *text,
			 int64_t now_unix_ns, GError **error)
{
	struct defaults defaults = defaults_of(context, now_unix_ns);
	g_autoptr(Selection) selection = g_new0(Selection, 1);

	selection->context = context;
	selection->now_unix_ns = defaults.now_ns;
	selection->query.deadline_ns = tally_monotonic_ns() + context->timeout_ns;
	selection->query.max_bytes = context->max_bytes;
	selection->left_out = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	selection->query.keeps_source = keeps_source;
	selection->query.keeps_context = selection->left_out;
	selection->query.damaged = &selection->damaged;
	selection->imports = text->imports;
	read_events(selection, text, defaults.event);
	if (!read_match(selection, text->match, defaults.match, error) ||
	    !read_range(selection, text, &defaults, error) ||
	    !read_captures(selection, text, &defaults, error) ||
	    !plan_range(selection, defaults.bounds, error))
		return NULL;
	return g_steal_pointer(&selection);
}

void selection_free(Selection *selection)
{
	g_clear_pointer(&selection->match, tally_selector_free);
	g_strfreev(selection->captures);
	g_strfreev(selection->events);
	g_hash_table_unref(selection->left_out);
	g_free(selection->match_text);
	g_free(selection);
}

bool selection_move_before(Selection *selection, const char *from, GError **error)
{
	struct defaults defaults = defaults_of(selection->context, selection->now_unix_ns);
	struct store_query *query = &selection->query;
	int64_t length_ns = query->to_ns - query->from_ns;

	query->to_ns = query->from_ns;
	query->from_ns -= length_ns;
	if (from && !read_time("base_from", from, defaults.end_ns, &query->from_ns, error))
		return false;
	if (query->from_ns >= query->to_ns)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the base ends where the selection starts, at %s, and base_from "
				  "is not before that\n"
				  "  give an earlier base_from, or base_to as well",
				  tally_time_text(query->to_ns).text);
	return plan_range(selection, defaults.bounds, error);
}

struct tally_ranges selection_ranges(const Selection *selection)
{
	return (struct tally_ranges){ selection->asked,
				      { selection->query.from_ns, selection->query.to_ns } };
}

void selection_leave_out(Selection *selection, uint64_t source_id)
{
	g_hash_table_add(selection->left_out, g_memdup2(&source_id, sizeof(source_id)));
}

struct store_query selection_with_left_out(const Selection *selection)
{
	struct store_query query = selection->query;

	query.keeps_source = NULL;
	return query;
}

bool selection_has_event(const Selection *selection, const char *event)
{
	return !selection->events || g_strv_contains((const char *const *)selection->events, event);
}

Selection selection_of_imports(const Selection *selection)
{
	Selection imports = *selection;

	imports.imports = IMPORTS_ONLY;
	imports.query.without_imports = false;
	return imports;
}

bool selection_narrows(const Selection *selection, const struct store_source *source)
{
	return tally_selector_narrows_samples(selection->match, source->sample_labels);
}

bool selection_accepts_unlabelled(const Selection *selection, const struct store_source *source)
{
	return tally_selector_matches_label_set(selection->match, &(struct tally_label_set){ 0 },
						source->sample_labels) &&
	       tally_selector_accepts(selection->match, TALLY_CPU_LABEL, "");
}
