/* The rows of the tiers, and the marks that say which of them are out of date. */
#pragma once

#include "collector/store/clickhouse/schema.h"
#include "collector/store/digest.h"

enum { CH_FACTS, CH_SAMPLES }; /* the `kind` of a row */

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
	GString *rollups, *marks;
	uint64_t token; /* tells its marks from all others */
} ChRows;

ChRows *ch_rows_new(void);
void ch_rows_free(ChRows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChRows, ch_rows_free)

/* It ignores the row's source and bucket. */
void ch_rows_add_facts(ChRows *rows, const struct ch_place *place, const struct store_facts *row);
/* All the samples of one place, in any order. It sorts them, and adds those that are alike. */
void ch_rows_add_samples(ChRows *rows, const struct ch_place *place, GArray *samples);
/* Appends the digest's rows to an array of struct ch_sample. */
void ch_samples_append(GArray *samples, const Digest *digest);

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
	"position, any(event_name), min(event_group), max(is_primary), sumForEach(sums), "         \
	"minForEach(lows), maxForEach(highs), sumForEach(reals), groupBitOr(flags)"
/* Reads those columns. Returns the text that `row->event` borrows. */
char *ch_facts_read(struct cursor *rows, struct store_facts *row);
