#include "collector/query/survey.h"

#define LABELS_BYTES 512 /* about what a table of labels takes */

static const char *keep(Survey *survey, const char *text)
{
	return g_string_chunk_insert_const(survey->text, text ?: "");
}

static void surveyed_free(void *data)
{
	struct surveyed *source = data;

	g_clear_pointer(&source->is.labels, g_hash_table_unref);
	g_clear_pointer(&source->readings, g_array_unref);
	g_free(source);
}

static GHashTable *copy_labels(Survey *survey, GHashTable *labels)
{
	GHashTable *copy = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter iter;
	void *name, *value;

	g_hash_table_iter_init(&iter, labels);
	while (g_hash_table_iter_next(&iter, &name, &value))
		g_hash_table_insert(copy, (char *)keep(survey, name), (char *)keep(survey, value));
	survey->bytes += LABELS_BYTES;
	return copy;
}

static struct surveyed *add_source(Survey *survey, const struct store_source *is)
{
	const struct store_query *query = &survey->selection->query;
	struct surveyed *source = g_new0(struct surveyed, 1);

	source->is = (struct store_source){ is->id, keep(survey, is->agent), keep(survey, is->run),
					    keep(survey, is->host), keep(survey, is->capture) };
	source->selected = (!query->captures || g_strv_contains(query->captures, is->capture)) &&
			   tally_selector_accepts_source(query->match, is->labels);
	if (source->selected)
		source->is.labels = copy_labels(survey, is->labels);
	g_ptr_array_add(survey->sources, source);
	g_hash_table_insert(survey->by_id, &source->is.id, source);
	survey->bytes += sizeof(*source);
	return source;
}

static bool add_span(void *context, const struct store_span *span, GError **error)
{
	Survey *survey = context;
	struct surveyed *source = add_source(survey, span->source);

	source->span = *span;
	source->span.source = &source->is;
	source->span.events = source->span.sampled_events = NULL;
	source->span.boot_id = keep(survey, span->boot_id);
	source->span.agent_version = keep(survey, span->agent_version);
	source->span.kernel = keep(survey, span->kernel);
	source->span.arch = keep(survey, span->arch);
	for (const char *const *event = span->events; *event; event++)
		source->has_event |= selection_has_event(survey->selection, *event);
	return selection_check(survey->selection, survey->bytes, error);
}

static int compare_sources(const void *left, const void *right)
{
	const struct surveyed *a = *(struct surveyed *const *)left,
			      *b = *(struct surveyed *const *)right;

	return strcmp(a->is.agent, b->is.agent)	    ?:
	       strcmp(a->is.host, b->is.host)	    ?:
	       strcmp(a->is.capture, b->is.capture) ?:
	       strcmp(a->is.run, b->is.run)	    ?:
	       COMPARE(a->span.first_start_ns, b->span.first_start_ns) ?:
							      COMPARE(a->is.id, b->is.id);
}

Survey *survey_of_sources(const Selection *selection, GError **error)
{
	g_autoptr(GPtrArray) captures = g_ptr_array_new_null_terminated(2, NULL, true);
	g_autoptr(Survey) survey = g_new0(Survey, 1);
	struct store_query query = selection->query;

	survey->selection = selection;
	survey->sources = g_ptr_array_new_with_free_func(surveyed_free);
	survey->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	survey->text = g_string_chunk_new(16 * KIB);

	/* The default capture shows whether an agent has started again. */
	if (query.captures && !g_strv_contains(query.captures, DEFAULT_CAPTURE)) {
		g_ptr_array_add(captures, DEFAULT_CAPTURE);
		for (const char *const *capture = query.captures; *capture; capture++)
			g_ptr_array_add(captures, (char *)*capture);
		query.captures = (const char *const *)captures->pdata;
	}
	query.match = NULL;
	query.event = NULL;
	if (!store_spans(selection->archive->store, &query, add_span, survey, error))
		return NULL;
	g_ptr_array_sort(survey->sources, compare_sources);
	return g_steal_pointer(&survey);
}

/* A source that began after the spans were read is known by its facts alone. */
static struct surveyed *add_newcomer(Survey *survey, const struct store_facts *row)
{
	struct surveyed *source = add_source(survey, row->source);

