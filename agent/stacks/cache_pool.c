#include "agent/stacks/cache_pool.h"

/* Far longer than a sample takes, and than indexing all but the largest files. */
#define SLOW_LOAN_US (G_USEC_PER_SEC / 10)
#define MAX_UNUSED_SPARE_US (5 * G_USEC_PER_SEC)

struct entry {
	AddressCache *cache;
	bool on_loan;
	int64_t lent_us, used_us;
};

struct CachePool {
	Binaries *binaries;
	GMutex lock;
	GCond returned;
	unsigned waiting;
	GArray *entries; /* the first is the usual one; never more than there are borrowers */
};

CachePool *cache_pool_new(Binaries *binaries)
{
	CachePool *pool = g_new0(CachePool, 1);

	pool->binaries = binaries;
	g_mutex_init(&pool->lock);
	g_cond_init(&pool->returned);
	pool->entries = g_array_new(false, false, sizeof(struct entry));
	return pool;
}

static struct entry *entry_at(CachePool *pool, guint index)
{
	return &g_array_index(pool->entries, struct entry, index);
}

void cache_pool_free(CachePool *pool)
{
	for (guint i = 0; i < pool->entries->len; i++)
		address_cache_free(entry_at(pool, i)->cache);
	g_array_unref(pool->entries);
	g_cond_clear(&pool->returned);
	g_mutex_clear(&pool->lock);
	g_free(pool);
}

/* The first that is free or likely to be free soon, which is a new one if there is no other. */
static struct entry *choose(CachePool *pool, int64_t now_us)
{
	for (guint i = 0; i < pool->entries->len; i++)
		if (!entry_at(pool, i)->on_loan ||
		    now_us - entry_at(pool, i)->lent_us < SLOW_LOAN_US)
			return entry_at(pool, i);
	struct entry spare = { address_cache_new(pool->binaries) };

	g_array_append_val(pool->entries, spare);
	return entry_at(pool, pool->entries->len - 1);
}

AddressCache *cache_pool_borrow(CachePool *pool)
{
	g_mutex_lock(&pool->lock);
	for (;;) {
		int64_t now_us = g_get_monotonic_time();
		struct entry *entry = choose(pool, now_us);
		AddressCache *cache = entry->cache;

		if (!entry->on_loan) {
			*entry = (struct entry){ cache, true, now_us, now_us };
			g_mutex_unlock(&pool->lock);
			return cache;
		}
		pool->waiting++;
		g_cond_wait_until(&pool->returned, &pool->lock, entry->lent_us + SLOW_LOAN_US);
		pool->waiting--;
	}
}

void cache_pool_return(CachePool *pool, AddressCache *cache)
{
	g_mutex_lock(&pool->lock);
	for (guint i = 0; i < pool->entries->len; i++)
		if (entry_at(pool, i)->cache == cache)
			entry_at(pool, i)->on_loan = false;
	if (pool->waiting)
		g_cond_broadcast(&pool->returned);
	g_mutex_unlock(&pool->lock);
}

/* False past the last. */
static bool tidy_one(CachePool *pool, guint index, void (*tidy)(AddressCache *cache))
{
	int64_t now_us = g_get_monotonic_time();

	g_mutex_lock(&pool->lock);
	struct entry *entry = index < pool->entries->len ? entry_at(pool, index) : NULL;
	AddressCache *cache = entry && !entry->on_loan ? entry->cache : NULL;
	bool unused = cache && index && now_us - entry->used_us > MAX_UNUSED_SPARE_US;

	if (unused)
		g_array_remove_index(pool->entries, index);
	else if (cache)
		*entry = (struct entry){ cache, true, now_us, entry->used_us };
	g_mutex_unlock(&pool->lock);
	if (unused) {
		address_cache_free(cache);
	} else if (cache) {
		tidy(cache);
		cache_pool_return(pool, cache);
	}
	return entry;
}

void cache_pool_tidy(CachePool *pool, void (*tidy)(AddressCache *cache))
{
	for (guint i = 0; tidy_one(pool, i, tidy); i++)
		;
}
