#include "collector/export/export.h"

#include "collector/annotations/annotations.h"
#include "collector/export/piece.h"
#include "collector/store/damage.h"
#include "collector/store/losses.h"
#include "collector/store/retired.h"
#include "collector/store/span.h"
#include "collector/store/tiers.h"
#include "collector/store/tombstones.h"
#include "tally/base/list.h"
#include "tally/wire/order.h"

#define RAW_PIECE_NS (10 * MINUTE_NS)
#define BUCKETS_PER_PIECE 24

static const char *const document_kinds[] = { LOSS_KIND,   RETIRED_KIND,   ANNOTATION_KIND,
					      DAMAGE_KIND, TOMBSTONE_KIND, TOMBSTONE_SOURCES_KIND,
					      NULL };

/* A source with data in the range. */
struct active {
	Source *source;
	int64_t first_start_ns, last_end_ns;
};

struct Export {
	Selection *selection;
	GByteArray *head;	     /* all parts but the last, encoded */
	GArray *active;		     /* struct active */
	GHashTable *agents;	     /* of all selected sources */
	GHashTable *sampled_cgroups; /* see piece.h */
	struct horizons horizons;    /* the latest that were met */
	bool has_match;		     /* the selector accepts something, or may */
	int64_t written_ns;	     /* all sources' data from before this has been written */
};

bool export_has_documents(const char *kind)
{
	return g_strv_contains(document_kinds, kind);
}

static ProtobufCBinaryData data_of(GBytes *bytes)
{
	return (ProtobufCBinaryData){ g_bytes_get_size(bytes),
				      (uint8_t *)g_bytes_get_data(bytes, NULL) };
}

