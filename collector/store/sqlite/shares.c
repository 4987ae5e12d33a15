#include "collector/store/sqlite/shares.h"

#define MEASURE_EVERY_SHARE 16	  /* of the store, written or deleted */
#define SAMPLED_BYTES (128 * MIB) /* a larger store is measured on a sample of about this size */
#define EVICTED_SHARE 64	  /* of the store, at each step */
#define MAX_EVICTED_BYTES (8 * MIB)
#define RECENT_SHARE 32 /* senders are compared each time this part of the limit has come in */
#define MAX_SENDERS 200000
#define MAX_ROUNDS 500
#define AHEAD_NS (600 * NS_PER_S) /* data that is dated further ahead comes from a wrong clock */

struct share {
	char *agent;
	int64_t bytes;
	bool ahead, has_raw;
};

struct Shares {
	GArray *agents; /* of struct share */
	uint64_t used_bytes, changed_bytes;

	GMutex lock;
	GHashTable *senders;  /* agent to the bytes that it has sent since they were compared */
	GHashTable *ahead;    /* those of them that dated a batch ahead */
	GHashTable *flooding; /* the agents that sent far more than their share before that */
	uint64_t sent_bytes, compare_at_bytes;
};

static void share_clear(void *share)
{
	g_free(((struct share *)share)->agent);
}

Shares *shares_new(uint64_t max_bytes)
{
	Shares *shares = g_new0(Shares, 1);

	shares->agents = g_array_new(false, false, sizeof(struct share));
	g_array_set_clear_func(shares->agents, share_clear);
	shares->compare_at_bytes = max_bytes / RECENT_SHARE;
	shares->senders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	shares->ahead = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	shares->flooding = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_mutex_init(&shares->lock);
	return shares;
}

void shares_free(Shares *shares)
{
	g_array_unref(shares->agents);
	g_hash_table_unref(shares->senders);
	g_hash_table_unref(shares->ahead);
	g_hash_table_unref(shares->flooding);
	g_mutex_clear(&shares->lock);
	g_free(shares);
}

static int compare_largest_first(const void *a, const void *b)
{
	const struct share *left = a, *right = b;

	return (left->bytes < right->bytes) - (left->bytes > right->bytes);
}

/* Past what an agent takes far more than its share. */
struct bounds {
	int64_t equal_bytes, excess_bytes;
};

/* Also sorts the agents. Hosts differ in size, so a merely large one is within the bounds. */
static struct bounds find_bounds(GArray *agents)
{
	int64_t total = 0, equal, median;

	g_array_sort(agents, compare_largest_first);
	if (agents->len < 2)
		return (struct bounds){ INT64_MAX, INT64_MAX };
	for (unsigned i = 0; i < agents->len; i++)
		total += g_array_index(agents, struct share, i).bytes;
	equal = total / agents->len;
	median = g_array_index(agents, struct share, agents->len / 2).bytes;
	return (struct bounds){ equal, MAX(MAX(equal, 4 * median), MIN(8 * equal, total / 8)) };
}

static bool is_excessive(const struct share *share, struct bounds bounds)
{
	return share->bytes > (share->ahead ? bounds.equal_bytes : bounds.excess_bytes);
}

/* One row in ?1, picked by a hash, since agents that take turns would alias with a plain stride. */
#define IN_SAMPLE(id) "(" id " % 1000003 * 2654435761 >> 12) % ?1 = 0"
#define BLOCK_BYTES                                                                                \
	"(length(facts) + length(runs) + length(rows) + length(cpus) +"                            \
	" ifnull((SELECT length(body) FROM series_facts WHERE series_facts.id = cells.id), 0))"

/* A dictionary is charged to the sources that use it, in proportion to their blocks. */
static const char select_shares[] =
	"WITH covered AS MATERIALIZED (SELECT source, dictionary, sum(" BLOCK_BYTES
	") * ?1 AS bytes"
	"  FROM blocks INDEXED BY blocks_by_age CROSS JOIN cells USING (id)"
	"  WHERE " IN_SAMPLE(
		"blocks.id") " GROUP BY source, dictionary),"
			     " rates AS MATERIALIZED (SELECT dictionary, 1 + (SELECT "
			     "total(length(body)) FROM chunks"
			     "  WHERE chunks.dictionary = covered.dictionary) / sum(bytes) AS rate"
			     "  FROM covered GROUP BY dictionary),"
			     " parts AS (SELECT source, bytes * rate AS bytes FROM covered JOIN "
			     "rates "
			     "USING (dictionary)"
			     "  UNION ALL SELECT source, sum(length(body)) * ?1 FROM raw INDEXED "
			     "BY "
			     "raw_by_source"
			     "  WHERE " IN_SAMPLE(
				     "id") " GROUP BY source"
					   "  UNION ALL SELECT id, 0 FROM sources)"
					   " SELECT agent, sum(bytes), max(last_start) FROM parts"
					   " CROSS JOIN sources ON sources.id = source GROUP BY "
					   "agent";

