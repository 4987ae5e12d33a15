/*
 * Turns sums over windows into rates that stay flat while the work does.
 *
 * A store files a window under the bucket in which it starts, however long it is. Here its value is
 * spread over the buckets that it really covers. Each host's mean rate in a bucket then counts for
 * the part of the bucket in which the host existed. So a restart causes no dip, and a host and its
 * replacement count as one.
 */
#pragma once

#include "collector/query/buckets.h"

/* What the windows that one source started in one bucket mean for the rate in another, or in it. */
struct rate_part {
	size_t bucket;
	double factor;	   /* multiplies the windows' value into a rate's `amount` */
	double present_ns; /* their share of the time for which their host existed in the bucket */
	int64_t from_ns, to_ns; /* when it did */
};

/* One bucket's rate. All zeros is the sum of nothing. */
struct rate {
	double amount, present_ns;
	int64_t from_ns, to_ns;
};

void rate_add(struct rate *rate, const struct rate_part *part, double value);
/* The time over which `amount` accrued. NaN if nothing was added. */
double rate_seconds(const struct rate *rate);

typedef struct Rates Rates;

/* Reads when each host reported, in the rows that `counts` accepts. It borrows the arguments. */
Rates *rates_read(const SourceList *sources, const struct buckets *buckets,
		  bool (*counts)(const struct tally_facts *facts), GError **error);
void rates_free(Rates *rates);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rates, rates_free)

/*
 * The parts of one such row, of which only the start, the end and the time covered are read. They
 * are in order of bucket, and valid until the next call. `source` may be NULL, and then has none.
 */
const struct rate_part *rates_split(Rates *rates, const struct source_info *source,
				    const char *event, const struct tally_facts *facts,
				    size_t *n_parts);
