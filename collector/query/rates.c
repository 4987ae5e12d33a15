#include "collector/query/rates.h"

#include <math.h>

#include "collector/query/coverage.h"
#include "tally/base/intern.h"

/* A window that runs this little into the next bucket was only late, and says nothing about it. */
#define LATE_SHARE 0.1

/* One capture of one machine, across its restarts. The strings are interned by the source list. */
struct life {
	const char *machine, *capture;
	int64_t from_ns, to_ns;
};

/* How much of each bucket a life's windows of one event cover. */
struct cover {
	const char *machine, *capture, *event;
	double *covered_ns;
};

struct Rates {
	const SourceList *sources;
	const struct buckets *buckets;
	bool (*counts)(const struct tally_facts *facts);
	struct tally_intern lives, covers;
	struct bucket_set reported;
	GArray *parts;
};

void rate_add(struct rate *rate, const struct rate_part *part, double value)
{
	rate->from_ns = rate->present_ns ? MIN(rate->from_ns, part->from_ns) : part->from_ns;
	rate->to_ns = MAX(rate->to_ns, part->to_ns);
	rate->present_ns += part->present_ns;
	rate->amount += value * part->factor;
}

double rate_seconds(const struct rate *rate)
{
	if (!rate->present_ns)
		return NAN;
	/*
	 * Hosts that follow one another with a pause between existed for less than the whole span.
	 */
	return fmin(rate->to_ns - rate->from_ns, rate->present_ns) / NS_PER_S;
}

/* Where its windows end, or if its next one is on its way, when that is overdue. */
static int64_t expected_end_ns(const Rates *rates, const struct store_span *span)
{
	int64_t overdue_ns = span->last_end_ns + coverage_patience_ns(span->window_ns);

	return !span->ended && overdue_ns > rates->sources->selection->now_unix_ns
		       ? overdue_ns
		       : span->last_end_ns;
}

static struct life *life_of(Rates *rates, const struct source_info *source)
{
	struct life key = { source->machine, source->identity.capture };
	uint32_t index = tally_intern_add(&rates->lives, &key);

	return tally_intern_row(&rates->lives, index);
}

static void find_lives(Rates *rates)
{
	const GPtrArray *sources = rates->sources->items;

	for (size_t i = 0; i < sources->len; i++) {
		const struct source_info *source = sources->pdata[i];
		struct life *life;

		if (!source->selected || !source->has_event || source->left_out)
			continue;
		life = life_of(rates, source);
		if (!life->to_ns || source->span.first_start_ns < life->from_ns)
			life->from_ns = source->span.first_start_ns;
		life->to_ns = MAX(life->to_ns, expected_end_ns(rates, &source->span));
	}
}

static double *covered_of(Rates *rates, const struct source_info *source, const char *event)
{
	struct cover key = { source->machine, source->identity.capture,
			     g_string_chunk_insert_const(rates->sources->text, event) };
	uint32_t index = tally_intern_add(&rates->covers, &key);
	struct cover *cover = tally_intern_row(&rates->covers, index);

	if (!cover->covered_ns)
		cover->covered_ns = g_new0(double, rates->buckets->n);
	return cover->covered_ns;
}

/* The part of a time that lies in the bucket, and in the range. It is empty if `to_ns` is first. */
static struct tally_range clip(const Rates *rates, size_t bucket, int64_t from_ns, int64_t to_ns)
{
	const struct store_query *query = &rates->buckets->query;
	int64_t start_ns = buckets_start_ns(rates->buckets, bucket);

	return (struct tally_range){ MAX(from_ns, MAX(start_ns, query->from_ns)),
				     MIN(to_ns, MIN(start_ns + buckets_width_ns(rates->buckets),
						    query->to_ns)) };
}

static int64_t overlap_ns(const Rates *rates, size_t bucket, int64_t from_ns, int64_t to_ns)
{
	struct tally_range part = clip(rates, bucket, from_ns, to_ns);

	return MAX(part.to_ns - part.from_ns, 0);
}

static bool is_only_late(const Rates *rates, size_t bucket, const struct tally_facts *facts)
{
	int64_t start_ns = facts->low[LOW_START_NS];

	return bucket > buckets_index(rates->buckets, start_ns) &&
	       overlap_ns(rates, bucket, start_ns, facts->high[HIGH_END_NS]) <
		       LATE_SHARE * buckets_width_ns(rates->buckets);
}

/*
 * Lists the buckets that the row stands for, with the time that it covers of each in `present_ns`.
 * It also stands in for a neighbouring window that began before the range, or has yet to arrive.
 */
