#include "agent/perfdata/deferred.h"

#include "tally/base/cursor.h"
#include "tally/base/units.h"

#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define MAX_BYTES (128 * MIB)

struct chain {
	uint64_t cookie; /* first, so that a chain is its own key */
	uint64_t length;
	uint64_t frames[];
};

struct Deferred {
	GHashTable *by_cookie;
	GQueue chains; /* the oldest first */
	size_t bytes;
	GArray *whole;
};

Deferred *deferred_new(void)
{
	Deferred *deferred = g_new0(Deferred, 1);

	deferred->by_cookie = g_hash_table_new(g_int64_hash, g_int64_equal);
	deferred->whole = g_array_new(false, false, sizeof(uint64_t));
	return deferred;
}

void deferred_free(Deferred *deferred)
{
	g_hash_table_unref(deferred->by_cookie);
	g_queue_clear_full(&deferred->chains, g_free);
	g_array_unref(deferred->whole);
	g_free(deferred);
}

static size_t size_of(uint64_t length)
{
	return sizeof(struct chain) + length * sizeof(uint64_t);
}

bool deferred_add(Deferred *deferred, const struct perf_event_header *record)
{
	struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
	uint64_t cookie = cursor_u64(&body), length = cursor_u64(&body);

	if (body.failed || length > body.left / sizeof(uint64_t))
		return false;
	if (g_hash_table_contains(deferred->by_cookie, &cookie))
		return true;
	g_queue_push_tail(&deferred->chains, g_memdup2(record + 1, size_of(length)));
	g_hash_table_add(deferred->by_cookie, deferred->chains.tail->data);
	for (deferred->bytes += size_of(length); deferred->bytes > MAX_BYTES;) {
		g_autofree struct chain *oldest = g_queue_pop_head(&deferred->chains);

		g_hash_table_remove(deferred->by_cookie, oldest);
		deferred->bytes -= size_of(oldest->length);
	}
	return true;
}

void deferred_complete(Deferred *deferred, struct record_sample *sample)
{
	size_t length = sample->chain_length;

	if (length < 2 || sample->chain[length - 2] != CONTEXT_USER_DEFERRED)
		return;
	const struct chain *user =
		g_hash_table_lookup(deferred->by_cookie, &sample->chain[length - 1]);

	g_array_append_vals(g_array_set_size(deferred->whole, 0), sample->chain, length - 2);
	g_array_append_vals(deferred->whole, &(uint64_t){ PERF_CONTEXT_USER }, 1);
	if (user)
		g_array_append_vals(deferred->whole, user->frames, user->length);
	sample->chain = (const uint64_t *)deferred->whole->data;
	sample->chain_length = deferred->whole->len;
	sample->lacks_user_side = !user;
}
