#include "collector/store/tombstones.h"

struct Tombstones {
	Store *store;
	bool is_shared;
	GMutex reading;	 /* held while the store is read */
	int64_t read_ns; /* monotonic: when the last reading began; 0 if another is due */
	GMutex lock;
	GPtrArray *all;
};

static GPtrArray *list_new(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)tombstone_free);
}

Tombstones *tombstones_new(Store *store, bool is_shared)
{
	Tombstones *tombstones = g_new(Tombstones, 1);

	*tombstones = (Tombstones){ store, is_shared, .all = list_new() };
	g_mutex_init(&tombstones->reading);
	g_mutex_init(&tombstones->lock);
	return tombstones;
}

void tombstones_free(Tombstones *tombstones)
{
	g_ptr_array_unref(tombstones->all);
	g_mutex_clear(&tombstones->reading);
	g_mutex_clear(&tombstones->lock);
	g_free(tombstones);
}

GPtrArray *tombstones_held(Tombstones *tombstones)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tombstones->lock);

	return g_ptr_array_ref(tombstones->all);
}

void tombstones_changed(Tombstones *tombstones)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tombstones->reading);

	tombstones->read_ns = 0;
}

static int compare_key(const void *key, const void *tombstone)
{
	return strcmp(key, (*(Tombstone *const *)tombstone)->key);
}

/* Documents come in order of key. */
const Tombstone *tombstones_find(const GPtrArray *all, const char *key)
{
	Tombstone *const *found =
		all->len ? bsearch(key, all->pdata, all->len, sizeof(void *), compare_key) : NULL;

	return found ? *found : NULL;
}

static bool add_tombstone(void *all, const struct store_document *document, GError **error)
{
	Tombstone *tombstone = tombstone_unpack(document, error);

	if (tombstone)
		g_ptr_array_add(all, tombstone);
	return tombstone;
}

static bool read_all(Tombstones *tombstones, GError **error)
{
	g_autoptr(GPtrArray) before = tombstones_held(tombstones), all = list_new();

	if (!store_documents(tombstones->store, TOMBSTONE_KIND, NULL, add_tombstone, all, error))
		return false;
	for (unsigned i = all->len; i--;) {
		Tombstone *tombstone = all->pdata[i];
		const Tombstone *known = tombstones_find(before, tombstone->key);

		if (known && known->made_ns == tombstone->made_ns &&
		    known->gap_from_ns == tombstone->gap_from_ns &&
		    known->gap_to_ns == tombstone->gap_to_ns)
			tombstone->sources = g_array_ref(known->sources);
		else if (!tombstone_read_sources(tombstone, tombstones->store, error))
			return false;
		if (tombstone->sources->len != tombstone->n_sources)
			g_ptr_array_remove_index(all, i);
	}
	g_mutex_lock(&tombstones->lock);
	g_ptr_array_unref(tombstones->all);
	tombstones->all = g_steal_pointer(&all);
	g_mutex_unlock(&tombstones->lock);
	return true;
}

/* The array from a reading of a shared store that began after `since_ns`. */
static GPtrArray *get_since(Tombstones *tombstones, int64_t since_ns, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tombstones->reading);
	int64_t now_ns = tally_monotonic_ns();

	if (!tombstones->read_ns || (tombstones->is_shared && tombstones->read_ns < since_ns)) {
		if (!read_all(tombstones, error))
			return NULL;
		tombstones->read_ns = now_ns;
	}
	return tombstones_held(tombstones);
}

GPtrArray *tombstones_get(Tombstones *tombstones, GError **error)
{
	return get_since(tombstones, tally_monotonic_ns() - TOMBSTONES_STALE_NS, error);
}

GPtrArray *tombstones_get_latest(Tombstones *tombstones, GError **error)
{
	g_autoptr(GPtrArray) all = tombstones_held(tombstones);

	for (unsigned i = 0; i < all->len; i++)
		if (((const Tombstone *)all->pdata[i])->state <= TOMBSTONE_ERASING)
			return get_since(tombstones, tally_monotonic_ns(), error);
	return tombstones_get(tombstones, error);
}

bool tombstones_refuse(const GPtrArray *all, struct store_item *item)
{
	g_autoptr(GBytes) identity = all->len ? source_identity_of_batch(item->batch) : NULL;
	uint64_t id = identity ? source_id(identity) : 0;
	int64_t start_ns = item->batch->message->start_unix_ns;

	for (unsigned i = 0; i < all->len; i++) {
		const Tombstone *tombstone = all->pdata[i];
		const struct erased_source *source = tombstone_find(tombstone, id);

		if (!source || tombstone->state == TOMBSTONE_STAGED || start_ns < source->from_ns ||
		    start_ns >= source->to_ns)
			continue;
		/* An evicted source may start afresh, once its old data has gone. */
		if (tombstone->cause == TOMBSTONE_EVICTION) {
			item->reason =
				g_strdup("its run's earlier data is being erased to make room");
			return true;
		}
		/* An agent would report a rejected batch as a loss of its own. */
		item->outcome = TALLY_OUTCOME(DUPLICATE);
		item->reason = g_strdup_printf(
			"its run's data of that time was deleted at %s, so it is not stored",
			tally_time_text(tombstone->made_ns / NS_PER_S * NS_PER_S).text);
		return true;
	}
	return false;
}

static bool is_visible(const void *context, uint64_t id)
{
	const VisibleQuery *visible = context;

	for (unsigned i = 0; i < visible->all->len; i++) {
		const Tombstone *tombstone = visible->all->pdata[i];

		if (tombstone->cause == TOMBSTONE_IMPORT && tombstone_find(tombstone, id))
			return false;
	}
	return !visible->asked->keeps_source ||
	       visible->asked->keeps_source(visible->asked->keeps_context, id);
}

const struct store_query *visible_query_init(VisibleQuery *visible, Tombstones *tombstones,
					     const struct store_query *query)
{
	*visible = (VisibleQuery){ *query, query, tombstones_held(tombstones) };
	visible->query.keeps_source = is_visible;
	visible->query.keeps_context = visible;
	for (unsigned i = 0; i < visible->all->len && !query->without_imports; i++)
		if (((const Tombstone *)visible->all->pdata[i])->cause == TOMBSTONE_IMPORT)
			return &visible->query;
	return query;
}

void visible_query_clear(VisibleQuery *visible)
{
	g_clear_pointer(&visible->all, g_ptr_array_unref);
}
