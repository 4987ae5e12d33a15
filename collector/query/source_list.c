#include "collector/query/source_list.h"

#include "collector/query/clones.h"
#include "tally/base/list.h"
#include "tally/wire/event.h"

#define LABELS_BYTES 512 /* about what a table of labels takes */

static const char *intern(SourceList *sources, const char *text)
{
	return g_string_chunk_insert_const(sources->text, text ?: "");
}

static void source_info_free(void *data)
{
	struct source_info *source = data;

	g_clear_pointer(&source->identity.labels, g_hash_table_unref);
	g_clear_pointer(&source->readings, g_array_unref);
	g_free((void *)source->identity.sample_labels);
	g_free(source);
}

static GHashTable *copy_labels(SourceList *sources, GHashTable *labels)
{
	GHashTable *copy = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter iter;
	void *name, *value;

	g_hash_table_iter_init(&iter, labels);
	while (g_hash_table_iter_next(&iter, &name, &value))
		g_hash_table_insert(copy, (char *)intern(sources, name),
				    (char *)intern(sources, value));
	sources->bytes += LABELS_BYTES;
	return copy;
}

static const char *const *copy_names(SourceList *sources, const char *const *names)
{
	size_t n_names = g_strv_length((char **)names);
	const char **copy = g_new0(const char *, n_names + 1);

	for (size_t i = 0; i < n_names; i++)
		copy[i] = intern(sources, names[i]);
	sources->bytes += n_names * sizeof(*copy);
	return copy;
}

static struct store_measure copy_measure(SourceList *sources, struct store_measure measure)
{
	return (struct store_measure){ intern(sources, measure.unit), measure.aggregation };
}

static void add_label_name(void *name, void *value, void *context)
{
	SourceList *sources = context;

	if (!g_hash_table_contains(sources->label_names, name))
		g_hash_table_add(sources->label_names, (char *)intern(sources, name));
}

static struct source_info *add_source(SourceList *sources, const struct store_source *identity)
{
	struct source_info *source = g_new0(struct source_info, 1);
	struct store_query query = selection_with_left_out(sources->selection);

	source->identity = (struct store_source){
		.id = identity->id,
		.agent = intern(sources, identity->agent),
		.run = intern(sources, identity->run),
		.host = intern(sources, identity->host),
		.capture = intern(sources, identity->capture),
		.imported = identity->imported,
		.pushed = identity->pushed,
	};
	source->machine = source->identity.agent;
	source->selected = source_is_selected(identity, &query);
	source->left_out = g_hash_table_contains(sources->selection->left_out, &identity->id);
	g_hash_table_foreach(identity->labels, add_label_name, sources);
	for (const char *const *name = identity->sample_labels; *name; name++)
		add_label_name((char *)*name, NULL, sources);
	if (source->selected) {
		source->identity.labels = copy_labels(sources, identity->labels);
		source->identity.sample_labels = copy_names(sources, identity->sample_labels);
	}
	g_ptr_array_add(sources->items, source);
	g_hash_table_insert(sources->by_id, &source->identity.id, source);
	sources->bytes += sizeof(*source);
	return source;
}

static bool add_span(void *context, const struct store_span *span, GError **error)
{
	SourceList *sources = context;
	struct source_info *source = add_source(sources, span->source);

	source->span = *span;
	source->span.source = &source->identity;
	source->span.events = source->span.sampled_events = NULL;
	source->span.measures = NULL;
	source->span.boot_id = intern(sources, span->boot_id);
	source->span.agent_version = intern(sources, span->agent_version);
	source->span.kernel = intern(sources, span->kernel);
	source->span.arch = intern(sources, span->arch);
	for (const char *const *event = span->sampled_events; *event; event++)
		if (!source->sampled_event || g_str_has_prefix(*event, DEFAULT_EVENT))
			source->sampled_event = intern(sources, *event);
	source->has_accounts = g_strv_contains(span->events, TALLY_CGROUP_CPU) ||
			       g_strv_contains(span->events, TALLY_CGROUP_THROTTLED);
	for (size_t i = 0; span->events[i]; i++) {
		if (!selection_has_event(sources->selection, span->events[i]))
			continue;
		source->has_event = true;
		source->measure = copy_measure(sources, span->measures[i]);
	}
	return selection_check(sources->selection, sources->bytes, error);
}