static bool add_part(Export *export, const Tally__ExportPart *part, GError **error)
{
	g_autoptr(GBytes) bytes = tally_upload_encode_part(part);

	g_byte_array_append(export->head, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	return selection_check(export->selection, export->head->len, error);
}

static bool add_start(Export *export, GError **error)
{
	const Selection *selection = export->selection;
	g_autofree char *captures = g_strjoinv(",", selection->captures);
	Tally__ExportStart start = TALLY__EXPORT_START__INIT;
	Tally__ExportPart part = TALLY__EXPORT_PART__INIT;

	start.version = TALLY_WIRE_VERSION;
	start.made_unix_ns = selection->now_unix_ns;
	start.from_unix_ns = selection->query.from_ns;
	start.to_unix_ns = selection->query.to_ns;
	start.match = tally_bytes(selection->match_text);
	start.captures = tally_bytes(captures);
	part.start = &start;
	return add_part(export, &part, error);
}

/* Without the events that are left out, which would otherwise seem to have gone missing. */
static GBytes *pack_span(const Selection *selection, const struct store_span *whole)
{
	g_autoptr(GPtrArray) events = tally_list_new(NULL);
	g_autoptr(GArray) measures = g_array_new(false, false, sizeof(struct store_measure));
	/* No exported batch is its latest, and none starts after its end. */
	struct load_source life = { *whole, MAX(whole->first_start_ns, whole->last_end_ns - 1),
				    INT64_MAX };
	GString *packed = g_string_new(NULL);

	for (size_t i = 0; whole->events[i]; i++) {
		if (export_has_event(selection, whole->events[i])) {
			tally_list_add(events, (char *)whole->events[i]);
			g_array_append_val(measures, whole->measures[i]);
		}
	}
	life.span.events = (const char *const *)events->pdata;
	life.span.measures = (const struct store_measure *)measures->data;

	g_autoptr(Span) span = span_from(&life);

	span_pack(span, packed);
	return g_string_free_to_bytes(packed);
}

static bool add_source(void *context, const struct store_span *span, GError **error)
{
	Export *export = context;
	const struct store_query *query = &export->selection->query;
	g_autoptr(GBytes) identity = source_identity_of(span->source);
	g_autoptr(GBytes) packed = pack_span(export->selection, span);
	Tally__ExportSource source = TALLY__EXPORT_SOURCE__INIT;
	Tally__ExportPart part = TALLY__EXPORT_PART__INIT;
	bool has_event = false, is_in_range = span->first_start_ns < query->to_ns &&
					      span->last_end_ns >= query->from_ns;

	/* It would be listed among the captures, and says nothing of its host's coverage. */
	if (!is_in_range && *source_label(span->source, TALLY_TRIGGER_LABEL))
		return true;
	source.identity = data_of(identity);
	source.span = data_of(packed);
	part.source = &source;
	g_hash_table_add(export->agents, g_strdup(span->source->agent));
	for (size_t i = 0; span->events[i]; i++)
		has_event |= selection_has_event(export->selection, span->events[i]);
	if (has_event && is_in_range) {
		struct active active = { source_new(source.identity.data, source.identity.len,
						    error),
					 span->first_start_ns, span->last_end_ns };

		if (!active.source)
			return false;
		g_array_append_val(export->active, active);
		/*
		 * What was stored in format 1 has no facts by label set, to say if any is selected.
		 */
		export->has_match |=
			!selection_narrows(export->selection, span->source) ||
			g_strv_equal(span->source->sample_labels, tally_version_1_labels);
	}
	return add_part(export, &part, error);
}

static bool add_label_set(void *context, const struct store_series_facts *row, GError **error)
{
	Export *export = context;

	export->has_match = true;
	piece_note_cgroup(export->sampled_cgroups, row);
	return true;
}

/* A tombstone's other documents have its key, and then a slash. */
static bool has_erased_selected_data(const Selection *selection, const char *document_key)
{
	g_autoptr(GPtrArray) all = tombstones_held(store_tombstones(selection->context->store));
	g_autofree char *key = g_strndup(document_key, strcspn(document_key, "/"));
	const Tombstone *tombstone = tombstones_find(all, key);

	for (unsigned i = 0; tombstone && i < tombstone->sources->len; i++) {
		const struct erased_source *source =
			&g_array_index(tombstone->sources, struct erased_source, i);

		if (source->gap_from_ns < selection->query.to_ns &&
		    source->gap_to_ns > selection->query.from_ns &&
		    erased_source_may_match(source, &selection->query))
			return true;
	}
	return false;
}

static bool is_wanted(const Export *export, const struct store_document *document)
{
	if (g_str_equal(document->kind, ANNOTATION_KIND))
		return annotation_is_selected(document, export->selection);
	if (g_str_equal(document->kind, TOMBSTONE_KIND) ||
	    g_str_equal(document->kind, TOMBSTONE_SOURCES_KIND))
		return has_erased_selected_data(export->selection, document->key);
	if (g_str_equal(document->kind, LOSS_KIND) || g_str_equal(document->kind, RETIRED_KIND))
		return g_str_equal(document->key, LOSS_OF_ALL) ||
		       g_hash_table_contains(export->agents, document->key);
	return true;
}

static bool add_document(void *export, const struct store_document *stored, GError **error)
{
	Tally__ExportDocument document = TALLY__EXPORT_DOCUMENT__INIT;
	Tally__ExportPart part = TALLY__EXPORT_PART__INIT;

	document.kind = tally_bytes(stored->kind);
	document.key = tally_bytes(stored->key);
	document.body = data_of(stored->body);
	part.document = &document;
	return !is_wanted(export, stored) || add_part(export, &part, error);
}

static void active_clear(void *active)
{
	source_free(((struct active *)active)->source);
}

Export *export_new(Selection *selection, GError **error)
{
	g_autoptr(Export) export = g_new(Export, 1);
	Store *store = selection->context->store;

	*export = (Export){ selection, g_byte_array_new(),
			    g_array_new(false, false, sizeof(struct active)),
			    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
			    g_hash_table_new(NULL, NULL) };
	g_array_set_clear_func(export->active, active_clear);
	selection->query.without_imports = selection->imports == IMPORTS_NONE;
	selection->query.only_imports = selection->imports == IMPORTS_ONLY;
	if (!add_start(export, error) ||
	    !store_spans(store, &selection->query, add_source, export, error) ||
	    (selection->match &&
	     !store_series_facts(store, &selection->query, add_label_set, export, error)))
		return NULL;
	for (const char *const *kind = document_kinds; *kind; kind++)
		if (!store_documents(store, *kind, NULL, add_document, export, error))
			return NULL;
	if (!selection_check(selection, 0, error))
		return NULL;
	if (!export->active->len || !export->has_match) {
		tally_error_set(error, TALLY_ERROR_NOT_FOUND,
				"the selection has no data to export\n  try it on GET /v1/audit, "
				"which says why");
		return NULL;
	}
	return g_steal_pointer(&export);
}

void export_free(Export *export)
{
	g_byte_array_unref(export->head);
	g_array_unref(export->active);
	g_hash_table_unref(export->agents);
	g_hash_table_unref(export->sampled_cgroups);
	g_free(export);
}

static bool is_source(const void *source, uint64_t id)
{
	return ((const Source *)source)->id == id;
}

/* Raw batches are exported only from the start of a bucket on, so that none is counted twice. */
static bool read_horizons(Export *export, GError **error)
{
	struct horizons *horizons = &export->horizons;

	if (!store_horizons(export->selection->context->store, horizons, error))
		return false;
	horizons->raw_ns = align_up(horizons->raw_ns,
				    MAX(tiers_precision_ns(horizons, horizons->raw_ns), NS_PER_S));
	return true;
}

/* The range of the pieces that start at `from_ns`. It ends at the next horizon, if not sooner. */
static struct store_query plan_pieces(Export *export, int64_t from_ns, bool *has_raw)
{
	const struct horizons *horizons = &export->horizons;
	struct store_query query = export->selection->query;

	query.event = NULL;
	query.from_ns = from_ns;
	query.step_ns = 1;
	tiers_plan(horizons, &query);
	*has_raw = query.from_ns >= horizons->raw_ns;

	/* A multiple of the next tier's width, since the store may merge this time meanwhile. */
	int64_t length_ns = *has_raw && query.step_ns <= MINUTE_NS
				    ? RAW_PIECE_NS
				    : align_up(BUCKETS_PER_PIECE * query.step_ns, RAW_PIECE_NS);

	query.to_ns = MIN(query.to_ns, align_up(query.from_ns + 1, length_ns));
	if (!*has_raw)
		query.to_ns = MIN(query.to_ns, horizons->raw_ns);
	for (unsigned tier = 0; tiers[tier].keep_ns; tier++)
		if (horizons->tier_ns[tier] > query.from_ns)
			query.to_ns = MIN(query.to_ns, horizons->tier_ns[tier]);
	return query;
}

/* A client may wait for as long as it likes, so its time is not the query's. */
static void renew_deadline(Selection *selection)
{
	selection->query.deadline_ns = tally_monotonic_ns() + selection->context->timeout_ns;
}

/* The store may have merged the range since it was planned. The piece then has wider buckets. */
static bool try_piece(Export *export, struct export_output *output, const Source *source,
		      struct store_query range, bool has_raw, GError **error)
{
	Selection selection = *export->selection;
	struct piece piece = { output, &selection, source, export->sampled_cgroups };

	if (!read_horizons(export, error))
		return false;
	selection.query = range;
	tiers_plan(&export->horizons, &selection.query);
	if (selection.query.from_ns < export->written_ns ||
	    (selection.query.to_ns > range.to_ns && range.to_ns < export->selection->query.to_ns))
		return tally_fail(error, TALLY_ERROR_EXPIRED,
				  "the data at %s has just been merged or has expired\n  ask again",
				  tally_time_text(range.from_ns).text);
	selection.query.keeps_source = is_source;
	selection.query.keeps_context = source;
	renew_deadline(&selection);
	return piece_write(&piece, has_raw, error);
}

/* A tier's horizon moves at most once a minute, so a second try does not meet it again. */
static bool write_piece(Export *export, struct export_output *output, const Source *source,
			struct store_query range, bool has_raw, GError **error)
{
	uint64_t n_batches = output->n_batches;
	g_autoptr(GError) failure = NULL;

	if (try_piece(export, output, source, range, has_raw, &failure))
		return true;
	if (failure->code == TALLY_ERROR_UNAVAILABLE && output->n_batches == n_batches)
		return try_piece(export, output, source, range, has_raw, error);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

/* Damage that no document records yet must still be known to whoever opens the export. */
static bool note_damage(Export *export, const Source *source, const struct store_query *range,
			GError **error)
{
	g_autoptr(DamageSet) set = damage_set_new();

	export->selection->damaged = false;
	damage_set_add(set, (struct damage){ source->id, range->from_ns, range->to_ns });
	return damage_set_documents(set, add_document, export, error);
}

static bool flush_head(Export *export, struct export_output *output, GError **error)
{
	g_autoptr(GBytes) bytes = g_byte_array_free_to_bytes(export->head);

	export->head = g_byte_array_new();
	return output->write(output->context, bytes, error);
}

static bool add_end(Export *export, GHashTable *named_since, GError **error)
{
	g_autofree void **keys = g_hash_table_get_keys_as_array(named_since, NULL);
	g_autofree uint64_t *hashes = g_new(uint64_t, g_hash_table_size(named_since));
	Tally__ExportEnd end = TALLY__EXPORT_END__INIT;
	Tally__ExportPart part = TALLY__EXPORT_PART__INIT;

	end.tier_horizons_unix_ns = export->horizons.tier_ns;
	end.n_tier_horizons_unix_ns = TIERS;
	end.raw_horizon_unix_ns = export->horizons.raw_ns;
	end.named_since = hashes;
	for (; end.n_named_since < g_hash_table_size(named_since); end.n_named_since++)
		hashes[end.n_named_since] = GPOINTER_TO_SIZE(keys[end.n_named_since]);
	part.end = &end;
	return add_part(export, &part, error);
}

/* Writes the pieces that start at `*from_ns`, and moves that to where the next data can be. */
static bool write_pieces(Export *export, struct export_output *output, int64_t *from_ns,
			 GError **error)
{
	int64_t next_ns = INT64_MAX;
	bool has_raw;

	if (!read_horizons(export, error))
		return false;

	struct store_query range = plan_pieces(export, *from_ns, &has_raw);

	for (unsigned i = 0; i < export->active->len; i++) {
		const struct active *active = &g_array_index(export->active, struct active, i);

		if (active->last_end_ns >= range.to_ns)
			next_ns = MIN(next_ns, MAX(active->first_start_ns, range.to_ns));
		if (active->first_start_ns >= range.to_ns || active->last_end_ns < range.from_ns)
			continue;
		if (!write_piece(export, output, active->source, range, has_raw, error))
			return false;
		renew_deadline(export->selection);
		if (export->selection->damaged &&
		    !note_damage(export, active->source, &range, error))
			return false;
	}
	export->written_ns = range.to_ns;
	*from_ns = next_ns;
	return true;
}

bool export_write(Export *export, export_write_fn write_bytes, void *context, GError **error)
{
	g_autoptr(GHashTable) named_since = g_hash_table_new(NULL, NULL);
	struct export_output output = { write_bytes, context, .named_since = named_since };
	Selection *selection = export->selection;

	/* Past a deadline, a pattern would silently select nothing. */
	if (selection->match)
		tally_selector_set_deadline(selection->match, INT64_MAX);
	if (!flush_head(export, &output, error))
		return false;
	for (int64_t from_ns = selection->query.from_ns; from_ns < selection->query.to_ns;)
		if (!write_pieces(export, &output, &from_ns, error))
			return false;
	renew_deadline(selection);
	return add_end(export, named_since, error) && flush_head(export, &output, error);
}
