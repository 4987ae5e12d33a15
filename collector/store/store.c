/* Picks a back end, and does for it whatever must not differ between them. */
#include "collector/store/store.h"

#include "collector/store/admission.h"
#include "collector/store/backend.h"
#include "collector/store/damage.h"
#include "collector/store/losses.h"
#include "collector/store/source_limit.h"
#include "collector/store/tombstones.h"

#define MAKE_ROOM_NS (15 * NS_PER_S) /* in one put */

struct Store {
	const struct store_backend *backend;
	void *self;
	struct store_options options;
	GStringChunk *strings;
	GMutex maintaining;
	Tombstones *tombstones;
	Eraser *eraser;
	int clock_may_be_behind;
	void (*stored)(void *context, int64_t start_ns);
	void *stored_context;
};

static void keep_text(Store *store, const char **text)
{
	if (*text)
		*text = g_string_chunk_insert(store->strings, *text);
}

Store *store_open(const struct store_options *options, GError **error)
{
	g_autoptr(Store) store = g_new0(Store, 1);

	g_mutex_init(&store->maintaining);
	store->options = *options;
	store->strings = g_string_chunk_new(256);
	keep_text(store, &store->options.data_dir);
	keep_text(store, &store->options.clickhouse_url);
	keep_text(store, &store->options.clickhouse_cluster);
	keep_text(store, &store->options.clickhouse_credentials_file);
	keep_text(store, &store->options.clickhouse_ca_file);
	store->backend = store_backend_for(options);
	store->self = store->backend->open(&store->options, error);
	store->tombstones = tombstones_new(store, store->backend->is_shared);
	store->eraser = eraser_new(store, store->backend, store->self);
	return store->self ? g_steal_pointer(&store) : NULL;
}

void store_close(Store *store)
{
	if (!store)
		return;
	eraser_free(store->eraser);
	tombstones_free(store->tombstones);
	if (store->self)
		store->backend->close(store->self);
	g_string_chunk_free(store->strings);
	g_mutex_clear(&store->maintaining);
	g_free(store);
}

const struct store_options *store_options(const Store *store)
{
	return &store->options;
}

Tombstones *store_tombstones(Store *store)
{
	return store->tombstones;
}

bool store_horizons(Store *store, struct horizons *horizons, GError **error)
{
	return store->backend->horizons(store->self, horizons, error);
}

void store_doubt_clock(Store *store, bool may_be_behind)
{
	g_atomic_int_set(&store->clock_may_be_behind, may_be_behind);
}

void store_watch(Store *store, void (*stored)(void *context, int64_t start_ns), void *context)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->maintaining);

	store->stored = stored;
	store->stored_context = context;
}

void store_report_erased(Store *store, int64_t from_ns, int64_t to_ns)
{
	for (int64_t ns = from_ns; store->stored && ns < to_ns; ns = align_up(ns + 1, HOUR_NS))
		store->stored(store->stored_context, ns);
}

/* Leaves in `items` those that need room. */
static bool put_once(Store *store, struct store_item **items, size_t *n_items, GError **error)
{
	unsigned turn = eraser_begin_put(store->eraser);
	g_autoptr(GPtrArray) tombstones = tombstones_get(store->tombstones, error);
	size_t n_put = 0;
	bool done;

	for (size_t i = 0; tombstones && i < *n_items; i++) {
		items[i]->needs_room = false;
		if (!tombstones_refuse(tombstones, items[i]))
			items[n_put++] = items[i];
	}
	done = tombstones && (!n_put || store->backend->put(store->self, items, n_put, error));
	eraser_end_put(store->eraser, turn);
	*n_items = 0;
	for (size_t i = 0; i < n_put; i++) {
		if (store->stored && items[i]->outcome == TALLY_OUTCOME(STORED))
			store->stored(store->stored_context,
				      items[i]->batch->message->start_unix_ns);
		if (items[i]->needs_room)
			items[(*n_items)++] = items[i];
	}
	return done;
}

/* If no room is made, the item gets the reason. It is rejected unless waiting may help. */
static bool make_room_for(Store *store, struct store_item *item, int64_t deadline_ns)
{
	g_autoptr(GBytes) identity = source_identity_of_batch(item->batch);
	g_autoptr(Source) source =
		source_new(g_bytes_get_data(identity, NULL), g_bytes_get_size(identity), NULL);
	g_autoptr(GError) failure = NULL;

	item->has_room = tally_monotonic_ns() < deadline_ns &&
			 source_limit_make_room(store, source, false, &failure);
	if (failure && failure->code == TALLY_ERROR_DENIED)
		return admission_refuse(item, "%s", failure->message);
	if (!item->has_room)
		item->reason = g_strdup(failure ? failure->message
						: "old sources are being erased to make room");
	return item->has_room;
}

