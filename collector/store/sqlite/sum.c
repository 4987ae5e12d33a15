/*
 * Sums stacks. Rows fall into one accumulator for as long as their bucket and the labels of their
 * source in `by` stay the same, so a flame graph of any number of hosts is handed over once.
 * Dictionaries are taken one at a time, which bounds memory by the largest.
 */
#include "collector/store/sqlite/accumulator.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/projection.h"
#include "collector/store/sqlite/scan.h"
#include "collector/store/sqlite/tags.h"

/* What is known of a series or a CPU: one of these, or else its tag. */
#define UNJUDGED 0
#define UNWANTED UINT32_MAX
#define NO_DICTIONARY 0
#define ROWS_PER_CHECK 65536

typedef struct {
	Scan *scan;
	TallyTree *tree;
	bool by_cpu;
	Tags *tags;
	CellReader *reader;
	uint32_t cpu_verdicts[TALLY_MAX_CPUS + 1];

	/* Of the dictionary in hand: */
	int64_t id;
	bool shared;		/* others add to the same tree */
	Dictionary *dictionary; /* NULL until a block needs it */
	Projection *projection;
	Accumulator *accumulator;
	GArray *series_verdicts;
	const Source *source;  /* the one in hand */
	uint32_t sample_terms; /* of the sources for which the verdicts hold */
} Sum;

static void put_dictionary_down(Sum *sum)
{
	g_clear_pointer(&sum->accumulator, accumulator_free);
	g_clear_pointer(&sum->projection, projection_free);
	g_clear_pointer(&sum->dictionary, dictionary_unref);
	g_array_set_size(sum->series_verdicts, 0);
}

static void sum_clear(Sum *sum)
{
	put_dictionary_down(sum);
	g_array_unref(sum->series_verdicts);
	cell_reader_free(sum->reader);
	tags_free(sum->tags);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sum, sum_clear)

static bool check_limits(const Sum *sum, GError **error)
{
	return store_query_check(sum->scan->query,
				 sum->scan->bytes + accumulator_bytes(sum->accumulator) +
					 tags_bytes(sum->tags) +
					 (sum->tree ? tally_tree_bytes(sum->tree) : 0),
				 error);
}

static bool hand_over(Sum *sum, GError **error)
{
	for (size_t i = 0; i < accumulator_size(sum->accumulator); i++) {
		struct amount amount = accumulator_amount(sum->accumulator, i);
		struct store_weight row = { projection_node(sum->projection, amount.node),
					    amount.count, amount.weight };

		if (!tags_give(sum->tags, amount.tag, &row, error) ||
		    (i % ROWS_PER_CHECK == ROWS_PER_CHECK - 1 && !check_limits(sum, error)))
			return false;
	}
	return tags_flush(sum->tags, error) && check_limits(sum, error);
}

static bool add_cells(Sum *sum, uint32_t tag, struct run *run)
{
	struct cell cell;

	while (run_next_cell(run, &cell)) {
		int32_t cpu = cell_cpu(cell.key);
		uint32_t *verdict = &sum->cpu_verdicts[cpu + 1];
		struct amount amount = { sum->tree ? cell_node(cell.key) : 0, 0, cell.count,
					 cell.weight };

		if (*verdict == UNJUDGED)
			*verdict = labels_accept_cpu(sum->scan->query, cpu) ? 1 : UNWANTED;
		if (*verdict == UNWANTED)
			continue;
		amount.tag = tags_on_cpu(sum->tags, tag, cpu);
		if (!accumulator_add(sum->accumulator, &amount))
			return false;
	}
	return true;
}

/* False if it is damaged. */
static bool add_run(Sum *sum, struct run *run)
{
	const struct series *series;
	uint32_t *tag;

	if (run->series >= sum->series_verdicts->len)
		return false;
	series = &sum->dictionary->series[run->series];
	tag = &g_array_index(sum->series_verdicts, uint32_t, run->series);
	if (*tag == UNJUDGED)
		*tag = labels_accept_series(sum->scan->query, sum->source, series)
			       ? tags_of_series(sum->tags, series)
			       : UNWANTED;
	if (*tag == UNWANTED)
		return true;
	if (sum->by_cpu)
		return add_cells(sum, *tag, run);
	if (sum->tree)
		return accumulator_add_run(sum->accumulator, *tag, run);
	return accumulator_add(sum->accumulator,
			       &(struct amount){ 0, *tag, run->count, run->weight });
}

static bool add_block(Sum *sum, int64_t id, GError **error)
{
	unsigned n_blobs = 1 + (sum->by_cpu ? BLOB_CPUS : sum->tree ? BLOB_ROWS : BLOB_RUNS);
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows =
		blocks_select_cells(sum->scan->connection, id, n_blobs, blobs);

	if (!connection_check(sum->scan->connection, error))
		return false;
	cell_reader_open(sum->reader, blobs, n_blobs);
	for (struct run *run; (run = cell_reader_next(sum->reader));)
		if (!add_run(sum, run))
			return unpack_fail(error, "block");
	if (tags_count(sum->tags) > ACCUMULATOR_MAX_TAG)
		return tally_fail(error, TALLY_ERROR_MEMORY_LIMIT,
				  "the query has too many groups\n  group it by fewer labels");
	return cell_reader_check(sum->reader, error) && check_limits(sum, error);
}

