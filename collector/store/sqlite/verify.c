#include "collector/store/sqlite/verify.h"

#include "collector/store/block_facts.h"
#include "collector/store/source.h"
#include "collector/store/sqlite/dictionaries.h"
#include "collector/store/sqlite/records.h"

struct pass {
	Connection *connection;
	const struct verifier *verifier;
	GHashTable *sources; /* the span of each intact one, by its id */
	GHashTable *extents; /* of the intact start of each dictionary, by its id */
	CellReader *reader;
};

static void verify_sources(struct pass *pass)
{
	g_autoptr(Rows) rows =
		connection_select(pass->connection, "SELECT id, identity, span FROM sources", NULL);

	while (connection_next(pass->connection, rows)) {
		uint64_t id = rows_integer(rows, 0);
		struct cursor identity = rows_blob(rows, 1), packed = rows_blob(rows, 2);
		g_autoptr(Source) source = source_new(identity.at, identity.left, NULL);
		g_autoptr(Span) span = span_unpack(packed.at, packed.left, NULL);

		if (source && span && source->id == id)
			g_hash_table_insert(pass->sources, g_memdup2(&id, sizeof(id)),
					    g_steal_pointer(&span));
		else
			pass->verifier->source(pass->verifier->context, id);
	}
}

static void verify_dictionaries(struct pass *pass)
{
	g_autoptr(Rows) rows =
		connection_select(pass->connection, "SELECT id FROM dictionaries", NULL);

	while (connection_next(pass->connection, rows)) {
		int64_t id = rows_integer(rows, 0);
		struct extent extent;

		if (!dictionaries_verify(pass->connection, id, &extent) &&
		    pass->verifier->dictionary)
			pass->verifier->dictionary(pass->verifier->context, id);
		g_hash_table_insert(pass->extents, g_memdup2(&id, sizeof(id)),
				    g_memdup2(&extent, sizeof(extent)));
	}
}

static bool has_intact_cells(struct pass *pass, int64_t id, const struct extent *extent)
{
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows =
		blocks_select_cells(pass->connection, id, CELLS_BLOBS, blobs);
	struct cell cell;

	cell_reader_open(pass->reader, blobs, CELLS_BLOBS);
	for (struct run *run; (run = cell_reader_next(pass->reader));) {
		u128 count = 0, weight = 0;

		while (run_next_cell(run, &cell)) {
			if (cell_node(cell.key) >= extent->nodes)
				return false;
			count += cell.count;
			weight += cell.weight;
		}
		if (run->series >= extent->series || count != run->count || weight != run->weight)
			return false;
	}
	return !pass->connection->failure && cell_reader_check(pass->reader, NULL);
}

static bool is_known_series(void *extent, const char *event, uint64_t key,
			    const struct tally_facts *facts, GError **error)
{
	return key < ((struct extent *)extent)->series;
}

static bool has_known_events(const BlockFacts *facts, const Span *span)
{
	for (unsigned i = 0; i < facts->len; i++)
		if (!span_measure(span, g_array_index(facts, struct store_facts, i).event))
			return false;
	return true;
}

static bool is_intact_block(struct pass *pass, uint64_t source, int64_t id, int64_t dictionary,
			    struct cursor packed)
{
	const Span *span = g_hash_table_lookup(pass->sources, &source);
	struct extent *extent = g_hash_table_lookup(pass->extents, &dictionary);
	g_autoptr(BlockFacts) facts = block_facts_new();
	g_autoptr(SeriesFacts) series_facts = series_facts_new();

	if (!span || !extent || !block_facts_add(facts, packed, NULL, NULL) ||
	    !has_known_events(facts, span) || !has_intact_cells(pass, id, extent))
		return false;
	blocks_read_series_facts(pass->connection, id, NULL, series_facts);
	return !pass->connection->failure &&
	       series_facts_each(series_facts, is_known_series, extent, NULL);
}

static void verify_blocks(struct pass *pass)
{
	g_autoptr(Rows) rows = connection_select(
		pass->connection, "SELECT source, tier, start, id, dictionary, facts FROM blocks",
		NULL);

	while (connection_next(pass->connection, rows)) {
		struct block_key key = { rows_integer(rows, 0),
					 MIN(rows_integer(rows, 1), TOP_TIER),
					 rows_integer(rows, 2) };
		int64_t id = rows_integer(rows, 3);

		if (!is_intact_block(pass, key.source, id, rows_integer(rows, 4),
				     rows_blob(rows, 5))) {
			connection_forget_damage(pass->connection);
			if (!pass->connection->failure)
				pass->verifier->block(pass->verifier->context, key, id);
		}
	}
}

static void verify_raw(struct pass *pass)
{
	g_autoptr(Rows) rows = connection_select(pass->connection,
						 "SELECT source, start, id, body FROM raw", NULL);

	while (connection_next(pass->connection, rows)) {
		struct cursor body = rows_blob(rows, 3);
		bool is_trusted = pass->verifier->trusts_raw && body.left;
		g_autoptr(TallyBatch) batch = is_trusted ? NULL : records_unpack_raw(body, NULL);

		if (!is_trusted && !batch)
			pass->verifier->raw(pass->verifier->context, rows_integer(rows, 0),
					    rows_integer(rows, 1), rows_integer(rows, 2));
	}
}

void verify_rows(Connection *connection, const struct verifier *verifier)
{
	g_autoptr(GHashTable) sources = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
							      (GDestroyNotify)span_free);
	g_autoptr(GHashTable) extents =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
	g_autoptr(CellReader) reader = cell_reader_new();
	struct pass pass = { connection, verifier, sources, extents, reader };

	verify_sources(&pass);
	verify_dictionaries(&pass);
	verify_blocks(&pass);
	verify_raw(&pass);
}
