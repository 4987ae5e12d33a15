#include "collector/store/sqlite/rebuild.h"

#include "collector/store/damage.h"
#include "collector/store/sqlite/records.h"
#include "collector/store/sqlite/scan.h"
#include "collector/store/sqlite/verify.h"
#include "collector/store/tombstone.h"

/* An agent sends a batch again only until it has been acknowledged, which is rarely later. */
#define RESENT_WITHIN_NS (3600 * NS_PER_S)

struct damaged_block {
	struct block_key key;
	int64_t id;
};

typedef struct {
	SqliteStore *store;
	Connection *connection;
	int64_t now_ns;
	struct horizons horizons;
	GArray *blocks;		/* struct damaged_block */
	GArray *sources, *raws; /* ids */
	DamageSet *holes;
	struct rebuilt counts;
} Repair;

static void note_source(void *repair, uint64_t id)
{
	g_array_append_val(((Repair *)repair)->sources, id);
}

static void note_block(void *repair, struct block_key key, int64_t id)
{
	g_array_append_vals(((Repair *)repair)->blocks, &(struct damaged_block){ key, id }, 1);
}

static void note_raw(void *context, uint64_t source, int64_t start_ns, int64_t id)
{
	Repair *repair = context;

	g_array_append_val(repair->raws, id);
	if (start_ns >= repair->horizons.raw_ns)
		damage_set_add(repair->holes,
			       (struct damage){ source, start_ns, start_ns + 1, true });
}

static void lose_unknown_data(Repair *repair, int64_t from_ns)
{
	damage_set_add(repair->holes,
		       (struct damage){ DAMAGE_ANY_SOURCE, from_ns, repair->now_ns });
}

/* The bucket of a tier that has the time `ns`. In tier 0, it is that one start. */
static struct segment bucket_at(unsigned tier, int64_t ns)
{
	int64_t width_ns = tier ? tiers[tier].width_ns : 1;

	return (struct segment){ tier, align_down(ns, width_ns),
				 align_down(ns, width_ns) + width_ns };
}

#define IN_BUCKET                                                                                  \
	" WHERE source = ?1 AND compacted IN (0, 1) AND tier = ?2 AND start >= ?3 AND start < ?4"
#define BUCKET(source, tier, bucket)                                                               \
	VALUES(INTEGER(source), INTEGER(tier), INTEGER((bucket).from_ns), INTEGER((bucket).to_ns))

/*
 * Undoes the compaction into a bucket and into each above it, so that it is done again. The tier
 * below must still have the bucket's time, and then the coarser ones have theirs too.
 */
static void undo_compactions(Repair *repair, struct block_key key)
{
	for (; key.tier < TIERS; key.tier++) {
		key.start_ns = bucket_at(key.tier, key.start_ns).from_ns;
		blocks_reopen_bucket(repair->connection, key);
	}
}

/* The skew of the host's clock is not in a batch, so the last that is known stands in. */
static void replay_raw(Repair *repair, struct block_key key, const Span *span)
{
	g_autoptr(Rows) rows = connection_select(
		repair->connection, "SELECT body FROM raw WHERE source = ? AND start = ?",
		VALUES(INTEGER(key.source), INTEGER(key.start_ns)));

	while (connection_next(repair->connection, rows)) {
		g_autoptr(TallyBatch) batch =
			records_unpack_raw(rows_blob(rows, 0), &repair->connection->failure);

		if (batch)
			put_block_again(
				repair->store, repair->connection,
				&(struct store_item){ batch, repair->now_ns, span->view.skew_ns });
	}
}

/* Several batches may share a start, and a stub and its full batch have a block each. */
static bool rebuild_from_raw(Repair *repair, struct block_key key, const Span *span)
{
	const struct value *window = BUCKET(key.source, 0, bucket_at(0, key.start_ns));
	Connection *connection = repair->connection;
	bool was_compacted = connection_integer(
		connection, "SELECT max(compacted) FROM blocks" IN_BUCKET, window, 0);

	if ((was_compacted && key.start_ns < repair->horizons.tier_ns[0]) ||
	    !connection_integer(connection,
				"SELECT count(*) = (SELECT count(*) FROM raw WHERE source = ?1 AND"
				" start = ?3) FROM blocks" IN_BUCKET,
				window, 0))
		return false;
	connection_run(connection, "DELETE FROM blocks" IN_BUCKET, window);
	replay_raw(repair, key, span);
	if (was_compacted)
		undo_compactions(repair, (struct block_key){ key.source, 1, key.start_ns });
	return true;
}

