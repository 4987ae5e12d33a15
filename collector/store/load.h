/*
 * Fills a new store with the contents of another, whatever the format or back end of either.
 *
 * A reader describes its store with the records below, which say what the data is and not how any
 * back end keeps it. Each back end has a loader that takes them. Records are borrowed for the call.
 *
 * A reader divides its store into pieces, always the same ones in the same order. The new store
 * remembers how many it holds, so a load that was interrupted goes on from there.
 */
#pragma once

#include "collector/store/series.h"
#include "collector/store/series_facts.h"
#include "collector/store/tiers.h"

/* A source and its life. Those of one source merge. */
struct load_source {
	struct store_span span;
	int64_t last_start_ns;
	uint64_t sequence; /* the highest */
};

struct load_sample {
	uint32_t series, node; /* indexes into the block's tables */
	int32_t cpu;	       /* -1 where unknown */
	u128 count, weight;
};

/* Set in the `part` of a block that is not known to be one batch. */
#define LOAD_PART_SUM (UINT64_C(1) << 63)

/*
 * Data of one source in one bucket of load_tier(). Blocks add, and compaction makes the coarser
 * tiers from them. The tables may be shared with other blocks, and have entries that it does not
 * use.
 */
struct load_block {
	const struct store_source *source;
	int64_t start_ns; /* any time in the bucket; for single windows, the window's start */
	uint64_t part;	  /* unique in the bucket: a batch's sequence number, or see above */
	const struct store_facts *facts; /* with no source or bucket */
	const struct load_sample *samples;
	size_t n_facts, n_samples;
	SeriesFacts *series_facts; /* keyed by index into `series`; NULL if there are none */
	const struct series *series;
	const struct tally_function *functions;
	const struct tally_tree_node *nodes;
};

struct load_batch {
	const struct store_source *source;
	int64_t start_ns;
	uint64_t sequence;
	bool stub;
	struct cursor packed; /* as an agent packed it, not compressed */
};

/* A run's batches from `first` to `last` were acknowledged, so a repeat must not count again. */
struct load_receipt {
	const char *run; /* hex */
	uint64_t first, last;
	int64_t last_start_ns;
};

/* A batch that is stored in part, and that must replace that part if it comes again. */
struct load_partial {
	const struct store_source *source;
	int64_t start_ns;
	uint64_t sequence;
	unsigned tier; /* the one that it entered */
	bool stub;     /* if not, storing it was cut short, and it was never acknowledged */
	const struct store_facts *facts; /* a stub's, where the reader has them */
	size_t n_facts;
};

/* The kind of the documents in which stores keep their progress. It is not copied. */
#define LOAD_DOCUMENT_KIND "migration"
#define LOAD_COMPLETE (UINT64_C(1) << 40) /* in place of a number of pieces */

struct load_progress {
	uint64_t fingerprint; /* of the store being read; 0 if no load has begun */
	uint64_t pieces;
};

/* What a back end implements. Nothing is durable, and nothing fails, until commit(). */
struct loader {
	void (*add_source)(void *self, const struct load_source *source);
	void (*add_block)(void *self, const struct load_block *block, unsigned tier);
	void (*add_batch)(void *self, const struct load_batch *batch);
	void (*add_receipt)(void *self, const struct load_receipt *receipt);
	void (*add_partial)(void *self, const struct load_partial *partial);
	void (*add_document)(void *self, const struct store_document *document);
	void (*set_horizons)(void *self, const struct horizons *horizons);
	bool (*get_progress)(void *self, struct load_progress *progress, GError **error);
	/* Stores what was added, and the progress. It raises that if another process is ahead. */
	bool (*commit)(void *self, struct load_progress *progress, GError **error);
};

typedef struct Load Load;

/* A store that is open for reading, and that nothing changes meanwhile. */
struct load_reader {
	void *self;
	uint64_t fingerprint; /* changes whenever the store does, and is never 0 */
	struct horizons horizons;
	/* Adds each piece that load_wants_piece() asks for. It is called more than once. */
	bool (*read)(void *self, Load *load, GError **error);
};

/*
 * Copies whatever the new store lacks, and logs its progress. CONFLICT if that store holds part of
 * another.
 */
bool load_run(const struct load_reader *reader, const struct loader *loader, void *self,
	      GError **error);

/* Moves on to the next piece. False if it is to be skipped. */
bool load_wants_piece(Load *load);
/* Says that all pieces so far have been added. It commits now and then. */
bool load_end_piece(Load *load, GError **error);

/* The finest tier that is kept of this time, or TIERS if none is. */
unsigned load_tier(const Load *load, int64_t ns);

void load_add_source(Load *load, const struct load_source *source);
void load_add_block(Load *load, const struct load_block *block);
void load_add_batch(Load *load, const struct load_batch *batch);
void load_add_receipt(Load *load, const struct load_receipt *receipt);
void load_add_partial(Load *load, const struct load_partial *partial);
void load_add_document(Load *load, const struct store_document *document);
/*
 * Logs that the windows which start in [from, to) are left out, and records that for answers and
 * --check. `source` is NULL if it is not known. With `raw_only`, only raw batches are missing.
 */
void load_add_damage(Load *load, const struct store_source *source, int64_t from_ns, int64_t to_ns,
		     bool raw_only);
/* Then something is wrong that a backup may mend, so the old store must not be given up. */
static inline bool load_is_mostly_damaged(size_t n_damaged, size_t n_blocks)
{
	return n_damaged > MAX(n_blocks / 2, 1);
}

/* A store_document_fn that reads a progress that a loader stored as the struct's bytes. */
bool load_read_progress(void *progress, const struct store_document *document, GError **error);
