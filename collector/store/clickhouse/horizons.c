#include "collector/store/clickhouse/horizons.h"

#include "collector/store/clickhouse/layout.h"
#include "collector/store/clickhouse/verified.h"
#include "collector/store/group_commit.h"

#define FRESH_NS NS_PER_S
#define READ_TIMEOUT_NS (10 * NS_PER_S)
/* The table is a ring with one row for each of the last minutes. */
#define SLOT_NS (60 * NS_PER_S)
#define SLOTS 64
#define REWIND_POLL_US (G_USEC_PER_SEC / 20)

struct ChHorizons {
	ChClient *client;
	const char *cluster;
	GroupCommit *refreshes; /* so that threads which find the cache stale share one reading */
	GMutex lock;
	struct ch_horizons cached;
	int64_t read_ns; /* monotonic; 0 if the cache is empty */
};

static bool refresh_for_all(void *shared, void *const *results, size_t n_results, GError **error);

ChHorizons *ch_horizons_new(ChClient *client, const char *cluster)
{
	ChHorizons *shared = g_new0(ChHorizons, 1);

	shared->client = client;
	shared->cluster = cluster;
	shared->refreshes = group_commit_new(refresh_for_all, shared);
	g_mutex_init(&shared->lock);
	return shared;
}

void ch_horizons_free(ChHorizons *shared)
{
	group_commit_free(shared->refreshes);
	g_mutex_clear(&shared->lock);
	g_free(shared);
}

static void take_later(struct horizons *horizons, const struct horizons *other)
{
	for (unsigned tier = 0; tier < TIERS; tier++)
		horizons->tier_ns[tier] = MAX(horizons->tier_ns[tier], other->tier_ns[tier]);
	horizons->raw_ns = MAX(horizons->raw_ns, other->raw_ns);
}

static bool read_ring(ChClient *client, struct ch_horizons *horizons, GError **error)
{
	g_autoptr(ChSelect) select = ch_verified_select("horizons_v2");
	struct cursor row;
	struct store_query limits = { .deadline_ns = tally_monotonic_ns() + READ_TIMEOUT_NS };

	*horizons = (struct ch_horizons){ 0 };
	ch_select_add(select, "WHERE " CH_READABLE " ORDER BY declared DESC");
	if (!ch_select_run(select, client, &limits, error))
		return ch_push_back(error);
	while (ch_verified_next(select, &row)) {
		struct horizons since = { 0 };

		cursor_u8(&row); /* the slot */

		int64_t declared_ns = cursor_u64(&row);
		row_read_array(&row, &since, TIERS + 1, sizeof(int64_t));
		horizons->declared_ns = MAX(horizons->declared_ns, declared_ns);
		take_later(&horizons->current, &since);
		if (horizons->declared_ns - declared_ns >= CH_STAGE_NS)
			take_later(&horizons->sealed, &since);
		if (horizons->declared_ns - declared_ns >= 2 * CH_STAGE_NS)
			take_later(&horizons->droppable, &since);
	}
	return ch_select_check(select, error);
}

static bool refresh(ChHorizons *shared, struct ch_horizons *horizons, GError **error)
{
	int64_t now_ns = tally_monotonic_ns();

	if (!ch_layout_check(shared->client, shared->cluster, error) ||
	    !read_ring(shared->client, horizons, error))
		return false;
	g_mutex_lock(&shared->lock);
	if (now_ns > shared->read_ns) {
		shared->cached = *horizons;
		shared->read_ns = now_ns;
	}
	g_mutex_unlock(&shared->lock);
	return true;
}

/* False if the cache is stale. */
static bool read_cache(ChHorizons *shared, struct ch_horizons *horizons)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);

	*horizons = shared->cached;
	return shared->read_ns && tally_monotonic_ns() - shared->read_ns < FRESH_NS;
}

static bool refresh_for_all(void *shared, void *const *results, size_t n_results, GError **error)
{
	struct ch_horizons horizons;

	if (!read_cache(shared, &horizons) && !refresh(shared, &horizons, error))
		return false;
	for (size_t i = 0; i < n_results; i++)
		*(struct ch_horizons *)results[i] = horizons;
	return true;
}

bool ch_horizons_get(ChHorizons *shared, struct ch_horizons *horizons, GError **error)
{
	return read_cache(shared, horizons) ||
	       group_commit_join(shared->refreshes, horizons, error);
}

bool ch_horizons_declare(ChHorizons *shared, const struct horizons *horizons, int64_t now_unix_ns,
			 GError **error)
{
	G_STATIC_ASSERT(sizeof(*horizons) == (TIERS + 1) * sizeof(int64_t));
	g_autoptr(GString) row = g_string_new(NULL);
	struct ch_horizons after;

	row_number(row, now_unix_ns / SLOT_NS % SLOTS, 1);
	row_u64(row, now_unix_ns);
	row_array(row, horizons, TIERS + 1, sizeof(int64_t));
	ch_verified_end(row, 0);
	return ch_insert(shared->client, NULL, "horizons_v2", row, error) &&
	       refresh(shared, &after, error);
}

bool ch_horizons_are_ahead(ChHorizons *shared, int64_t ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);

	return MAX(shared->cached.current.tier_ns[0], shared->cached.current.raw_ns) > ns;
}

bool ch_horizons_rewind(ChHorizons *shared, const ChSchema *schema, const struct horizons *horizons,
			int64_t now_unix_ns, GError **error)
{
	int64_t deadline_ns = tally_monotonic_ns() + READ_TIMEOUT_NS;
	struct ch_horizons read;

	/* The deletion runs in the background, and spares what is inserted after it was ordered. */
	if (!ch_schema_alter(schema, "horizons_v2", "DELETE WHERE 1", error) ||
	    !ch_horizons_declare(shared, horizons, now_unix_ns, error))
		return false;
	while (refresh(shared, &read, error)) {
		if (read.current.tier_ns[0] <= MAX(horizons->tier_ns[0], now_unix_ns) &&
		    horizons_oldest(&read.current) <= now_unix_ns)
			return true;
		if (tally_monotonic_ns() > deadline_ns)
			return tally_fail(error, TALLY_ERROR_TIMEOUT,
					  "ClickHouse has not yet deleted the horizons that lie in "
					  "the future\n  see its system.mutations");
		g_usleep(REWIND_POLL_US);
	}
	return false;
}
