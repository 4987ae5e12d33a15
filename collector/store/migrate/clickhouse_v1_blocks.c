/*
 * The rows of one tier, bucket, source and part make a block. A part is a batch's sequence number,
 * or 0 for the sum of the tier below. That sum is stale while the table `marks` has a mark on its
 * bucket, or on one within it, and the rows below then count in its place.
 */
#include "collector/store/migrate/clickhouse_v1_parts.h"

#define FACTS_COLUMNS                                                                              \
	"position, event_name, event_group, is_primary, sums, lows, highs, reals, flags"
#define SAMPLES_COLUMNS "series, stacks, cpus, counts, weights"
/* The most that a row of each kind takes. */
#define ROW_BYTES "if(kind = 0, 1000, 100000)"

enum { KIND_FACTS, KIND_SAMPLES };

struct bucket {
	uint64_t tier, start_ns, source;
};

static struct bucket bucket_at(unsigned tier, int64_t ns, uint64_t source)
{
	return (struct bucket){ tier, align_down(ns, tiers[tier].width_ns), source };
}

bool v1_read_marks(ClickHouseV1 *reader, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT tier, bucket, source FROM marks WHERE tier > 0 "
			      "GROUP BY tier, bucket, source, token HAVING sum(pending) > 0");

	tally_intern_init(&reader->stale, sizeof(struct bucket), sizeof(struct bucket));
	if (!v1_select(reader->client, select, error))
		return false;
	while (select->rows.left) {
		unsigned tier = cursor_u8(&select->rows);
		int64_t ns = cursor_u64(&select->rows);
		uint64_t source = cursor_u64(&select->rows);

		for (; tier < TIERS; tier++) {
			struct bucket bucket = bucket_at(tier, ns, source);

			tally_intern_add(&reader->stale, &bucket);
		}
	}
	return ch_select_check(select, error);
}

static bool is_stale(const ClickHouseV1 *reader, unsigned tier, int64_t ns, uint64_t source)
{
	struct bucket bucket = bucket_at(tier, ns, source);

	return tally_intern_find(&reader->stale, &bucket) != TALLY_ABSENT;
}

/* Reads FACTS_COLUMNS. The minimums are stored less one. */
static void read_facts(struct cursor *rows, struct store_facts *row, GStringChunk *text)
{
	struct tally_facts *facts = &row->facts;
	struct cursor event;

	*row = (struct store_facts){ .position = cursor_u32(rows) };
	event = row_read_bytes(rows);
	row->event = g_string_chunk_insert_len(text, (const char *)event.at, event.left);
	row->group = cursor_u32(rows);
	row->primary = cursor_u8(rows);
	memset(facts->low, 0xff, sizeof(facts->low));
	row_read_array(rows, facts->sum, TALLY_SUMS, 16);
	row_read_array(rows, facts->low, TALLY_LOWS, 8);
	for (unsigned i = 0; i < TALLY_LOWS; i++)
		facts->low[i]++;
	row_read_array(rows, facts->high, TALLY_HIGHS, 8);
	row_read_array(rows, facts->real, TALLY_REALS, 8);
	facts->flags = cursor_u64(rows);
}

bool v1_read_imports(ClickHouseV1 *reader, GError **error)
{
	g_autoptr(ChSelect) select =
		ch_select_new("SELECT source, " FACTS_COLUMNS " FROM rollups "
			      "PREWHERE kind = %d AND bitAnd(flags, %" PRIu64 ") != 0",
			      KIND_FACTS, TALLY_FLAG(LOSS_UNKNOWN));
	g_autoptr(GStringChunk) text = g_string_chunk_new(KIB);

	if (!v1_select(reader->client, select, error))
		return false;
	while (select->rows.left) {
		void *source = GSIZE_TO_POINTER(cursor_u64(&select->rows));
		struct store_facts row;

		read_facts(&select->rows, &row, text);
		if (!g_hash_table_contains(reader->imports, source))
			g_hash_table_insert(reader->imports, source, v1_import_new());
		v1_import_add(g_hash_table_lookup(reader->imports, source), &row);
	}
	return ch_select_check(select, error);
}

struct block_key {
	uint64_t source, start_ns, part;
};

struct stored_block {
	struct block_key key;
	GArray *facts, *samples; /* until the dictionary is fetched, a node is a stack's number */
};

struct partition {
	ClickHouseV1 *reader;
	unsigned tier;
	int64_t day_ns;
};

static bool counts(const struct partition *partition, const struct block_key *key, const Load *load)
{
	unsigned tier = partition->tier, kept = load_tier(load, key->start_ns);

	if (tier > kept || kept == TIERS || !v1_find_source(partition->reader, key->source) ||
	    (!key->part && is_stale(partition->reader, tier, key->start_ns, key->source)))
		return false;
	while (++tier <= kept)
		if (!is_stale(partition->reader, tier, key->start_ns, key->source))
			return false;
	return true;
}

/* Reads SAMPLES_COLUMNS, and appends them if `samples` is not NULL. */
static void read_samples(struct cursor *rows, V1Dictionary *dictionary, GArray *samples)
{
	static const size_t widths[] = { 8, 8, 2, 16, 16 };
	struct cursor columns[G_N_ELEMENTS(widths)];

	for (size_t i = 0; i < G_N_ELEMENTS(widths); i++) {
		uint64_t length = cursor_varint(rows), size = MIN(length, UINT32_MAX) * widths[i];

		columns[i] = cursor_over(cursor_take(rows, size), size);
	}
	while (samples && !rows->failed && columns[0].left) {
		struct load_sample sample = {
			v1_dictionary_want_series(dictionary, cursor_u64(&columns[0])),
		};

		sample.node = v1_dictionary_want_stack(dictionary, cursor_u64(&columns[1]));
		sample.cpu = cursor_u16(&columns[2]) - 1;
		sample.count = row_read_decimal(&columns[3]);
		sample.weight = row_read_decimal(&columns[4]);
		g_array_append_val(samples, sample);
	}
}