	source->span = (struct store_span){
		.source = &source->is,
		.first_start_ns = row->facts.low[LOW_START_NS],
		.last_end_ns = row->facts.high[HIGH_END_NS],
		.window_ns = row->facts.high[HIGH_DURATION_NS],
		.ended = row->facts.sum[SUM_ENDS] != 0,
		.received_unix_ns = survey->selection->now_unix_ns,
		.boot_id = "",
		.agent_version = "",
		.kernel = "",
		.arch = "",
	};
	return source;
}

static int compare_readings(const void *left, const void *right)
{
	const struct reading *a = left, *b = right;

	return COMPARE(a->position, b->position) ?: strcmp(a->event, b->event) ?:
										  COMPARE(a->primary, b->primary);
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	Survey *survey = context;
	struct surveyed *source;
	struct reading reading = { row->event, row->position, row->group, row->primary,
				   row->facts };

	if (!selection_has_event(survey->selection, row->event))
		return true;
	source = g_hash_table_lookup(survey->by_id, &row->source->id) ?: add_newcomer(survey, row);
	source->has_event = true;
	reading.event = keep(survey, row->event);
	if (!source->readings)
		source->readings = g_array_new(false, false, sizeof(reading));
	g_array_append_val(source->readings, reading);
	/* The array rounds up, and the audit takes a copy. */
	survey->bytes += 3 * sizeof(reading);
	return selection_check(survey->selection, survey->bytes, error);
}

bool survey_read_facts(Survey *survey, GError **error)
{
	const Selection *selection = survey->selection;
	size_t n_known = survey->sources->len;

	for (size_t i = 0; i < n_known; i++) {
		struct surveyed *source = survey->sources->pdata[i];

		survey->bytes -= surveyed_n_readings(source) * 3 * sizeof(struct reading);
		g_clear_pointer(&source->readings, g_array_unref);
	}
	if (!store_facts(selection->archive->store, &selection->query, add_facts, survey, error))
		return false;
	for (size_t i = 0; i < survey->sources->len; i++) {
		struct surveyed *source = survey->sources->pdata[i];

		if (surveyed_n_readings(source) > 1)
			g_array_sort(source->readings, compare_readings);
	}
	if (survey->sources->len > n_known)
		g_ptr_array_sort(survey->sources, compare_sources);
	return true;
}

Survey *survey_take(const Selection *selection, GError **error)
{
	g_autoptr(Survey) survey = survey_of_sources(selection, error);

	return survey && survey_read_facts(survey, error) ? g_steal_pointer(&survey) : NULL;
}

void survey_free(Survey *survey)
{
	g_hash_table_unref(survey->by_id);
	g_ptr_array_unref(survey->sources);
	g_string_chunk_free(survey->text);
	g_free(survey);
}

const struct surveyed *survey_find(const Survey *survey, uint64_t id)
{
	return g_hash_table_lookup(survey->by_id, &id);
}

bool survey_is_empty(const Survey *survey)
{
	for (size_t i = 0; i < survey->sources->len; i++)
		if (surveyed_n_readings(survey->sources->pdata[i]))
			return false;
	return true;
}

struct tally_facts survey_total(const Survey *survey, const char *event)
{
	struct tally_facts total = { 0 };

	for (size_t i = 0; i < survey->sources->len; i++) {
		const struct surveyed *source = survey->sources->pdata[i];

		for (size_t r = 0; r < surveyed_n_readings(source); r++) {
			const struct reading *reading = surveyed_reading(source, r);

			if (reading->primary && g_str_equal(reading->event, event))
				tally_facts_add(&total, &reading->facts);
		}
	}
	return total;
}

const struct tally_facts *surveyed_fullest_facts(const struct surveyed *source)
{
	const struct tally_facts *fullest = NULL;

	for (size_t i = 0; i < surveyed_n_readings(source); i++) {
		const struct tally_facts *facts = &surveyed_reading(source, i)->facts;

		if (!fullest || facts->sum[SUM_WINDOWS] > fullest->sum[SUM_WINDOWS])
			fullest = facts;
	}
	return fullest;
}
