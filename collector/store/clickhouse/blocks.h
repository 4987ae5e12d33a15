/* The rows of the tiers, and the marks that say which of them are out of date. */
#pragma once

#include "collector/store/clickhouse/schema.h"
#include "collector/store/digest.h"

enum { CH_FACTS, CH_SAMPLES, CH_SERIES_FACTS }; /* the `kind` of a row */

/* The part of a bucket that sums the tier below. A batch's own part is its sequence number. */
#define CH_SUMMED_PART 0

struct ch_place {
	unsigned tier;
	int64_t ns; /* any time in the bucket */
	uint64_t source, part;
};

struct ch_sample {
	uint64_t event, series, stack;
	uint64_t cpu; /* plus one */
	u128 count, weight;
};

/* Rows and marks that are yet to be written. */
typedef struct {
	GString *blocks, *marks;
	uint64_t token; /* tells its marks from all others */
} ChRows;

ChRows *ch_rows_new(void);
void ch_rows_free(ChRows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChRows, ch_rows_free)

/* It ignores the row's source and bucket. */
void ch_rows_add_facts(ChRows *rows, const struct ch_place *place, const struct store_facts *row);
/* The label sets' facts of one event, keyed by hash. A later version covers more. */
void ch_rows_add_series_facts(ChRows *rows, const struct ch_place *place, const char *event,
			      const struct store_measure *measure, uint64_t version,
			      SeriesFacts *table);
/* All that a batch or a block has: its facts, and what is in its digest. It marks the place. */
void ch_rows_add_data(ChRows *rows, const struct ch_place *place, const struct store_facts *facts,
		      size_t n_facts, const Digest *digest);
/* All the samples of one place, in any order. It sorts them, and adds those that are alike. */
void ch_rows_add_samples(ChRows *rows, const struct ch_place *place, GArray *samples);

/* Marks the bucket above `place`, if there is one. */
void ch_rows_mark(ChRows *rows, const struct ch_place *place);
/* Reads the columns tier, bucket and source. */
struct ch_place ch_mark_read(struct cursor *rows);
/* Cancels a mark that was read. */
void ch_rows_unmark(ChRows *rows, const struct ch_place *marked, uint64_t token, int64_t pending);

/* Writes the rows and then the marks. Each is atomic for each source. */
bool ch_rows_insert(const ChRows *rows, ChClient *client, const struct store_query *limits,
		    GError **error);

uint64_t ch_event_id(const char *event);
/* The start of the bucket above, by which rows are ordered. */
int64_t ch_period(unsigned tier, int64_t ns);

/* Sums rows of facts, when grouped by at least event and position. */
#define CH_SUM_FACTS                                                                               \
	"position, any(event_name), any(unit), any(aggregation), min(event_group), "               \
	"max(is_primary), sumForEach(sums), "                                                      \
	"minForEach(lows), maxForEach(highs), sumForEach(reals), groupBitOr(flags)"
/* Reads those columns, and keeps their text in `text`. */
void ch_facts_read(struct cursor *rows, struct store_facts *row, GStringChunk *text);
/* Reads the columns event_name, unit and aggregation likewise, and returns the first. */
const char *ch_event_read(struct cursor *rows, struct store_measure *measure, GStringChunk *text);
/* Adds an array of values of the column series_facts to `table`. */
bool ch_series_facts_read(struct cursor *rows, SeriesFacts *table, GError **error);
