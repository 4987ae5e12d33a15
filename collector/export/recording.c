/*
 * It takes two passes. The first loads the sources and the horizons, which decide the tier that
 * each batch enters. The second stores the batches, and then the documents, since a record of a
 * deletion would keep batches out.
 */
#include "collector/export/recording.h"

#include "collector/export/export.h"
#include "collector/store/damage.h"
#include "collector/store/span.h"
#include "collector/store/sqlite/load.h"

#define GROUP_BYTES (8 * MIB) /* of the batches that are stored at once */
#define MAX_GROUP_BATCHES 1024

struct reader {
	struct opened_data *data;
	bool (*goes_on)(GError **error);
	SqliteLoad *load;
	GArray *documents; /* struct store_document */
	GStringChunk *text;
	GPtrArray *group; /* of TallyBatch */
	size_t group_bytes;
};

static bool refuse_part(const char *what, GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID, "the export's %s is impossible", what);
}

static bool is_time(int64_t ns)
{
	return ns >= 0 && ns <= TALLY_MAX_UNIX_NS + TALLY_MAX_WINDOW_NS;
}

static bool read_start(struct opened_data *data, const Tally__ExportStart *start, GError **error)
{
	if (!is_time(start->made_unix_ns) || !is_time(start->from_unix_ns) ||
	    !is_time(start->to_unix_ns) || start->from_unix_ns >= start->to_unix_ns)
		return refuse_part("range", error);
	data->is_export = true;
	data->named_since = g_hash_table_new(NULL, NULL);
	data->now_ns = start->made_unix_ns;
	data->range = (struct tally_range){ start->from_unix_ns, start->to_unix_ns };
	data->match = start->match.len ? g_strdup(tally_str(start->match)) : NULL;

	/* Captures may cover the same time, so by default a query takes only one. */
	g_auto(GStrv) captures = selection_parse_captures(
		*tally_str(start->captures) ? tally_str(start->captures) : DEFAULT_CAPTURE, error);

	if (!captures)
		return false;
	data->captures = g_strdup(g_strv_contains((const char *const *)captures, DEFAULT_CAPTURE)
					  ? DEFAULT_CAPTURE
					  : captures[0]);
	return true;
}

static bool read_source(SqliteLoad *load, const Tally__ExportSource *part, GError **error)
{
	g_autoptr(Source) source = source_new(part->identity.data, part->identity.len, NULL);
	g_autoptr(Span) span = span_unpack(part->span.data, part->span.len, NULL);

	if (!source || !span || !source_is_valid(source) || !is_time(span->view.first_start_ns) ||
	    !is_time(span->view.last_end_ns) || !is_time(span->last_start_ns) ||
	    !is_time(span->view.window_ns) || !is_time(span->view.received_unix_ns))
		return refuse_part("list of sources", error);
	span->view.source = source;
	sqlite_loader.add_source(
		load, &(struct load_source){ span->view, span->last_start_ns, span->sequence });
	return true;
}

static bool read_end(SqliteLoad *load, const Tally__ExportEnd *end, GError **error)
{
	struct horizons horizons = { .raw_ns = end->raw_horizon_unix_ns };

	if (end->n_tier_horizons_unix_ns != TIERS || !is_time(horizons.raw_ns))
		return refuse_part("list of tiers", error);
	for (unsigned tier = 0; tier < TIERS; tier++) {
		horizons.tier_ns[tier] = end->tier_horizons_unix_ns[tier];
		if (!is_time(horizons.tier_ns[tier]))
			return refuse_part("list of tiers", error);
	}
	horizons_raise(&horizons, TOP_TIER, 0);
	sqlite_loader.set_horizons(load, &horizons);
	return true;
}

static void keep_document(struct reader *reader, const Tally__ExportDocument *part)
{
	if (!export_has_documents(tally_str(part->kind)))
		return;

	struct store_document document = {
		g_string_chunk_insert_const(reader->text, tally_str(part->kind)),
		g_string_chunk_insert(reader->text, tally_str(part->key)),
		g_bytes_new(part->body.data, part->body.len)
	};

	g_array_append_val(reader->documents, document);
}

static bool read_part(void *context, const Tally__ExportPart *part, GError **error)
{
	struct reader *reader = context;

	if (part->document)
		keep_document(reader, part->document);
	if (part->start && !read_start(reader->data, part->start, error))
		return false;
	for (size_t i = 0; part->end && i < part->end->n_named_since; i++)
		g_hash_table_add(reader->data->named_since,
				 GSIZE_TO_POINTER(part->end->named_since[i]));
	return (!part->source || read_source(reader->load, part->source, error)) &&
	       (!part->end || read_end(reader->load, part->end, error));
}

