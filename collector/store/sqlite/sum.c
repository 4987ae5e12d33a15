/*
 * Sums stacks. Rows fall into one basket for as long as their group and bucket stay the same, so
 * a flame graph of any number of hosts is handed over once. Dictionaries are taken one at a time,
 * which bounds memory by the largest.
 */
#include "collector/store/labels.h"
#include "collector/store/sqlite/basket.h"
#include "collector/store/sqlite/scan.h"
#include "collector/store/sqlite/tiles.h"

#define CELLS_AT_ONCE 65536

enum verdict { UNJUDGED, WANTED, UNWANTED };

typedef struct {
	Scan *scan;
	const char *const *by;
	TallyTree *tree;
	store_group_fn each;
	void *context;
	bool by_cpu;
	CellReader *reader;
	uint8_t cpu_verdicts[TALLY_MAX_CPUS + 1];

	/* Of the dictionary in hand: */
	Dictionary *dictionary;
	Basket *basket;
	GByteArray *series_verdicts;

	/* Of the rows in the basket: */
	GStrv values;
	int64_t bucket_ns;
} Sum;

static void sum_clear(Sum *sum)
{
	g_clear_pointer(&sum->basket, basket_free);
	g_clear_pointer(&sum->dictionary, dictionary_unref);
	g_byte_array_unref(sum->series_verdicts);
	cell_reader_free(sum->reader);
	g_strfreev(sum->values);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sum, sum_clear)

static bool check_limits(const Sum *sum, GError **error)
{
	return store_query_check(sum->scan->query, sum->scan->bytes + basket_bytes(sum->basket),
				 error);
}

static bool hand_over(Sum *sum, GError **error)
{
	struct store_group group = { (const char *const *)sum->values, sum->bucket_ns };

	group.rows = basket_take(sum->basket, &group.n_rows);
	return !group.n_rows || sum->each(sum->context, &group, error);
}

/* Readies the basket for rows with these labels. */
static bool enter_group(Sum *sum, const Source *source, const struct series *series,
			const char *cpu, int64_t bucket_ns, GError **error)
{
	bool same = bucket_ns == sum->bucket_ns;

	for (size_t i = 0; same && sum->by[i]; i++)
		same = g_str_equal(sum->values[i], labels_value(sum->by[i], source, series, cpu));
	if (same)
		return true;
	if (!hand_over(sum, error))
		return false;
	sum->bucket_ns = bucket_ns;
	for (size_t i = 0; sum->by[i]; i++) {
		g_free(sum->values[i]);
		sum->values[i] = g_strdup(labels_value(sum->by[i], source, series, cpu));
	}
	return true;
}

static int compare_cpus(const void *a, const void *b)
{
	return cell_cpu(((const struct cell *)a)->key) - cell_cpu(((const struct cell *)b)->key);
}

/* Some thousands of a run's cells of wanted CPUs, in order of CPU. */
static bool read_cells(Sum *sum, struct run *run, GArray *cells)
{
	struct cell cell;

	g_array_set_size(cells, 0);
	while (cells->len < CELLS_AT_ONCE && run_next_cell(run, &cell)) {
		int32_t cpu = cell_cpu(cell.key);
		uint8_t *verdict = &sum->cpu_verdicts[cpu + 1];

		if (*verdict == UNJUDGED)
			*verdict = labels_accept_cpu(sum->scan->query, cpu) ? WANTED : UNWANTED;
		if (*verdict == WANTED)
			g_array_append_val(cells, cell);
	}
	g_array_sort(cells, compare_cpus);
	return cells->len;
}

static bool add_run_by_cpu(Sum *sum, const Source *source, struct run *run, int64_t bucket_ns,
			   GError **error)
{
	const struct series *series = &sum->dictionary->series[run->series];
	g_autoptr(GArray) cells = g_array_new(false, false, sizeof(struct cell));

	while (read_cells(sum, run, cells)) {
		for (unsigned i = 0; i < cells->len; i++) {
			const struct cell *cell = &g_array_index(cells, struct cell, i);

			if ((!i || compare_cpus(cell - 1, cell)) &&
			    !enter_group(sum, source, series, labels_cpu_text(cell_cpu(cell->key)).text,
					 bucket_ns, error))
				return false;
			if (!basket_add_cell(sum->basket, cell))
				return unpack_fail(error, "tile");
		}
	}
	return true;
}

