#include "collector/api/pyroscope/points.h"

#include <math.h>

#include "collector/store/tiers.h"

#define MAX_STEP_S 1e9

bool grid_plan(struct grid *grid, const Selection *selection, double step_s, GError **error)
{
	const struct store_query *query = &selection->query;

	if (!(step_s >= 0.001 && step_s <= MAX_STEP_S))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "step must be a number of seconds, at least 0.001");

	int64_t step_ns = llround(step_s * 1000) * NS_PER_MS;
	int64_t lead_ns = (query->from_ns - selection->asked.from_ns) % step_ns;

	grid->step_ns = step_ns;
	grid->first_ns = query->from_ns - (lead_ns < 0 ? lead_ns + step_ns : lead_ns);
	grid->n = (MAX(query->to_ns - 1, query->from_ns) - grid->first_ns) / step_ns + 1;
	return grid->n <= MAX_POINTS ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "a step of %s makes %zu points, and the limit is %d\n"
			  "  use a longer step or a shorter range",
			  tally_duration_text(step_ns).text, grid->n, MAX_POINTS);
}

int64_t grid_bucket_ns(const struct grid *grid, const Selection *selection)
{
	int64_t length_ns = selection->query.to_ns - selection->query.from_ns;
	/* Whole minutes read far less. */
	int64_t step_ns =
		grid->step_ns - (grid->step_ns > MINUTE_NS ? grid->step_ns % MINUTE_NS : 0);

	return MAX(step_ns, buckets_round_step(length_ns, MAX_BUCKETS - 2));
}

/*
 * A bucket's value is that of the windows that start in it, so steps of 15 s would get one and two
 * windows of 10 s in turn. Its rate is of the time that windows really cover.
 */
static double amount_of(const Timeline *timeline, const struct timeline_series *series,
			size_t bucket)
{
	const struct timeline_point *point = &series->points[bucket];
	double spread = point->rate * timeline->rate_seconds[bucket];

	if (spread > 0)
		return spread;
	return bucket_set_has(&series->reported, bucket) ? (double)point->value : NAN;
}

/* Deals out a bucket's amount by time. For a level, `known_ns` is then what to divide by. */
static void add_bucket(const struct grid *grid, const Timeline *timeline, size_t bucket,
		       double amount, double *sums, double *known_ns)
{
	const struct buckets *buckets = &timeline->buckets;
	int64_t start_ns = buckets_start_ns(buckets, bucket);
	int64_t from_ns = MAX(start_ns, buckets->query.from_ns);
	int64_t to_ns = MIN(start_ns + buckets_width_ns(buckets), buckets->query.to_ns);
	double whole_ns =
		measure_is_level(timeline->answer.measure) ? 1 : (double)(to_ns - from_ns);

	while (from_ns < to_ns) {
		int64_t point = (from_ns - grid->first_ns) / grid->step_ns;
		int64_t end_ns = MIN(grid->first_ns + (point + 1) * grid->step_ns, to_ns);

		sums[point] += amount * ((double)(end_ns - from_ns) / whole_ns);
		known_ns[point] += (double)(end_ns - from_ns);
		from_ns = end_ns;
	}
}

/* Rates stand in for windows that began before the range or have yet to come, and totals do not. */
static void scale_to_total(double *sums, size_t n, double total)
{
	double whole = 0, so_far = 0, given = 0;

	for (size_t i = 0; i < n; i++)
		whole += sums[i];
	for (size_t i = 0; whole > 0 && i < n; i++) {
		so_far += sums[i];
		sums[i] = round(total * (so_far / whole)) - given;
		given += sums[i];
	}
}

double *grid_points(const struct grid *grid, const Timeline *timeline,
		    const struct timeline_series *series)
{
	bool is_level = measure_is_level(timeline->answer.measure);
	g_autofree double *known_ns = g_new0(double, grid->n);
	double *points = g_new0(double, grid->n);

	for (size_t bucket = 0; bucket < timeline->buckets.n; bucket++) {
		double amount = amount_of(timeline, series, bucket);

		if (!isnan(amount))
			add_bucket(grid, timeline, bucket, amount, points, known_ns);
	}
	if (!is_level)
		scale_to_total(points, grid->n, (double)series->total.value);
	for (size_t i = 0; i < grid->n; i++)
		points[i] = !known_ns[i] ? NAN
			    : is_level	 ? round(points[i] / known_ns[i])
					 : points[i];
	return points;
}
