/*
 * A block's samples, as cells in order of series, stack and CPU, packed in three blobs so that a
 * query reads only as much as it needs:
 *
 *   runs  for each series: its totals, the usual weight of a sample, and its share of the rest
 *   rows  for each stack of a run: the step from the stack before, the count, any unusual weight
 *   cpus  for each row: how it splits over CPUs
 */
#pragma once

#include "collector/store/pack.h"
#include "tally/wire/batch.h"

struct cell {
	uint64_t key;
	u128 count, weight;
};

#define CELL_CPU_BITS 14
#define CELL_NODE_BITS 26

static inline uint64_t cell_key(uint32_t series, uint32_t node, int32_t cpu)
{
	return ((uint64_t)series << CELL_NODE_BITS | node) << CELL_CPU_BITS | (uint32_t)(cpu + 1);
}

static inline uint32_t cell_series(uint64_t key)
{
	return key >> (CELL_NODE_BITS + CELL_CPU_BITS);
}

static inline uint32_t cell_node(uint64_t key)
{
	return key >> CELL_CPU_BITS & ((1 << CELL_NODE_BITS) - 1);
}

static inline int32_t cell_cpu(uint64_t key)
{
	return (int32_t)(key & ((1 << CELL_CPU_BITS) - 1)) - 1;
}

enum cells_blob { BLOB_RUNS, BLOB_ROWS, BLOB_CPUS, CELLS_BLOBS };
enum cells_column { COLUMN_NODES, COLUMN_COUNTS, COLUMN_EXCESS, COLUMN_CPUS, CELLS_COLUMNS };

typedef struct Cells {
	GString *blobs[CELLS_BLOBS];
} Cells;

void cells_free(Cells *cells);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cells, cells_free)

/* Packs cells that come in any order, and leaves them in another. Equal keys add. */
Cells *cells_pack(struct cell *cells, size_t n_cells);

/* The samples of one series in one block. */
struct run {
	uint32_t series;
	u128 count, weight;
	uint64_t unit; /* a row weighs its count times this, plus its excess */
	struct cursor columns[CELLS_COLUMNS];
	uint64_t node;	  /* of the row last read */
	struct cell rest; /* what is left of that row for the CPUs not yet read */
	bool in_row;
};

typedef struct CellReader CellReader;

CellReader *cell_reader_new(void);
void cell_reader_free(CellReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CellReader, cell_reader_free)

/* Starts on the first `n_blobs` blobs of a block, which it borrows. Other columns are empty. */
void cell_reader_open(CellReader *reader, const struct cursor *blobs, unsigned n_blobs);
/* The next run, valid until the call after. NULL at the end, and on damage. */
struct run *cell_reader_next(CellReader *reader);
/* Whether all that was read was sound. */
bool cell_reader_check(const CellReader *reader, GError **error);

/* Reads a run by stack, with no CPU. */
static inline bool run_next_row(struct run *run, struct cell *row)
{
	u128 count;

	if (!run->columns[COLUMN_NODES].left)
		return false;
	run->node += (uint64_t)unpack_varint(&run->columns[COLUMN_NODES]);
	run->columns[COLUMN_NODES].failed |= run->node >> CELL_NODE_BITS != 0;
	count = unpack_varint(&run->columns[COLUMN_COUNTS]);
	row->key = cell_key(run->series, run->node, -1);
	row->count = count >> 1;
	row->weight = row->count * run->unit;
	if (count & 1)
		row->weight += unpack_signed(&run->columns[COLUMN_EXCESS]);
	return true;
}

/* Reads it by stack and CPU instead. */
bool run_next_cell(struct run *run, struct cell *cell);

/* The sum of the blocks that the readers have just opened whole. */
Cells *cells_merge(CellReader *const *readers, size_t n_readers, int zstd_level, GError **error);