static void read_row(const struct partition *partition, struct cursor *rows, const Load *load,
		     struct tally_intern *blocks, V1Dictionary *dictionary, GStringChunk *text)
{
	struct block_key key = { cursor_u64(rows) };
	struct stored_block *block = NULL;
	struct store_facts facts;
	unsigned kind;

	key.start_ns = cursor_u64(rows);
	key.part = cursor_u64(rows);
	kind = cursor_u8(rows);
	read_facts(rows, &facts, text);
	if (counts(partition, &key, load)) {
		uint32_t index = tally_intern_add(blocks, &key);

		block = tally_intern_row(blocks, index);
		block->facts = block->facts ?: g_array_new(false, false, sizeof(facts));
		block->samples =
			block->samples ?: g_array_new(false, false, sizeof(struct load_sample));
	}
	read_samples(rows, dictionary, block ? block->samples : NULL);
	if (block && kind == KIND_FACTS) {
		facts.measure = v1_measure(g_hash_table_lookup(partition->reader->imports,
							       GSIZE_TO_POINTER(key.source)),
					   facts.event);
		g_array_append_val(block->facts, facts);
	}
}

/* `block` has the tables already. False if they lack what it needs, and it is left out. */
static bool add_block(const struct partition *partition, const struct stored_block *stored,
		      V1Dictionary *dictionary, struct load_block block, Load *load)
{
	struct load_sample *samples = (struct load_sample *)stored->samples->data;
	const struct block_key *key = &stored->key;

	block.source = v1_find_source(partition->reader, key->source);
	for (size_t i = 0; i < stored->samples->len; i++) {
		samples[i].node = v1_dictionary_node(dictionary, samples[i].node);
		if (samples[i].node != TALLY_ABSENT &&
		    v1_dictionary_has_series(dictionary, samples[i].series))
			continue;
		load_add_damage(load, block.source, key->start_ns,
				key->start_ns +
					(partition->tier ? tiers[partition->tier].width_ns : 1),
				false);
		return false;
	}
	block.start_ns = key->start_ns;
	/* Sums of several tiers may go to one bucket, which lies within one day. */
	block.part =
		key->part ?: LOAD_PART_SUM | (key->start_ns % DAY_NS * TIERS + partition->tier);
	block.facts = (const void *)stored->facts->data;
	block.n_facts = stored->facts->len;
	block.samples = samples;
	block.n_samples = stored->samples->len;
	load_add_block(load, &block);
	return true;
}

static bool take_rows(void *context, ChSelect *select, Load *load, GError **error)
{
	const struct partition *partition = context;
	g_autoptr(V1Dictionary) dictionary = v1_dictionary_new();
	g_autoptr(GStringChunk) text = g_string_chunk_new(4 * KIB);
	struct load_block tables = { 0 };
	struct tally_intern blocks;
	size_t n_damaged = 0;
	bool done;

	tally_intern_init(&blocks, sizeof(struct block_key), sizeof(struct stored_block));
	while (select->rows.left)
		read_row(partition, &select->rows, load, &blocks, dictionary, text);
	done = ch_select_check(select, error) &&
	       v1_dictionary_fetch(dictionary, partition->reader->client, partition->day_ns,
				   &tables, error);
	for (uint32_t i = 0; i < blocks.n_rows; i++) {
		struct stored_block *stored = tally_intern_row(&blocks, i);

		if (done)
			n_damaged += !add_block(partition, stored, dictionary, tables, load);
		g_array_unref(stored->facts);
		g_array_unref(stored->samples);
	}
	if (load_is_mostly_damaged(n_damaged, blocks.n_rows))
		done = tally_fail(
			error, TALLY_ERROR_DAMAGED,
			"it lacks stacks or labels that its samples of %s refer to\n"
			"  restore the shard that lost them, or drop that day's partitions "
			"of the table rollups",
			tally_time_text(partition->day_ns).text);
	tally_intern_clear(&blocks);
	return done;
}

bool v1_read_blocks(ClickHouseV1 *reader, unsigned tier, int64_t from_ns, int64_t to_ns, Load *load,
		    GError **error)
{
	const struct horizons *horizons = &reader->view.horizons;
	struct partition partition = { reader, tier, align_down(from_ns, DAY_NS) };
	/* Where a finer tier is kept, this one only repeats it. */
	int64_t end_ns = tier ? MIN(to_ns, horizons->tier_ns[tier - 1]) : to_ns;
	g_autofree char *rows = g_strdup_printf("PREWHERE tier = %u AND period >= %" PRId64
						" AND period < %" PRId64,
						tier, from_ns, end_ns);
	g_autofree char *listing =
		g_strdup_printf("SELECT period, source, sum(" ROW_BYTES ") FROM rollups %s "
				"GROUP BY period, source ORDER BY period, source",
				rows);
	g_autofree char *fetch = g_strdup_printf(
		"SELECT source, bucket, part, kind, " FACTS_COLUMNS ", " SAMPLES_COLUMNS
		" FROM rollups FINAL %s AND (period, source) IN wanted",
		rows);

	return end_ns <= MAX(from_ns, horizons_oldest(horizons)) ||
	       v1_select_pieces(reader->client, listing, fetch, take_rows, &partition, load, error);
}
