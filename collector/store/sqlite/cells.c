/*
 * Every number is a varint. A run is the step from the series before, its count, weight and unit,
 * and its length in each column. A row's count is doubled, plus one if it has an excess. A row's
 * CPUs are each (cpu + 1) * 4 plus the flags below; all but the last go on with a count and any
 * excess, and the last has what remains.
 */
#include "collector/store/sqlite/cells.h"

enum { CPU_LAST = 1, CPU_EXCESS = 2, CPU_FLAG_BITS = 2 };

static const enum cells_blob blob_of[CELLS_COLUMNS] = { BLOB_ROWS, BLOB_ROWS, BLOB_ROWS,
							BLOB_CPUS };

struct writer {
	GString *runs, *columns[CELLS_COLUMNS];
	size_t run_starts[CELLS_COLUMNS];
	uint32_t series_before, node_before;
	uint64_t unit;
	struct cell cell, row, run; /* the sums in hand; each includes those before it */
	bool started;
};

void cells_free(Cells *cells)
{
	for (unsigned i = 0; i < CELLS_BLOBS; i++)
		g_string_free(cells->blobs[i], true);
	g_free(cells);
}

static struct writer writer_new(void)
{
	struct writer writer = { .runs = g_string_new(NULL) };

	for (unsigned i = 0; i < CELLS_COLUMNS; i++)
		writer.columns[i] = g_string_sized_new(4000);
	return writer;
}

static inline void end_cell(struct writer *writer, bool last)
{
	GString *out = writer->columns[COLUMN_CPUS];
	const struct cell *cell = &writer->cell;
	u128 excess = last ? 0 : cell->weight - cell->count * writer->unit;

	tally_varint_append(out, (cell_cpu(cell->key) + 1) << CPU_FLAG_BITS |
					 (last ? CPU_LAST : 0) | (excess ? CPU_EXCESS : 0));
	if (!last)
		tally_varint_append(out, cell->count);
	if (excess)
		pack_signed(out, excess);
	writer->row.count += cell->count;
	writer->row.weight += cell->weight;
}

static inline void end_row(struct writer *writer)
{
	uint32_t node = cell_node(writer->cell.key);
	u128 excess;

	end_cell(writer, true);
	excess = writer->row.weight - writer->row.count * writer->unit;
	tally_varint_append(writer->columns[COLUMN_NODES], node - writer->node_before);
	tally_varint_append(writer->columns[COLUMN_COUNTS], writer->row.count << 1 | (excess != 0));
	if (excess)
		pack_signed(writer->columns[COLUMN_EXCESS], excess);
	writer->node_before = node;
	writer->run.count += writer->row.count;
	writer->run.weight += writer->row.weight;
	writer->row.count = writer->row.weight = 0;
}

static void end_run(struct writer *writer)
{
	uint32_t series = cell_series(writer->cell.key);

	if (!writer->started)
		return;
	end_row(writer);
	tally_varint_append(writer->runs, series - writer->series_before);
	tally_varint_append(writer->runs, writer->run.count);
	tally_varint_append(writer->runs, writer->run.weight);
	tally_varint_append(writer->runs, writer->unit);
	for (unsigned i = 0; i < CELLS_COLUMNS; i++) {
		tally_varint_append(writer->runs, writer->columns[i]->len - writer->run_starts[i]);
		writer->run_starts[i] = writer->columns[i]->len;
	}
	writer->series_before = series;
	writer->node_before = 0;
	writer->run.count = writer->run.weight = 0;
	writer->started = false;
}

/* Cells come in order, and end_run() follows the last of each series. */
static inline void write_cell(struct writer *writer, const struct cell *cell)
{
	if (writer->started && cell->key == writer->cell.key) {
		writer->cell.count += cell->count;
		writer->cell.weight += cell->weight;
		return;
	}
	if (writer->started && cell_node(cell->key) == cell_node(writer->cell.key))
		end_cell(writer, false);
	else if (writer->started)
		end_row(writer);
	writer->cell = *cell;
	writer->started = true;
}

static Cells *writer_finish(struct writer *writer, int level)
{
	Cells *cells = g_new(Cells, 1);

	for (unsigned i = 0; i < CELLS_BLOBS; i++)
		cells->blobs[i] = g_string_new(NULL);
	pack_section(cells->blobs[BLOB_RUNS], writer->runs->str, writer->runs->len, level);
	g_string_free(writer->runs, true);
	for (unsigned i = 0; i < CELLS_COLUMNS; i++) {
		pack_section(cells->blobs[blob_of[i]], writer->columns[i]->str,
			     writer->columns[i]->len, level);
		g_string_free(writer->columns[i], true);
	}
	return cells;
}

static int compare_cells(const void *a, const void *b)
{
	uint64_t left = ((const struct cell *)a)->key, right = ((const struct cell *)b)->key;

	return (left > right) - (left < right);
}

Cells *cells_pack(struct cell *cells, size_t n_cells)
{
	struct writer writer = writer_new();

	if (n_cells)
		qsort(cells, n_cells, sizeof(*cells), compare_cells);
	for (size_t first = 0, end = 0; first < n_cells; first = end) {
		uint32_t series = cell_series(cells[first].key);

		/* The least, since a sample that stands for missed ones weighs a multiple of it. */
		for (writer.unit = UINT64_MAX;
		     end < n_cells && cell_series(cells[end].key) == series; end++)
			if (cells[end].weight < cells[end].count * writer.unit)
				writer.unit = cells[end].weight / cells[end].count;
		for (size_t i = first; i < end; i++)
			write_cell(&writer, &cells[i]);
		end_run(&writer);
	}
	return writer_finish(&writer, 1);
}