static bool rebuild_block(Repair *repair, struct block_key key, const Span *span)
{
	if (key.tier == 0)
		return rebuild_from_raw(repair, key, span);
	if (key.start_ns < repair->horizons.tier_ns[key.tier - 1])
		return false;
	undo_compactions(repair, key);
	return true;
}

static void repair_block(Repair *repair, const struct damaged_block *block)
{
	struct block_key key = block->key;
	struct segment bucket = bucket_at(key.tier, key.start_ns);
	const struct value *row =
		VALUES(INTEGER(key.source), INTEGER(key.tier), INTEGER(key.start_ns),
		       INTEGER(key.start_ns + 1), INTEGER(block->id));
	int64_t compacted = connection_integer(
		repair->connection, "SELECT compacted FROM blocks" IN_BUCKET " AND id = ?5", row,
		-1);
	g_autoptr(Span) span = scan_find_span(repair->connection, key.source);

	/* It may have gone with the rebuilding of another. */
	if (compacted < 0 || (span && rebuild_block(repair, key, span))) {
		repair->counts.n_rebuilt++;
		return;
	}
	connection_run(repair->connection, "DELETE FROM blocks" IN_BUCKET " AND id = ?5", row);
	if (key.start_ns < repair->horizons.tier_ns[compacted ? key.tier : TOP_TIER])
		return;
	repair->counts.n_lost++;
	damage_set_add(
		repair->holes,
		(struct damage){ span ? key.source : DAMAGE_ANY_SOURCE, bucket.from_ns,
				 MIN(bucket.to_ns, MAX(repair->now_ns, bucket.from_ns + 1)) });
}

static int compare_tiers(const void *a, const void *b)
{
	const struct damaged_block *left = a, *right = b;

	return (int)left->key.tier - (int)right->key.tier;
}

static void delete_rows(Repair *repair, const char *sql, const GArray *ids)
{
	for (unsigned i = 0; i < ids->len; i++)
		repair->counts.n_lost += connection_run(
			repair->connection, sql, VALUES(INTEGER(g_array_index(ids, int64_t, i))));
}

/* Its blocks may reach further back than its raw batches, and say how far to the hour. */
static void rebuild_source(Repair *repair, int64_t id)
{
	Connection *connection = repair->connection;
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT body FROM raw WHERE source = ? ORDER BY start DESC",
		VALUES(INTEGER(id)));
	g_autoptr(Span) span = NULL;
	int64_t first_ns;

	while (connection_next(connection, rows)) {
		g_autoptr(TallyBatch) batch = records_unpack_raw(rows_blob(rows, 0), NULL);
		g_autoptr(Span) part = NULL;

		if (!batch)
			continue;
		part = span_of(&(struct store_item){ batch, batch->message->start_unix_ns +
								    batch->message->duration_ns });
		if (span) {
			span_merge(span, part);
			continue;
		}
		g_autoptr(GBytes) identity = source_identity_of_batch(batch);
		g_autoptr(Source) source = source_new(g_bytes_get_data(identity, NULL),
						      g_bytes_get_size(identity), NULL);

		records_insert_source(connection, source, identity);
		span = g_steal_pointer(&part);
	}
	if (!span)
		return;
	first_ns = connection_integer(connection,
				      "SELECT min(start) FROM blocks WHERE source = ? AND tier < ?",
				      VALUES(INTEGER(id), INTEGER(TOP_TIER)), INT64_MAX);
	if (first_ns < align_down(span->view.first_start_ns, tiers[TOP_TIER - 1].width_ns))
		span->view.first_start_ns = first_ns;
	records_update_span(connection, id, span);
	repair->counts.n_rebuilt++;
}

static void rebuild_sources(Repair *repair)
{
	g_autoptr(Rows) rows = NULL;

	connection_run(repair->connection, "DELETE FROM sources WHERE identity = x''", NULL);
	rows = connection_select(repair->connection,
				 "SELECT source FROM raw EXCEPT SELECT id FROM sources", NULL);
	while (connection_next(repair->connection, rows))
		rebuild_source(repair, rows_integer(rows, 0));
}

