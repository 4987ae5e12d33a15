#include "collector/store/staging.h"

#include "collector/store/backend.h"
#include "collector/store/tombstones.h"

#define RENEW_EVERY_NS (ERASER_IMPORT_LEASE_NS / 10)

struct Staging {
	Store *store;
	Tombstone *tombstone;
	int64_t held_ns; /* monotonic: when it was last saved; 0 if it is not in the store */
};

Staging *staging_new(Store *store)
{
	Staging *staging = g_new(Staging, 1);

	*staging = (Staging){ store, tombstone_new(TOMBSTONE_IMPORT, TOMBSTONE_STAGED) };
	return staging;
}

static bool save_state(Staging *staging, enum tombstone_state state, GError **error)
{
	bool saved = tombstone_save_state(staging->tombstone, state, staging->store, error);

	tombstones_changed(store_tombstones(staging->store));
	return saved;
}

void staging_free(Staging *staging)
{
	/* If this fails too, the lease runs out. */
	if (staging->held_ns)
		save_state(staging, TOMBSTONE_ERASING, NULL);
	tombstone_free(staging->tombstone);
	g_free(staging);
}

void staging_add(Staging *staging, const TallyBatch *batch)
{
	g_autoptr(GBytes) identity = source_identity_of_batch(batch);
	const GArray *sources = staging->tombstone->sources;
	int64_t start_ns = batch->message->start_unix_ns;
	uint64_t id = source_id(identity);

	for (unsigned i = sources->len; i--;)
		if (g_array_index(sources, struct erased_source, i).id == id)
			return;
	tombstone_add(staging->tombstone,
		      &(struct erased_source){ id, 0, FOR_EVER_NS, start_ns, start_ns + 1 });
}

static bool check_lease(Staging *staging, GError **error)
{
	g_autoptr(GPtrArray) all = tombstones_get_latest(store_tombstones(staging->store), error);
	const Tombstone *stored = all ? tombstones_find(all, staging->tombstone->key) : NULL;

	if (!all)
		return false;
	return (stored && stored->state == TOMBSTONE_STAGED &&
		tally_monotonic_ns() - staging->held_ns < ERASER_IMPORT_LEASE_NS / 2) ||
	       tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "the store took too long, so the import was given up\n  send it again");
}

static bool begin(Staging *staging, GError **error)
{
	staging->held_ns = tally_monotonic_ns();
	if (!eraser_submit(staging->store, staging->tombstone, error))
		return false;
	/* Until every collector hides it. */
	if (store_backend_for(store_options(staging->store))->is_shared)
		g_usleep(TOMBSTONES_STALE_NS / NS_PER_US);
	return true;
}

bool staging_hold(Staging *staging, GError **error)
{
	int64_t now_ns = tally_monotonic_ns();

	if (!staging->held_ns)
		return begin(staging, error);
	if (now_ns - staging->held_ns < RENEW_EVERY_NS)
		return true;
	if (!check_lease(staging, error) || !save_state(staging, TOMBSTONE_STAGED, error))
		return false;
	staging->held_ns = now_ns;
	return true;
}

bool staging_commit(Staging *staging, GError **error)
{
	if (!check_lease(staging, error) ||
	    !tombstone_remove(staging->tombstone, staging->store, error))
		return false;
	staging->held_ns = 0;
	tombstones_changed(store_tombstones(staging->store));
	return true;
}