/* The dictionary may have grown, but only what the transaction can see needs room. */
static void extend(Sum *sum)
{
	struct extent extent = dictionaries_extent(sum->scan->store->dictionaries,
						   sum->scan->connection, sum->dictionary);

	if (extent.series > sum->series_verdicts->len)
		g_array_set_size(sum->series_verdicts, extent.series);
	if (sum->tree && extent.nodes > sum->projection->extent.nodes) {
		accumulator_extend(sum->accumulator, extent.nodes);
		projection_extend(sum->projection, extent);
	}
}

static bool take_dictionary_up(Sum *sum, GError **error)
{
	sum->dictionary = dictionaries_get(sum->scan->store->dictionaries, sum->scan->connection,
					   sum->id, sum->tree, error);
	if (!sum->dictionary) {
		sum->id = NO_DICTIONARY; /* so that the other sources do not try again */
		return false;
	}
	sum->projection = projection_new(sum->dictionary, sum->tree, sum->shared);
	sum->accumulator = accumulator_new();
	return true;
}

static bool add_source(void *context, const Source *source, GError **error)
{
	Sum *sum = context;
	uint32_t sample_terms = labels_sample_terms(sum->scan->query, source);
	bool extended = false;

	if (sample_terms != sum->sample_terms)
		g_array_set_size(sum->series_verdicts, 0);
	sum->source = source;
	sum->sample_terms = sample_terms;
	if (!scan_read_blocks(sum->scan, source, false, error))
		return false;
	for (unsigned i = 0; i < sum->scan->blocks->len; i++) {
		const struct scanned_block *block =
			&g_array_index(sum->scan->blocks, struct scanned_block, i);
		int64_t bucket_ns = tiers_bucket(sum->scan->query, block->start_ns);

		if (block->dictionary != sum->id)
			continue;
		if (!sum->dictionary && !take_dictionary_up(sum, error))
			return false;
		if (!extended)
			extend(sum);
		extended = true;
		if (!tags_match(sum->tags, source, bucket_ns)) {
			if (!hand_over(sum, error))
				return false;
			accumulator_empty(sum->accumulator);
		}
		tags_enter(sum->tags, source, bucket_ns);
		if (!add_block(sum, block->id, error))
			return false;
	}
	return true;
}

/* The part of a query that one dictionary may have numbered. */
struct share {
	int64_t dictionary;
	struct cover cover;
};

static bool add_share(Sum *sum, const struct share *share, GError **error)
{
	Scan *scan = sum->scan;

	put_dictionary_down(sum);
	sum->id = share->dictionary;
	scan->cover = share->cover;
	return scan_visit(scan, add_source, sum, error) &&
	       (!sum->dictionary || hand_over(sum, error));
}

static GArray *list_shares(Scan *scan)
{
	GArray *shares = g_array_new(false, false, sizeof(struct share));
	g_autoptr(Rows) rows = connection_select(
		scan->connection, "SELECT id, first_start, last_start FROM dictionaries", NULL);

	while (connection_next(scan->connection, rows)) {
		struct share share = { rows_integer(rows, 0),
				       tiers_narrow(&scan->cover, rows_integer(rows, 1),
						    rows_integer(rows, 2)) };

		if (share.cover.n_segments)
			g_array_append_val(shares, share);
	}
	return shares;
}

/* Puts the sources of a group side by side. */
static int compare_sources(const void *a, const void *b, void *by)
{
	int order = 0;

	for (const char *const *name = by; *name && !order; name++)
		order = strcmp(source_label(*(Source *const *)a, *name),
			       source_label(*(Source *const *)b, *name));
	return order;
}

bool sum_stacks(void *store, const struct store_query *query, const char *const *by,
		TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	g_autoptr(Scan) scan = scan_begin(store, query, error);
	g_autoptr(GArray) shares = scan ? list_shares(scan) : NULL;
	g_auto(Sum) sum = {
		.scan = scan,
		.tree = tree,
		.by_cpu = labels_need_cpu(query, by),
		.tags = tags_new(by, each, context),
		.reader = cell_reader_new(),
		.series_verdicts = g_array_new(false, true, sizeof(uint32_t)),
	};

	if (!scan || !scan_check(scan, error))
		return false;
	g_ptr_array_sort_with_data(scan->sources, compare_sources, (void *)by);
	sum.shared = shares->len > 1;
	for (unsigned i = 0; i < shares->len; i++)
		if (!add_share(&sum, &g_array_index(shares, struct share, i), error))
			return false;
	return true;
}