static void measure(Shares *shares, Connection *connection, int64_t now_ns)
{
	g_autoptr(Rows) rows = connection_select(
		connection, select_shares, VALUES(INTEGER(1 + shares->used_bytes / SAMPLED_BYTES)));

	g_array_set_size(shares->agents, 0);
	while (connection_next(connection, rows)) {
		struct share share = { g_strdup((const char *)sqlite3_column_text(rows, 0)),
				       rows_integer(rows, 1),
				       rows_integer(rows, 2) > now_ns + AHEAD_NS, true };

		g_array_append_val(shares->agents, share);
	}
}

bool shares_update(Shares *shares, Database *database, uint64_t used_bytes, bool wanted,
		   int64_t now_ns, GError **error)
{
	Connection *connection;
	bool done;

	shares->changed_bytes +=
		MAX(used_bytes, shares->used_bytes) - MIN(used_bytes, shares->used_bytes);
	shares->used_bytes = used_bytes;
	if (!wanted || shares->changed_bytes < used_bytes / MEASURE_EVERY_SHARE)
		return true;
	connection = database_read(database, error);
	if (!connection)
		return false;
	measure(shares, connection, now_ns);
	done = connection_check(connection, error);
	database_end_read(database, connection);
	if (done)
		shares->changed_bytes = 0;
	return done;
}

static void compare_senders(Shares *shares)
{
	g_autoptr(GArray) senders = g_array_new(false, false, sizeof(struct share));
	struct bounds bounds;
	GHashTableIter at;
	void *agent, *bytes;

	for (g_hash_table_iter_init(&at, shares->senders);
	     g_hash_table_iter_next(&at, &agent, &bytes);) {
		struct share sender = { agent, GPOINTER_TO_SIZE(bytes),
					g_hash_table_contains(shares->ahead, agent) };

		g_array_append_val(senders, sender);
	}
	bounds = find_bounds(senders);
	g_hash_table_remove_all(shares->flooding);
	for (unsigned i = 0; i < senders->len; i++) {
		const struct share *sender = &g_array_index(senders, struct share, i);

		/* A flood can be so quick that nobody else has had a turn. */
		if (senders->len == 1 || is_excessive(sender, bounds))
			g_hash_table_add(shares->flooding, g_strdup(sender->agent));
	}
	g_hash_table_remove_all(shares->senders);
	g_hash_table_remove_all(shares->ahead);
	shares->sent_bytes = 0;
}

bool shares_count_batch(Shares *shares, const char *agent, size_t bytes, int64_t start_ns,
			int64_t now_ns)
{
	if (!shares->compare_at_bytes)
		return false;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shares->lock);
	size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(shares->senders, agent));

	g_hash_table_insert(shares->senders, g_strdup(agent), GSIZE_TO_POINTER(before + bytes));
	if (start_ns > now_ns + AHEAD_NS)
		g_hash_table_add(shares->ahead, g_strdup(agent));
	shares->sent_bytes += bytes;
	if (shares->sent_bytes >= shares->compare_at_bytes ||
	    g_hash_table_size(shares->senders) >= MAX_SENDERS)
		compare_senders(shares);
	return g_hash_table_contains(shares->flooding, agent);
}

struct loss shares_read_loss(Connection *connection, const char *agent)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT body FROM documents WHERE kind = ? AND key = ?",
		VALUES(TEXT(LOSS_KIND), TEXT(agent)));

	return connection_next(connection, rows) ? loss_unpack(rows_blob(rows, 0))
						 : (struct loss){ 0 };
}

void shares_write_loss(Connection *connection, const char *agent, const struct loss *loss)
{
	g_autoptr(GBytes) body = loss_pack(loss);
	const struct value kind = TEXT(LOSS_KIND);

	connection_run(connection, "DELETE FROM documents WHERE kind = ? AND key = ?",
		       VALUES(kind, TEXT(agent)));
	connection_run(connection, "INSERT INTO documents VALUES (?, ?, 0, ?)",
		       VALUES(kind, TEXT(agent),
			      BLOB(g_bytes_get_data(body, NULL), g_bytes_get_size(body))));
}

#define OF_AGENT "source IN (SELECT id FROM sources WHERE agent = ?1)"
/* Spelled out, so that the primary key can find a range of starts. */
#define ANY_BLOCK "compacted IN (0, 1) AND tier IN (0, 1, 2, 3, 4)"
G_STATIC_ASSERT(TIERS == 5);

/* Deletes the agent's oldest raw batches. False if it has none. */
static bool evict_raw(Connection *connection, const char *agent, struct loss *loss)
{
	int64_t start_ns =
		connection_integer(connection,
				   "SELECT min((SELECT min(start) FROM raw WHERE source ="
				   " sources.id)) FROM sources WHERE agent = ?",
				   VALUES(TEXT(agent)), -1);

	if (start_ns < 0)
		return false;
	connection_run(connection, "DELETE FROM raw WHERE " OF_AGENT " AND start = ?2",
		       VALUES(TEXT(agent), INTEGER(start_ns)));
	loss->raw_before_ns = MAX(loss->raw_before_ns, start_ns + 1);
	return true;
}