static bool put_admitted(Store *store, struct store_item **items, size_t n_items, GError **error)
{
	int64_t deadline_ns = tally_monotonic_ns() + MAKE_ROOM_NS;

	while (n_items) {
		if (!put_once(store, items, &n_items, error))
			return false;
		for (; n_items && !make_room_for(store, items[0], deadline_ns); n_items--)
			items++;
	}
	return true;
}

bool store_put(Store *store, struct store_item *items, size_t n_items, GError **error)
{
	g_autofree struct store_item **admitted = g_new(struct store_item *, n_items);
	struct horizons horizons;
	bool may_be_behind = g_atomic_int_get(&store->clock_may_be_behind);
	size_t n_admitted = 0;

	for (size_t i = 0; i < n_items; i++) {
		items[i].outcome = TALLY_OUTCOME(RETRY);
		items[i].reason = NULL;
	}
	if (!store_horizons(store, &horizons, error))
		return false;
	for (size_t i = 0; i < n_items; i++)
		if (!(may_be_behind && admission_put_off(&items[i])) &&
		    admission_check(&items[i], &horizons))
			admitted[n_admitted++] = &items[i];
	return put_admitted(store, admitted, n_admitted, error);
}

bool store_plan(Store *store, struct store_query *query, GError **error)
{
	GError *failure = NULL;
	G_GNUC_UNUSED g_autoptr(GPtrArray) tombstones =
		tombstones_get_latest(store->tombstones, &failure);
	struct horizons horizons;
	struct loss loss;

	if (failure && !damage_skip(query, &failure)) {
		g_propagate_error(error, failure);
		return false;
	}
	if (!store_horizons(store, &horizons, error) ||
	    !losses_find(store, query, tally_unix_ns() - store->options.retention_ns, &loss, error))
		return false;
	query->expired_before_ns = MAX(query->expired_before_ns, loss.before_ns);
	tiers_plan(&horizons, query);
	return true;
}

bool store_query_check(const struct store_query *query, size_t bytes, GError **error)
{
	if (query->deadline_ns && tally_monotonic_ns() > query->deadline_ns)
		return tally_fail(error, TALLY_ERROR_TIMEOUT,
				  "the query ran past its deadline\n"
				  "  narrow its range or its match, or raise --query-timeout");
	if (query->max_bytes && bytes > query->max_bytes)
		return tally_fail(error, TALLY_ERROR_MEMORY_LIMIT,
				  "the query needs more than %s bytes of memory\n"
				  "  narrow its range or its match, or raise --query-memory",
				  tally_digits_grouped(query->max_bytes).text);
	return true;
}

bool store_facts(Store *store, const struct store_query *query, store_facts_fn each, void *context,
		 GError **error)
{
	g_auto(VisibleQuery) visible = { 0 };

	query = visible_query_init(&visible, store->tombstones, query);
	return store->backend->facts(store->self, query, each, context, error);
}

bool store_series_facts(Store *store, const struct store_query *query, store_series_facts_fn each,
			void *context, GError **error)
{
	g_auto(VisibleQuery) visible = { 0 };

	query = visible_query_init(&visible, store->tombstones, query);
	return store->backend->series_facts(store->self, query, each, context, error);
}

bool store_stacks(Store *store, const struct store_query *query, const char *const *by,
		  TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	static const char *const nothing[] = { NULL };
	g_auto(VisibleQuery) visible = { 0 };

	query = visible_query_init(&visible, store->tombstones, query);
	if (!query->event)
		return tally_fail(error, TALLY_ERROR_INVALID, "stacks are of one event: name it");
	return store->backend->stacks(store->self, query, by ? by : nothing, tree, each, context,
				      error);
}

struct raw_check {
	const struct store_query *query;
	int64_t horizon_ns;
};

static bool check_raw_kept(void *context, const struct store_span *span, GError **error)
{
	const struct raw_check *check = context;

	if (span->first_start_ns >= MIN(check->horizon_ns, check->query->to_ns) ||
	    span->last_end_ns <= check->query->from_ns)
		return true;
	return tally_fail(error, TALLY_ERROR_EXPIRED,
			  "raw batches, which hold addresses and lines, are kept only from %s\n"
			  "  ask for a later range or for functions, or raise --raw-retention",
			  tally_time_text(check->horizon_ns).text);
}