struct CellReader {
	struct cursor runs, columns[CELLS_COLUMNS];
	GString *runs_buffer, *buffers[CELLS_COLUMNS];
	unsigned n_blobs;
	struct run run;
	bool damaged;
};

CellReader *cell_reader_new(void)
{
	CellReader *reader = g_new0(CellReader, 1);

	reader->runs_buffer = g_string_new(NULL);
	for (unsigned i = 0; i < CELLS_COLUMNS; i++)
		reader->buffers[i] = g_string_new(NULL);
	return reader;
}

void cell_reader_free(CellReader *reader)
{
	g_string_free(reader->runs_buffer, true);
	for (unsigned i = 0; i < CELLS_COLUMNS; i++)
		g_string_free(reader->buffers[i], true);
	g_free(reader);
}

void cell_reader_open(CellReader *reader, const struct cursor *blobs, unsigned n_blobs)
{
	struct cursor left[CELLS_BLOBS];

	memcpy(left, blobs, n_blobs * sizeof(*blobs));
	reader->n_blobs = n_blobs;
	reader->run = (struct run){ 0 };
	reader->runs = unpack_section(&left[BLOB_RUNS], reader->runs_buffer);
	reader->damaged = reader->runs.failed;
	for (unsigned i = 0; i < CELLS_COLUMNS && blob_of[i] < n_blobs; i++) {
		reader->columns[i] = unpack_section(&left[blob_of[i]], reader->buffers[i]);
		reader->damaged |= reader->columns[i].failed;
	}
}

struct run *cell_reader_next(CellReader *reader)
{
	struct run *run = &reader->run;

	for (unsigned i = 0; i < CELLS_COLUMNS; i++)
		reader->damaged |= run->columns[i].failed;
	if (reader->damaged || !reader->runs.left)
		return NULL;
	*run = (struct run){ .series = run->series + cursor_varint(&reader->runs) };
	run->count = unpack_varint(&reader->runs);
	run->weight = unpack_varint(&reader->runs);
	run->unit = cursor_varint(&reader->runs);
	for (unsigned i = 0; i < CELLS_COLUMNS; i++) {
		uint64_t size = cursor_varint(&reader->runs);

		if (blob_of[i] >= reader->n_blobs)
			continue;
		run->columns[i] = cursor_over(cursor_take(&reader->columns[i], size), size);
		reader->damaged |= reader->columns[i].failed;
	}
	reader->damaged |= reader->runs.failed;
	return reader->damaged ? NULL : run;
}

bool cell_reader_check(const CellReader *reader, GError **error)
{
	return !reader->damaged || unpack_fail(error, "block");
}

bool run_next_cell(struct run *run, struct cell *cell)
{
	struct cursor *cpus = &run->columns[COLUMN_CPUS];
	uint64_t code;

	if (!run->in_row && !run_next_row(run, &run->rest))
		return false;
	code = unpack_varint(cpus);
	cpus->failed |= code >> CPU_FLAG_BITS > TALLY_MAX_CPUS;
	*cell = run->rest;
	cell->key |= code >> CPU_FLAG_BITS;
	run->in_row = !(code & CPU_LAST);
	if (run->in_row) {
		cell->count = unpack_varint(cpus);
		cell->weight =
			cell->count * run->unit + (code & CPU_EXCESS ? unpack_signed(cpus) : 0);
		run->rest.count -= cell->count;
		run->rest.weight -= cell->weight;
	}
	return !cpus->failed;
}

/* One input of a merge, at its next cell. */
struct head {
	struct run *run;
	struct cell cell;
};

static void sift_down(struct head **heap, size_t size, size_t at)
{
	struct head *moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < size; at = child) {
		child += child + 1 < size && heap[child + 1]->cell.key < heap[child]->cell.key;
		if (moved->cell.key <= heap[child]->cell.key)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static void merge_runs(struct writer *writer, struct head **heap, size_t size)
{
	for (size_t i = size / 2; i-- > 0;)
		sift_down(heap, size, i);
	while (size) {
		write_cell(writer, &heap[0]->cell);
		if (!run_next_cell(heap[0]->run, &heap[0]->cell))
			heap[0] = heap[--size];
		sift_down(heap, size, 0);
	}
	end_run(writer);
}

/* The lowest series that any input has yet to give, or -1. */
static int64_t next_series(const struct head *heads, size_t n_heads)
{
	int64_t lowest = -1;

	for (size_t i = 0; i < n_heads; i++)
		if (heads[i].run && (lowest < 0 || heads[i].run->series < lowest))
			lowest = heads[i].run->series;
	return lowest;
}

Cells *cells_merge(CellReader *const *readers, size_t n_readers, int zstd_level, GError **error)
{
	g_autofree struct head *heads = g_new(struct head, n_readers);
	g_autofree struct head **heap = g_new(struct head *, n_readers);
	struct writer writer = writer_new();
	g_autoptr(Cells) merged = NULL;

	for (size_t i = 0; i < n_readers; i++)
		heads[i].run = cell_reader_next(readers[i]);
	for (int64_t series; (series = next_series(heads, n_readers)) >= 0;) {
		size_t size = 0;

		writer.unit = UINT64_MAX;
		for (struct head *head = heads; head < heads + n_readers; head++)
			if (head->run && head->run->series == series &&
			    run_next_cell(head->run, &head->cell)) {
				writer.unit = MIN(writer.unit, head->run->unit);
				heap[size++] = head;
			}
		merge_runs(&writer, heap, size);
		for (size_t i = 0; i < n_readers; i++)
			if (heads[i].run && heads[i].run->series == series)
				heads[i].run = cell_reader_next(readers[i]);
	}
	merged = writer_finish(&writer, zstd_level);
	for (size_t i = 0; i < n_readers; i++)
		if (!cell_reader_check(readers[i], error))
			return NULL;
	return g_steal_pointer(&merged);
}