static void spread(Rates *rates, const struct store_span *span, const struct tally_facts *facts)
{
	int64_t range_from_ns = rates->buckets->query.from_ns;
	int64_t from_ns = facts->low[LOW_START_NS], to_ns = facts->high[HIGH_END_NS];
	double density = (double)facts->sum[SUM_COVERED_NS] / MAX(to_ns - from_ns, 1);
	bool is_last = to_ns >= span->last_end_ns;

	g_array_set_size(rates->parts, 0);
	if (span->first_start_ns < range_from_ns && from_ns - range_from_ns < span->window_ns)
		from_ns = range_from_ns;
	if (is_last)
		to_ns = MAX(to_ns, expected_end_ns(rates, span));
	for (size_t bucket = buckets_index(rates->buckets, from_ns);
	     bucket <= buckets_index(rates->buckets, to_ns - 1); bucket++) {
		struct rate_part part = {
			bucket, .present_ns = density * overlap_ns(rates, bucket, from_ns, to_ns)
		};

		if (part.present_ns > 0 &&
		    (is_last || span->source->pushed || !is_only_late(rates, bucket, facts)))
			g_array_append_val(rates->parts, part);
	}
}

static bool add_row(void *context, const struct store_facts *row, GError **error)
{
	Rates *rates = context;
	const struct source_info *source = source_list_find(rates->sources, row->source->id);
	int64_t start_ns = row->facts.low[LOW_START_NS];
	double *covered_ns;

	if (!source || !row->primary || !rates->counts(&row->facts) ||
	    !selection_has_event(rates->sources->selection, row->event))
		return true;
	covered_ns = covered_of(rates, source, row->event);
	spread(rates, &source->span, &row->facts);
	for (size_t i = 0; i < rates->parts->len; i++) {
		const struct rate_part *part = &g_array_index(rates->parts, struct rate_part, i);

		covered_ns[part->bucket] += part->present_ns;
		if (part->bucket >= buckets_index(rates->buckets, start_ns) &&
		    !is_only_late(rates, part->bucket, &row->facts))
			bucket_set_add(&rates->reported, part->bucket);
	}
	return selection_check(rates->sources->selection,
			       rates->sources->bytes +
				       rates->covers.n_rows * rates->buckets->n * sizeof(double),
			       error);
}

Rates *rates_read(const SourceList *sources, const struct buckets *buckets,
		  bool (*counts)(const struct tally_facts *facts), GError **error)
{
	g_autoptr(Rates) rates = g_new0(Rates, 1);

	rates->sources = sources;
	rates->buckets = buckets;
	rates->counts = counts;
	rates->parts = g_array_new(false, false, sizeof(struct rate_part));
	tally_intern_init(&rates->lives, offsetof(struct life, from_ns), sizeof(struct life));
	tally_intern_init(&rates->covers, offsetof(struct cover, covered_ns), sizeof(struct cover));
	find_lives(rates);
	if (!store_facts(sources->selection->context->store, &buckets->query, add_row, rates,
			 error))
		return NULL;
	return g_steal_pointer(&rates);
}

void rates_free(Rates *rates)
{
	for (uint32_t i = 0; i < rates->covers.n_rows; i++)
		g_free(((struct cover *)tally_intern_row(&rates->covers, i))->covered_ns);
	tally_intern_clear(&rates->covers);
	tally_intern_clear(&rates->lives);
	g_array_unref(rates->parts);
	g_free(rates);
}

/* Any number of processes may push at once as one host, and their windows add. */
static double scale_to_life(const struct source_info *source, double lived_ns, double covered_ns)
{
	return source->identity.pushed ? 1 : lived_ns / covered_ns;
}

const struct rate_part *rates_split(Rates *rates, const struct source_info *source,
				    const char *event, const struct tally_facts *facts,
				    size_t *n_parts)
{
	struct rate_part *parts;
	const double *covered_ns;
	const struct life *life;

	*n_parts = 0;
	if (!source)
		return NULL;
	life = life_of(rates, source);
	covered_ns = covered_of(rates, source, event);
	spread(rates, &source->span, facts);
	parts = (struct rate_part *)rates->parts->data;
	for (size_t i = 0; i < rates->parts->len; i++) {
		struct rate_part part = parts[i];
		struct tally_range lived = clip(rates, part.bucket, life->from_ns, life->to_ns);

		if (!bucket_set_has(&rates->reported, part.bucket) || lived.to_ns <= lived.from_ns)
			continue;
		/* A batch that came after rates_read() is not in `covered_ns`. */
		part.present_ns *= scale_to_life(source, lived.to_ns - lived.from_ns,
						 fmax(covered_ns[part.bucket], part.present_ns));
		part.factor = part.present_ns / (double)facts->sum[SUM_COVERED_NS];
		part.from_ns = lived.from_ns;
		part.to_ns = lived.to_ns;
		parts[(*n_parts)++] = part;
	}
	return parts;
}