static int compare_sources(const void *left, const void *right)
{
	const struct source_info *a = *(struct source_info *const *)left,
				 *b = *(struct source_info *const *)right;

	return strcmp(a->identity.agent, b->identity.agent)	    ?:
	       strcmp(a->identity.host, b->identity.host)	    ?:
	       strcmp(a->identity.capture, b->identity.capture) ?:
	       strcmp(a->identity.run, b->identity.run)	    ?:
	       COMPARE(a->span.first_start_ns, b->span.first_start_ns) ?:
							      COMPARE(a->identity.id, b->identity.id);
}

/* Whether it has sent, or may owe, windows of a selected event that start in the range. */
static bool is_active(const struct source_info *source, const Selection *selection)
{
	const struct store_span *span = &source->span;
	int64_t owed_ns =
		span->ended || source->identity.pushed ? 0 : selection->context->host_expiry_ns;

	return source->has_event && span->first_start_ns < selection->query.to_ns &&
	       (span->first_start_ns >= selection->query.from_ns ||
		((!source->identity.imported || source->identity.pushed) &&
		 span->last_end_ns > selection->query.from_ns - owed_ns));
}

static bool is_of_imports(const SourceList *sources)
{
	const Selection *selection = sources->selection;
	bool selected[2] = { false }, active[2] = { false }; /* of agents, then of imports */

	if (selection->imports != IMPORTS_AUTO)
		return selection->imports == IMPORTS_ONLY;
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		selected[source->identity.imported] |= source->selected;
		active[source->identity.imported] |=
			source->selected && is_active(source, selection);
	}
	/* A selection of all captures lists the fleet, which has agents whatever the range. */
	return !selected[0] ? selected[1] : selection->captures && active[1] && !active[0];
}

/* Keeps imports and agents apart: from here on the selection has only one or the other. */
static void choose_origin(SourceList *sources, Selection *selection)
{
	bool of_imports = is_of_imports(sources);

	selection->query.only_imports = of_imports;
	selection->query.without_imports = !of_imports;
	for (size_t i = 0; i < sources->items->len; i++) {
		struct source_info *source = sources->items->pdata[i];

		if (!source->selected || source->identity.imported == of_imports)
			continue;
		source->selected = false;
		if (!source->identity.imported || selection->imports != IMPORTS_AUTO)
			continue;
		sources->imports_gave_way = true;
		sources->n_imports_left_out += is_active(source, selection);
	}
}

SourceList *source_list_read_spans(Selection *selection, GError **error)
{
	g_autoptr(GPtrArray) captures = tally_list_new(NULL);
	g_autoptr(SourceList) sources = g_new0(SourceList, 1);
	struct store_query query = selection_with_left_out(selection);

	sources->selection = selection;
	sources->items = g_ptr_array_new_with_free_func(source_info_free);
	sources->by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	sources->label_names = g_hash_table_new(g_str_hash, g_str_equal);
	sources->sampled_cgroups = g_hash_table_new(NULL, NULL);
	sources->text = g_string_chunk_new(16 * KIB);

	/* The default capture shows whether an agent has started again. */
	if (query.captures && !g_strv_contains(query.captures, DEFAULT_CAPTURE)) {
		tally_list_add(captures, DEFAULT_CAPTURE);
		for (const char *const *capture = query.captures; *capture; capture++)
			tally_list_add(captures, (char *)*capture);
		query.captures = (const char *const *)captures->pdata;
	}
	query.match = NULL;
	query.event = NULL;
	if (!store_spans(selection->context->store, &query, add_span, sources, error))
		return NULL;
	g_ptr_array_sort(sources->items, compare_sources);
	choose_origin(sources, selection);
	clones_tell_apart(sources->items, sources->text);
	return g_steal_pointer(&sources);
}

/* A source that began after the spans were read is known by its facts alone. */
static struct source_info *add_late_source(SourceList *sources, const struct store_facts *row)
{
	struct source_info *source = add_source(sources, row->source);