static bool add_run(Sum *sum, const Source *source, struct run *run, int64_t bucket_ns,
		    GError **error)
{
	const struct series *series;
	uint8_t *verdict;

	if (run->series >= sum->series_verdicts->len)
		return unpack_fail(error, "tile");
	series = &sum->dictionary->series[run->series];
	verdict = &sum->series_verdicts->data[run->series];
	if (*verdict == UNJUDGED)
		*verdict = labels_accept_series(sum->scan->query, series) ? WANTED : UNWANTED;
	if (*verdict == UNWANTED)
		return true;
	if (sum->by_cpu)
		return add_run_by_cpu(sum, source, run, bucket_ns, error);
	return enter_group(sum, source, series, "", bucket_ns, error) &&
	       (basket_add_run(sum->basket, run) || unpack_fail(error, "tile"));
}

static bool add_tile(Sum *sum, const Source *source, const struct scanned_tile *tile, GError **error)
{
	unsigned n_blobs = 1 + (sum->by_cpu ? BLOB_CPUS : sum->tree ? BLOB_ROWS : BLOB_RUNS);
	int64_t bucket_ns = tiers_bucket(sum->scan->query, tile->start_ns);
	struct cursor blobs[CELLS_BLOBS];
	G_GNUC_UNUSED g_autoptr(Rows) rows = tiles_select_cells(sum->scan->link, tile->id, n_blobs, blobs);

	if (!link_check(sum->scan->link, error))
		return false;
	cell_reader_open(sum->reader, blobs, n_blobs);
	for (struct run *run; (run = cell_reader_next(sum->reader));)
		if (!add_run(sum, source, run, bucket_ns, error))
			return false;
	return cell_reader_check(sum->reader, error) && check_limits(sum, error);
}

/* The dictionary may have grown, but only what the transaction can see needs room. */
static void extend(Sum *sum)
{
	struct extent extent = shelf_extent(sum->scan->vault->shelf, sum->scan->link, sum->dictionary);
	unsigned judged = sum->series_verdicts->len;

	basket_extend(sum->basket, extent);
	if (extent.series > judged) {
		g_byte_array_set_size(sum->series_verdicts, extent.series);
		memset(sum->series_verdicts->data + judged, UNJUDGED, extent.series - judged);
	}
}

static bool add_source(Sum *sum, const Source *source, GError **error)
{
	if (!scan_read_tiles(sum->scan, source, false, error))
		return false;
	extend(sum);
	for (unsigned i = 0; i < sum->scan->tiles->len; i++) {
		const struct scanned_tile *tile =
			&g_array_index(sum->scan->tiles, struct scanned_tile, i);

		if (tile->dictionary == sum->dictionary->id && !add_tile(sum, source, tile, error))
			return false;
	}
	return true;
}

static bool add_dictionary(Sum *sum, int64_t id, bool shared, GError **error)
{
	Scan *scan = sum->scan;

	g_clear_pointer(&sum->basket, basket_free);
	g_clear_pointer(&sum->dictionary, dictionary_unref);
	g_byte_array_set_size(sum->series_verdicts, 0);
	sum->dictionary = shelf_get(scan->vault->shelf, scan->link, id, error);
	if (!sum->dictionary)
		return false;
	sum->basket = basket_new(sum->dictionary, sum->tree, shared);
	for (unsigned i = 0; i < scan->sources->len; i++)
		if (!add_source(sum, scan->sources->pdata[i], error))
			return false;
	return hand_over(sum, error) && check_limits(sum, error);
}

static GArray *list_dictionaries(Scan *scan)
{
	GArray *ids = g_array_new(false, false, sizeof(int64_t));
	g_autoptr(Rows) rows = link_select(
		scan->link, "SELECT id FROM dictionaries WHERE last_start >= ? AND first_start < ?",
		VALUES(INTEGER(scan->tiling.segments[0].from_ns), INTEGER(scan->query->to_ns)));

	while (scan->sources->len && link_next(scan->link, rows))
		g_array_append_vals(ids, &(int64_t){ rows_integer(rows, 0) }, 1);
	return ids;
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

bool sum_stacks(void *vault, const struct store_query *query, const char *const *by,
		TallyTree *tree, store_group_fn each, void *context, GError **error)
{
	g_autoptr(Scan) scan = scan_begin(vault, query, error);
	g_autoptr(GArray) ids = scan ? list_dictionaries(scan) : NULL;
	g_auto(Sum) sum = {
		.scan = scan,
		.by = by,
		.tree = tree,
		.each = each,
		.context = context,
		.by_cpu = labels_need_cpu(query, by),
		.reader = cell_reader_new(),
		.series_verdicts = g_byte_array_new(),
		.values = g_strdupv((GStrv)by),
		.bucket_ns = INT64_MIN,
	};

	if (!scan || !link_check(scan->link, error))
		return false;
	g_ptr_array_sort_with_data(scan->sources, compare_sources, (void *)by);
	for (unsigned i = 0; i < ids->len; i++)
		if (!add_dictionary(&sum, g_array_index(ids, int64_t, i), ids->len > 1, error))
			return false;
	return true;
}