/* The oldest bucket that has a block of the agent, and of those that start together the widest. */
static bool find_oldest_bucket(Connection *connection, const char *agent, struct segment *bucket)
{
	*bucket = (struct segment){ .from_ns = INT64_MAX };
	for (unsigned i = 0; i < 2 * TIERS; i++) {
		unsigned tier = i / 2;
		int64_t start_ns = connection_integer(
			connection,
			"SELECT min((SELECT min(start) FROM blocks WHERE source = sources.id AND"
			" compacted = ?2 AND tier = ?3)) FROM sources WHERE agent = ?1",
			VALUES(TEXT(agent), INTEGER(i % 2), INTEGER(tier)), -1);

		if (start_ns >= 0 && start_ns <= bucket->from_ns)
			*bucket = (struct segment){ tier, start_ns,
						    start_ns + (tier ? tiers[tier].width_ns : 1) };
	}
	return bucket->to_ns;
}

static bool is_in_use(Connection *connection, int64_t dictionary)
{
	/* A block starts at most a bucket's width before the first window in it. */
	for (unsigned tier = 0; tier < TIERS; tier++)
		if (connection_integer(
			    connection,
			    "SELECT 1 FROM dictionaries AS d CROSS JOIN blocks INDEXED BY"
			    " blocks_by_age WHERE d.id = ?1 AND compacted IN (0, 1) AND tier = ?2"
			    " AND start > first_start - ?3 AND start <= last_start"
			    " AND dictionary = ?1 LIMIT 1",
			    VALUES(INTEGER(dictionary), INTEGER(tier),
				   INTEGER(tiers[tier].width_ns)),
			    0))
			return true;
	return false;
}

/*
 * Deletes the agent's oldest bucket from every tier at once, so that the tiers go on agreeing.
 * Its receipts stay, and a repeat of a deleted batch is still a duplicate. False if it has none.
 */
static bool evict_bucket(Connection *connection, Dictionaries *dictionaries, const char *agent,
			 struct loss *loss)
{
	g_autoptr(GArray) ids = g_array_new(false, false, sizeof(int64_t));
	struct segment bucket;

	if (!find_oldest_bucket(connection, agent, &bucket))
		return false;

	const struct value *before = VALUES(TEXT(agent), INTEGER(bucket.to_ns));
	g_autoptr(Rows) rows =
		connection_select(connection,
				  "SELECT DISTINCT dictionary FROM blocks WHERE " OF_AGENT
				  " AND " ANY_BLOCK " AND start < ?2",
				  before);

	while (connection_next(connection, rows))
		g_array_append_vals(ids, &(int64_t){ rows_integer(rows, 0) }, 1);
	connection_run(connection,
		       "DELETE FROM blocks WHERE " OF_AGENT " AND " ANY_BLOCK " AND start < ?2",
		       before);
	connection_run(connection, "DELETE FROM stubs WHERE " OF_AGENT " AND start < ?2", before);
	for (unsigned i = 0; i < ids->len; i++)
		if (!is_in_use(connection, g_array_index(ids, int64_t, i)))
			dictionaries_delete(dictionaries, connection,
					    g_array_index(ids, int64_t, i));
	loss_extend(loss, bucket.from_ns, bucket.to_ns);
	return true;
}

static int64_t used_bytes(Connection *connection)
{
	return connection_integer(connection,
				  "SELECT (page_count - freelist_count) * page_size FROM"
				  " pragma_page_count, pragma_freelist_count, pragma_page_size",
				  NULL, 0);
}

static bool evict_share(struct share *share, Connection *connection, Dictionaries *dictionaries,
			bool history)
{
	int64_t before = used_bytes(connection);
	int64_t wanted = MIN(before / EVICTED_SHARE, (int64_t)MAX_EVICTED_BYTES);
	struct loss loss = shares_read_loss(connection, share->agent);
	bool had_lost = loss.before_ns;
	unsigned rounds = 0;

	while (rounds < MAX_ROUNDS && before - used_bytes(connection) < wanted) {
		share->has_raw = evict_raw(connection, share->agent, &loss);
		if (!share->has_raw &&
		    !(history && evict_bucket(connection, dictionaries, share->agent, &loss)))
			break;
		rounds++;
	}
	if (!rounds) {
		share->bytes = history ? 0 : share->bytes;
		return false;
	}
	share->bytes -= MIN(share->bytes - 1, before - used_bytes(connection));
	shares_write_loss(connection, share->agent, &loss);
	if (loss.before_ns && !had_lost)
		g_warning("the store is near --max-size, so it gives up the oldest data of the "
			  "agent %s, which is among the largest",
			  share->agent);
	return true;
}

bool shares_evict(Shares *shares, Connection *connection, Dictionaries *dictionaries,
		  enum shares_scope scope)
{
	struct bounds bounds = find_bounds(shares->agents);
	bool history = scope != SHARES_EXCESS_RAW;

	for (unsigned i = 0; i < shares->agents->len; i++) {
		struct share *share = &g_array_index(shares->agents, struct share, i);

		if ((scope == SHARES_LARGEST || is_excessive(share, bounds)) &&
		    (history || share->has_raw) &&
		    evict_share(share, connection, dictionaries, history))
			return true;
	}
	return false;
}
