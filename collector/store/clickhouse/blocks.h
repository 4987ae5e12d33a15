/*
 * The rows of a block, its entry in the catalog, and the marks that say which blocks are out of
 * date.
 *
 * A block is a row of facts, a row of its label sets' facts, and any number of slices of samples.
 * They share one version, and are written in one insert. Facts are packed, and only the collector
 * can add them. Samples are arrays, which ClickHouse filters and adds.
 */
#pragma once

#include "collector/store/block_facts.h"
#include "collector/store/clickhouse/schema.h"
#include "collector/store/digest.h"

enum ch_kind { CH_FACTS, CH_SAMPLES, CH_SERIES_FACTS, CH_KINDS };

struct ch_sample {
	uint64_t event, series, stack;
	uint64_t cpu; /* plus one */
	u128 count, weight;
};

/* What goes into a block. */
typedef struct {
	BlockFacts *facts;
	SeriesFacts *series_facts; /* keyed by the hashes of their series */
	GArray *samples;	   /* struct ch_sample, in any order */
	uint64_t version;	   /* grows with what it covers; that of a sum is the sum */
	uint32_t min_slices;	   /* those of the block that it replaces, so that none is left */
} ChContents;

/* Of a block with nothing in it. */
ChContents *ch_contents_new(void);
/* Of a batch or a loaded block. It takes the facts. */
ChContents *ch_contents_of(BlockFacts *facts, const Digest *digest);
void ch_contents_free(ChContents *contents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChContents, ch_contents_free)

/* Adds all that `more` has. */
bool ch_contents_merge(ChContents *contents, ChContents *more, GError **error);

/* A row of the catalog. */
struct ch_entry {
	struct ch_place place;
	uint64_t version;
	uint32_t n_slices;
	bool is_lost; /* the hole is recorded, so readers need not report it */
};

void ch_catalog_write(GString *rows, const struct ch_entry *entry);
struct ch_entry ch_catalog_read(struct cursor row);

/* Rows that are yet to be written. */
typedef struct {
	GString *blocks, *catalog, *marks;
	uint64_t token; /* tells its marks from all others */
} ChRows;

ChRows *ch_rows_new(void);
void ch_rows_free(ChRows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChRows, ch_rows_free)

/* Adds the block's rows and its entry in the catalog, but no mark. It sorts the samples. */
void ch_rows_add_block(ChRows *rows, const struct ch_place *place, ChContents *contents);

/* Marks the bucket above `place`, if there is one. */
void ch_rows_mark(ChRows *rows, const struct ch_place *place);
/* Reads the columns tier, bucket and source. */
struct ch_place ch_mark_read(struct cursor *rows);
/* Cancels a mark that was read. */
void ch_rows_unmark(ChRows *rows, const struct ch_place *marked, uint64_t token, int64_t pending);

/* Writes the blocks, then the catalog, then the marks. Each is atomic for each source. */
bool ch_rows_insert(const ChRows *rows, ChClient *client, const struct store_query *limits,
		    GError **error);

uint64_t ch_event_id(const char *event);

/* How much of the samples a select of rows gives. */
enum ch_detail {
	CH_NO_SAMPLES,	  /* for the rows of other kinds */
	CH_SAMPLES_HASH,  /* enough to verify them */
	CH_SAMPLES_WHOLE, /* the row as it was inserted */
};

enum { CH_SERIES, CH_STACKS, CH_CPUS, CH_COUNTS, CH_WEIGHTS, CH_SAMPLE_COLUMNS };

/* It borrows from the select's result. */
struct ch_row {
	struct ch_place place;
	unsigned kind;
	uint64_t version, event, checksum;
	struct cursor whole, body;
	struct cursor samples[CH_SAMPLE_COLUMNS];
};

/* A select of rows, up to the name of the table. */
ChSelect *ch_row_select(enum ch_detail detail);
/* Reads a row of such a select. False if it does not match its checksum. */
bool ch_row_read(struct cursor *rows, enum ch_detail detail, struct ch_row *row);
/* Adds a row that was read whole. */
bool ch_contents_add(ChContents *contents, const struct ch_row *row, GError **error);
