#include "collector/ingest/rate_limit.h"

#include <xxhash.h>

#define BURST_NS (60 * NS_PER_S)
#define LONGEST_WAIT_NS (60 * NS_PER_S)
#define LEAST_BATCH_BYTES (4 * KIB) /* a batch costs work even if it is empty */
#define SWEEP_NS (10 * NS_PER_S)

struct account {
	uint64_t host;
	int64_t paid_ns; /* when the rate will have paid for all that it has sent */
};

struct RateLimit {
	uint64_t bytes_per_s;
	GMutex lock;
	GHashTable *accounts; /* dropped once paid, so only hosts that sent lately have one */
	int64_t sweep_ns;
};

RateLimit *rate_limit_new(uint64_t bytes_per_s)
{
	RateLimit *limit = g_new0(RateLimit, 1);

	limit->bytes_per_s = bytes_per_s;
	g_mutex_init(&limit->lock);
	limit->accounts = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	return limit;
}

void rate_limit_free(RateLimit *limit)
{
	g_hash_table_unref(limit->accounts);
	g_mutex_clear(&limit->lock);
	g_free(limit);
}

uint64_t rate_limit_host(const Tally__Batch *message, bool by_name)
{
	return XXH3_64bits_withSeed(
		message->host.data, message->host.len,
		by_name ? 0 : XXH3_64bits(message->agent_id.data, message->agent_id.len));
}

int64_t rate_limit_wait_ns(RateLimit *limit, uint64_t host, int64_t now_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&limit->lock);
	const struct account *account = g_hash_table_lookup(limit->accounts, &host);

	return account ? MAX(account->paid_ns - now_ns - BURST_NS, 0) : 0;
}

static gboolean is_paid(void *account, void *unused, void *now_ns)
{
	return ((struct account *)account)->paid_ns <= *(int64_t *)now_ns;
}

void rate_limit_charge(RateLimit *limit, uint64_t host, size_t batch_bytes, int64_t now_ns)
{
	if (!limit->bytes_per_s)
		return;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&limit->lock);
	int64_t cost_ns =
		(int64_t)(MAX(batch_bytes, LEAST_BATCH_BYTES) * NS_PER_S / limit->bytes_per_s);

	if (now_ns >= limit->sweep_ns) {
		g_hash_table_foreach_remove(limit->accounts, is_paid, &now_ns);
		limit->sweep_ns = now_ns + SWEEP_NS;
	}

	struct account *account = g_hash_table_lookup(limit->accounts, &host);

	if (!account) {
		account = g_memdup2(&(struct account){ host }, sizeof(*account));
		g_hash_table_add(limit->accounts, account);
	}
	account->paid_ns =
		MIN(MAX(account->paid_ns, now_ns) + cost_ns, now_ns + BURST_NS + LONGEST_WAIT_NS);
}