static bool has_raw(Store *store, const struct store_query *query, GError **error)
{
	struct horizons horizons;
	struct loss loss;

	if (!store_horizons(store, &horizons, error) ||
	    !losses_find(store, query, horizons.raw_ns, &loss, error))
		return false;
	if (loss.raw_before_ns)
		return tally_fail(
			error, TALLY_ERROR_EXPIRED,
			"a selected host took more than its share of the store, so its raw "
			"batches, which hold addresses and lines, are kept only from %s\n"
			"  ask for a later range, other hosts or functions, or raise "
			"--max-size",
			tally_time_text(align_up(loss.raw_before_ns, NS_PER_S)).text);
	return MAX(query->from_ns, horizons_oldest(&horizons)) >=
		       MIN(horizons.raw_ns, query->to_ns) ||
	       store_spans(store, query, check_raw_kept,
			   &(struct raw_check){ query, horizons.raw_ns }, error);
}

bool store_batches(Store *store, const struct store_query *query, store_batch_fn each,
		   void *context, GError **error)
{
	g_auto(VisibleQuery) visible = { 0 };

	query = visible_query_init(&visible, store->tombstones, query);
	/* Again afterwards, since the horizon may have moved into the range meanwhile. */
	return has_raw(store, query, error) &&
	       store->backend->batches(store->self, query, each, context, error) &&
	       has_raw(store, query, error) &&
	       (!query->damaged || damage_find(store, query, true, query->damaged, error));
}

bool store_spans(Store *store, const struct store_query *query, store_span_fn each, void *context,
		 GError **error)
{
	g_auto(VisibleQuery) visible = { 0 };

	query = visible_query_init(&visible, store->tombstones, query);
	return store->backend->spans(store->self, query, each, context, error);
}

bool store_put_documents(Store *store, const struct store_document *documents, size_t n_documents,
			 GError **error)
{
	for (size_t i = 0; i < n_documents; i++)
		if (documents[i].body &&
		    g_bytes_get_size(documents[i].body) > STORE_MAX_DOCUMENT_BYTES)
			return tally_fail(error, TALLY_ERROR_TOO_LARGE,
					  "a document of kind %s is larger than %zu MiB",
					  documents[i].kind, STORE_MAX_DOCUMENT_BYTES / MIB);
	return !n_documents ||
	       store->backend->put_documents(store->self, documents, n_documents, error);
}

bool store_documents(Store *store, const char *kind, const char *prefix, store_document_fn each,
		     void *context, GError **error)
{
	return store->backend->documents(store->self, kind, prefix ? prefix : "", each, context,
					 error);
}

bool store_put_rollups(Store *store, unsigned tier, int64_t start_ns, GBytes *const *slots,
		       size_t n_slots, GError **error)
{
	return !store->backend->put_rollups ||
	       store->backend->put_rollups(store->self, tier, start_ns, slots, n_slots, error);
}

bool store_rollups(Store *store, const struct store_query *query,
		   const struct store_rollup_range *ranges, size_t n_ranges, store_rollup_fn each,
		   void *context, GError **error)
{
	return !n_ranges || !store->backend->rollups ||
	       store->backend->rollups(store->self, query, ranges, n_ranges, each, context, error);
}

bool store_status(Store *store, struct store_status *status, GError **error)
{
	*status = (struct store_status){ .backend = store->backend->name };
	return store->backend->status(store->self, status, error);
}

struct store_repairs store_repairs(Store *store)
{
	return store->backend->repairs ? store->backend->repairs(store->self)
				       : (struct store_repairs){ 0 };
}

bool store_repair(Store *store, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->maintaining);

	return !store->backend->repair || store->backend->repair(store->self, error);
}

enum step_result store_erase_step(Store *store, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->maintaining);

	return eraser_step(store->eraser, error);
}

bool store_maintain_by(Store *store, const struct store_clock *clock, bool *more, GError **error)
{
	/* A repair or an erasure that fails must not stop the rest. */
	bool sound = store_repair(store, error);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->maintaining);
	enum step_result erased = eraser_step(store->eraser, sound ? error : NULL);
	struct store_clock allowed = *clock;

	sound = sound && erased != STEP_FAILED;
	allowed.held |= eraser_holds_expiry(store->eraser);
	*more = false;
	sound = store->backend->maintain(store->self, &allowed, more, sound ? error : NULL) &&
		sound;
	*more |= erased == STEP_MORE;
	return sound;
}

bool store_rewind(Store *store, const struct horizons *horizons, int64_t now_ns, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->maintaining);

	return store->backend->rewind(store->self, horizons, now_ns, error);
}
