/* Counter series, with their rates and derived metrics. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/buckets.h"
#include "collector/query/grouping.h"
#include "collector/query/outliers.h"

/* One bucket of a series. */
struct counter_point {
	u128 value;	 /* a count, or the average of a level */
	double rate;	 /* per second, summed over the hosts; NaN where unknown, and for a level */
	double running;	 /* the share of the time for which it counted; NaN where unknown */
	double quotient; /* the count for each one of the event `per`; NaN where unknown */
	uint32_t n_hosts;
	bool known;  /* without it, `value` and `scaled` mean nothing */
	bool scaled; /* the value is an estimate */
};

struct counter_series {
	const char *event;
	struct store_measure measure;
	bool by_label_set; /* it has counts by label set, to which sample labels apply */
	GStrv labels;	   /* a value for each label of `by` */
	enum tally_counter_state state;
	bool known;
	u128 total;
	double quotient; /* as a point's */
	struct counter_point *points;
};

/* A ratio of counters, such as instructions per cycle. */
struct metric_series {
	const struct tally_ratio_kind *kind;
	const char *numerator, *denominator; /* the latter is NULL for a sum of several */
	int group;			     /* the group that counted them all, or -1 */
	GStrv labels;
	double value, *values; /* NaN where unknown */
};

typedef struct Counters {
	Answer answer;
	const char *const *by;
	const char *per;
	struct buckets buckets;
	GArray *series;	  /* struct counter_series */
	GArray *metrics;  /* struct metric_series */
	GArray *outliers; /* struct outlier */
} Counters;

/* Which groups get a series of their own, when there are more than the limit. */
enum counter_rank {
	RANK_TOTAL, /* those with the greatest share of any one event */
	RANK_PEAK,  /* those that reach the highest in any bucket; see counter_peaks.h */
};

struct counter_options {
	struct series_options series;
	enum counter_rank rank;
	const char *per; /* an event of the selection that divides each counter; or NULL */
};

bool counters_query(Counters *result, Selection *selection, const struct counter_options *options,
		    GError **error);
void counters_clear(Counters *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Counters, counters_clear)