	source->span = (struct store_span){
		.source = &source->identity,
		.first_start_ns = row->facts.low[LOW_START_NS],
		.last_end_ns = row->facts.high[HIGH_END_NS],
		.window_ns = row->facts.high[HIGH_DURATION_NS],
		.ended = row->facts.sum[SUM_ENDS] != 0,
		.received_unix_ns = sources->selection->now_unix_ns,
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

static void reading_clear(void *reading)
{
	g_free(((struct reading *)reading)->matching);
}

static bool add_facts(void *context, const struct store_facts *row, GError **error)
{
	SourceList *sources = context;
	struct source_info *source;
	struct reading reading = { row->event, row->position, row->group, row->primary,
				   .facts = row->facts };

	if (!selection_has_event(sources->selection, row->event))
		return true;
	source = g_hash_table_lookup(sources->by_id, &row->source->id)
			 ?: add_late_source(sources, row);
	source->has_event = true;
	reading.event = intern(sources, row->event);
	reading.measure = copy_measure(sources, row->measure);
	if (!source->readings) {
		source->readings = g_array_new(false, false, sizeof(reading));
		g_array_set_clear_func(source->readings, reading_clear);
	}
	g_array_append_val(source->readings, reading);
	/* The array rounds up, and the audit takes a copy. */
	sources->bytes += 3 * sizeof(reading);
	return selection_check(sources->selection, sources->bytes, error);
}

bool source_list_read_facts(SourceList *sources, GError **error)
{
	const Selection *selection = sources->selection;
	struct store_query query = selection_with_left_out(selection);
	size_t n_known = sources->items->len;

	for (size_t i = 0; i < n_known; i++) {
		struct source_info *source = sources->items->pdata[i];

		sources->bytes -= source_info_n_readings(source) * 3 * sizeof(struct reading);
		g_clear_pointer(&source->readings, g_array_unref);
	}
	if (!store_facts(selection->context->store, &query, add_facts, sources, error))
		return false;
	for (size_t i = 0; i < sources->items->len; i++) {
		struct source_info *source = sources->items->pdata[i];

		if (source_info_n_readings(source) > 1)
			g_array_sort(source->readings, compare_readings);
	}
	if (sources->items->len > n_known)
		g_ptr_array_sort(sources->items, compare_sources);
	return true;
}

SourceList *source_list_read(Selection *selection, GError **error)
{
	g_autoptr(SourceList) sources = source_list_read_spans(selection, error);

	return sources && source_list_read_facts(sources, error) ? g_steal_pointer(&sources) : NULL;
}

void source_list_free(SourceList *sources)
{
	g_hash_table_unref(sources->by_id);
	g_hash_table_unref(sources->label_names);
	g_hash_table_unref(sources->sampled_cgroups);
	g_ptr_array_unref(sources->items);
	g_string_chunk_free(sources->text);
	g_free(sources);
}

const struct source_info *source_list_find(const SourceList *sources, uint64_t id)
{
	return g_hash_table_lookup(sources->by_id, &id);
}

bool source_list_is_empty(const SourceList *sources)
{
	for (size_t i = 0; i < sources->items->len; i++)
		if (source_info_n_readings(sources->items->pdata[i]))
			return false;
	return true;
}

bool source_list_is_narrowed(const SourceList *sources)
{
	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		if (source->selected && selection_narrows(sources->selection, &source->identity))
			return true;
	}
	return false;
}

struct tally_facts source_list_total(const SourceList *sources, const char *event)
{
	struct tally_facts total = { 0 };

	for (size_t i = 0; i < sources->items->len; i++) {
		const struct source_info *source = sources->items->pdata[i];

		for (size_t r = 0; r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);

			if (!source->left_out && reading->primary &&
			    g_str_equal(reading->event, event))
				tally_facts_add(&total, &reading->facts);
		}
	}
	return total;
}

const struct reading *source_info_find_reading(const struct source_info *source, const char *event)
{
	for (size_t i = 0; i < source_info_n_readings(source); i++) {
		const struct reading *reading = source_info_reading(source, i);

		if (reading->primary && g_str_equal(reading->event, event))
			return reading;
	}
	return NULL;
}

const struct tally_facts *source_info_fullest_facts(const struct source_info *source)
{
	const struct tally_facts *fullest = NULL;

	for (size_t i = 0; i < source_info_n_readings(source); i++) {
		const struct tally_facts *facts = &source_info_reading(source, i)->facts;

		if (!fullest || facts->sum[SUM_WINDOWS] > fullest->sum[SUM_WINDOWS])
			fullest = facts;
	}
	return fullest;
}