static void rebuild_dictionaries(Repair *repair)
{
	g_autoptr(Rows) rows = NULL;

	connection_run(repair->connection,
		       "INSERT INTO dictionaries (id, created, first_start, last_start)"
		       " SELECT dictionary, min(start), min(start), max(start) + ? FROM blocks"
		       " WHERE dictionary NOT IN (SELECT id FROM dictionaries) AND dictionary"
		       " GROUP BY dictionary",
		       VALUES(INTEGER(tiers[TOP_TIER].width_ns)));
	connection_run(repair->connection,
		       "DELETE FROM chunks WHERE dictionary NOT IN (SELECT id FROM dictionaries)",
		       NULL);
	rows = connection_select(repair->connection, "SELECT id FROM dictionaries", NULL);
	while (connection_next(repair->connection, rows))
		repair->counts.n_rebuilt += dictionaries_repair(
			repair->store->dictionaries, repair->connection, rows_integer(rows, 0));
}

static void rebuild_blocks(Repair *repair, bool trusts_raw)
{
	Connection *connection = repair->connection;

	verify_rows(connection, &(struct verifier){ repair, note_source, NULL, note_block, note_raw,
						    trusts_raw });
	delete_rows(repair, "DELETE FROM sources WHERE id = ?", repair->sources);
	delete_rows(repair, "DELETE FROM raw WHERE id = ?", repair->raws);
	/* So that no new block takes an id of which some part is left. */
	connection_script(connection,
			  "INSERT OR IGNORE INTO cells (id) SELECT id FROM blocks;"
			  "DELETE FROM cells WHERE id NOT IN (SELECT id FROM blocks);"
			  "DELETE FROM series_facts WHERE id NOT IN (SELECT id FROM blocks)");
	/* Finest first, so that none is rebuilt from a damaged one. */
	g_array_sort(repair->blocks, compare_tiers);
	for (unsigned i = 0; i < repair->blocks->len; i++)
		repair_block(repair, &g_array_index(repair->blocks, struct damaged_block, i));
}

/* salvage_rows() has left the key of each lost document, with no expiry. */
static void drop_lost_documents(Repair *repair)
{
	/* Without these, an answer that lacks data could pass for a whole one. */
	static const char *const records[] = { DAMAGE_KIND, LOSS_KIND, TOMBSTONE_KIND, NULL };
	g_autoptr(GPtrArray) kinds = connection_texts(
		repair->connection, "DELETE FROM documents WHERE expires IS NULL RETURNING kind",
		NULL);

	for (unsigned i = 0; i < kinds->len; i++) {
		g_warning("damage has cost a document of the kind %s", (char *)kinds->pdata[i]);
		if (g_strv_contains(records, kinds->pdata[i]))
			lose_unknown_data(repair, 0);
	}
	repair->counts.n_lost += kinds->len;
}

static void account_for_lost_rows(Repair *repair, const char *table)
{
	/* Blocks show what the first three have lost, and a lost stub only stays a stub. */
	static const char *const harmless[] = { "cells", "series_facts", "dictionaries", "stubs",
						NULL };

	if (g_str_equal(table, "receipts"))
		lose_unknown_data(repair, repair->now_ns - RESENT_WITHIN_NS);
	else if (g_str_equal(table, "horizons") && repair->store->loaded)
		expiry_save_horizons(repair->connection, committed_horizons(repair->store));
	else if (!g_strv_contains(harmless, table))
		lose_unknown_data(repair, 0);
}

static bool record_hole(void *connection, const struct store_document *document, GError **error)
{
	struct damage hole = damage_of_key(document->key);
	g_autofree char *text = damage_describe(&hole);

	g_warning("damage has cost %s\n  restore a backup to get it back", text);
	documents_write(connection, document);
	return true;
}

struct rebuilt rebuild_store(SqliteStore *store, Connection *connection,
			     const GPtrArray *incomplete, bool trusts_raw)
{
	g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(struct damaged_block));
	g_autoptr(GArray) sources = g_array_new(false, false, sizeof(int64_t));
	g_autoptr(GArray) raws = g_array_new(false, false, sizeof(int64_t));
	g_autoptr(DamageSet) holes = damage_set_new();
	Repair repair = {
		store,	      connection,    tally_unix_ns(), .blocks = blocks, .sources = sources,
		.raws = raws, .holes = holes
	};

	if (database_damage(store->database).lost_commits)
		lose_unknown_data(&repair, 0);
	for (unsigned i = 0; i < incomplete->len; i++)
		account_for_lost_rows(&repair, incomplete->pdata[i]);
	drop_lost_documents(&repair);
	expiry_load_horizons(connection, &repair.horizons);
	rebuild_sources(&repair);
	rebuild_dictionaries(&repair);
	rebuild_blocks(&repair, trusts_raw);
	damage_set_documents(holes, record_hole, connection, NULL);
	return repair.counts;
}