static bool keep_hole(void *context, const struct store_document *hole, GError **error)
{
	struct reader *reader = context;
	struct store_document copy = { DAMAGE_KIND, g_string_chunk_insert(reader->text, hole->key),
				       g_bytes_ref(hole->body) };

	g_array_append_val(reader->documents, copy);
	return true;
}

/*
 * A recording whose writer was killed is worth reading, if every answer says that it is not whole.
 */
static void forgive_damage(struct reader *reader, GError **failure)
{
	g_autoptr(DamageSet) set = damage_set_new();

	g_warning("the recording is damaged, and is served up to there: %s", (*failure)->message);
	g_clear_error(failure);
	damage_set_add(set, (struct damage){ DAMAGE_ANY_SOURCE, 0, TALLY_MAX_UNIX_NS });
	damage_set_documents(set, keep_hole, reader, NULL);
}

static bool load_parts(struct reader *reader, GBytes *recording,
		       const struct store_options *options, GError **error)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(recording, UINT64_MAX);
	g_autoptr(SqliteLoad) load = sqlite_load_open(options, error);
	GError *failure = NULL;
	size_t n_batches = 0;
	GBytes *packed;

	if (!load)
		return false;
	reader->load = load;
	tally_upload_accept_export(upload, read_part, reader);
	for (; reader->goes_on(&failure) && (packed = tally_upload_next(upload, &failure));
	     n_batches++)
		g_bytes_unref(packed);
	if (failure && n_batches && !reader->data->is_export && reader->goes_on(NULL))
		forgive_damage(reader, &failure);
	if (!failure)
		return sqlite_loader.commit(load, &(struct load_progress){ 1, LOAD_COMPLETE },
					    error);
	g_propagate_error(error, failure);
	return false;
}

static bool put_group(struct reader *reader, Store *store, GError **error)
{
	g_autofree struct store_item *items = g_new0(struct store_item, reader->group->len);
	bool done;

	for (unsigned i = 0; i < reader->group->len; i++) {
		const TallyBatch *batch = reader->group->pdata[i];

		items[i] =
			(struct store_item){ batch, batch->message->start_unix_ns +
							    (int64_t)batch->message->duration_ns };
	}
	done = reader->goes_on(error) && store_put(store, items, reader->group->len, error);
	for (unsigned i = 0; i < reader->group->len; i++) {
		if (done && items[i].outcome != TALLY_OUTCOME(STORED) &&
		    items[i].outcome != TALLY_OUTCOME(DUPLICATE))
			done = tally_fail(error, TALLY_ERROR_INVALID,
					  "a batch cannot be stored: %s",
					  items[i].reason ?: "there is no room");
		g_free(items[i].reason);
	}
	g_ptr_array_set_size(reader->group, 0);
	reader->group_bytes = 0;
	return done;
}

static bool load_batches(struct reader *reader, GBytes *recording, Store *store, GError **error)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(recording, UINT64_MAX);

	tally_upload_accept_export(upload, NULL, NULL);
	for (;;) {
		/* The first pass has met any failure of this. */
		g_autoptr(GBytes) packed = tally_upload_next(upload, NULL);
		TallyBatch *batch = packed ? tally_batch_decode(packed, error) : NULL;

		if (!batch)
			return !packed && put_group(reader, store, error);
		g_ptr_array_add(reader->group, batch);
		if (batch->message->exported != reader->data->is_export)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "it is only a part of an export, or is joined to one");
		reader->group_bytes += g_bytes_get_size(packed);
		if ((reader->group_bytes > GROUP_BYTES ||
		     reader->group->len == MAX_GROUP_BATCHES) &&
		    !put_group(reader, store, error))
			return false;
	}
}

static void document_clear(void *document)
{
	g_bytes_unref(((struct store_document *)document)->body);
}

bool recording_load(GBytes *recording, const struct store_options *options,
		    struct opened_data *data, bool (*goes_on)(GError **error), GError **error)
{
	g_autoptr(GArray) documents = g_array_new(false, false, sizeof(struct store_document));
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);
	g_autoptr(GPtrArray) group =
		g_ptr_array_new_with_free_func((GDestroyNotify)tally_batch_free);
	struct reader reader = { data, goes_on, NULL, documents, text, group };

	g_array_set_clear_func(documents, document_clear);
	if (!load_parts(&reader, recording, options, error))
		return false;

	g_autoptr(Store) store = store_open(options, error);

	return store && load_batches(&reader, recording, store, error) &&
	       store_put_documents(store, (struct store_document *)documents->data, documents->len,
				   error);
}
