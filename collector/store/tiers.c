#include "collector/store/tiers.h"

#define MINUTE (60 * NS_PER_S)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
/* Leaves room to round any time up to any step. */
#define LATEST_NS (INT64_MAX / 2)

/* No keep is a round range such as "the last 6 hours", whose edge would always be expiring. */
const struct tier tiers[TIERS] = {
	{ NS_PER_S, 4 * HOUR, 20 * MINUTE },
	{ MINUTE, 36 * HOUR, 2 * HOUR },
	{ 10 * MINUTE, 4 * DAY, 8 * HOUR },
	{ HOUR },
	{ DAY },
};

/* The width of the finest tier that still has the time `ns`. */
static int64_t grain_at(const struct horizons *horizons, int64_t ns)
{
	unsigned tier = 0;

	while (tiers[tier].keep_ns && ns < horizons->tier_ns[tier])
		tier++;
	return tiers[tier].width_ns;
}

/*
 * Restores what cover relies on: no tier reaches further back than a coarser one, and where a
 * tier ends before the data does, whole buckets of the next cover the rest.
 */
static void settle(struct horizons *horizons)
{
	int64_t *at = horizons->tier_ns, before;

	do {
		before = at[TOP_TIER];
		for (unsigned tier = TOP_TIER; tier-- > 0;) {
			at[tier] = MAX(at[tier], at[tier + 1]);
			if (at[tier] > at[TOP_TIER])
				at[tier] = align_up(at[tier], tiers[tier + 1].width_ns);
		}
		at[TOP_TIER] = align_up(before, grain_at(horizons, before));
	} while (at[TOP_TIER] != before);
	horizons->raw_ns = MAX(horizons->raw_ns, at[TOP_TIER]);
}

static void move(int64_t *horizon, int64_t ns, int64_t width_ns)
{
	*horizon = MAX(*horizon, align_down(MAX(ns, 0), width_ns));
}

void horizons_advance(struct horizons *horizons, const struct store_options *options,
		      int64_t now_ns)
{
	int64_t oldest_ns = now_ns - options->retention_ns;

	for (unsigned tier = 0; tiers[tier].keep_ns; tier++)
		move(&horizons->tier_ns[tier], now_ns - tiers[tier].keep_ns,
		     tiers[tier + 1].width_ns);
	move(&horizons->tier_ns[TOP_TIER], oldest_ns, grain_at(horizons, oldest_ns));
	move(&horizons->raw_ns, now_ns - options->raw_retention_ns,
	     options->raw_retention_ns < HOUR ? NS_PER_S : MINUTE);
	settle(horizons);
}

void horizons_raise(struct horizons *horizons, unsigned tier, int64_t ns)
{
	move(&horizons->tier_ns[tier], ns, 1);
	settle(horizons);
}

int64_t tiers_precision_ns(const struct horizons *horizons, int64_t ns)
{
	return ns >= horizons->tier_ns[0] ? 1 : grain_at(horizons, ns);
}

void tiers_plan(const struct horizons *horizons, struct store_query *query)
{
	int64_t from_ns = CLAMP(query->from_ns, horizons_oldest(horizons), LATEST_NS);
	int64_t to_ns = CLAMP(query->to_ns, from_ns, LATEST_NS);

	query->resolution_ns = grain_at(horizons, from_ns);
	query->from_ns = align_down(from_ns, query->resolution_ns);
	query->to_ns =
		to_ns == from_ns ? query->from_ns : align_up(to_ns, grain_at(horizons, to_ns));
	query->step_ns = align_up(CLAMP(query->step_ns, 0, LATEST_NS), query->resolution_ns);
}

static void add_segments(struct cover *cover, int64_t from_ns, int64_t to_ns, unsigned tier,
			 int64_t step_ns)
{
	int64_t width_ns = tiers[tier].width_ns;
	struct segment whole = { tier, from_ns, to_ns };

	if (from_ns >= to_ns)
		return;
	if (tier > 0) {
		whole.from_ns = align_up(from_ns, width_ns);
		whole.to_ns = align_down(to_ns, width_ns);
		if (whole.from_ns >= whole.to_ns || step_ns % width_ns) {
			add_segments(cover, from_ns, to_ns, tier - 1, step_ns);
			return;
		}
		add_segments(cover, from_ns, whole.from_ns, tier - 1, step_ns);
	}
	cover->segments[cover->n_segments++] = whole;
	if (tier > 0)
		add_segments(cover, whole.to_ns, to_ns, tier - 1, step_ns);
}

bool tiers_cover(const struct horizons *horizons, const struct store_query *query,
		 struct cover *cover, GError **error)
{
	cover->n_segments = 0;
	add_segments(cover, MAX(query->from_ns, horizons_oldest(horizons)), query->to_ns, TOP_TIER,
		     query->step_ns);
	for (size_t i = 0; i < cover->n_segments; i++) {
		const struct segment *segment = &cover->segments[i];

		if (segment->from_ns < horizons->tier_ns[segment->tier])
			return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
					  "the fine detail at %s has just expired\n  ask again",
					  tally_time_text(segment->from_ns).text);
	}
	return true;
}

struct cover tiers_narrow(const struct cover *cover, int64_t first_ns, int64_t last_ns)
{
	struct cover part = { 0 };

	for (size_t i = 0; i < cover->n_segments; i++) {
		struct segment segment = cover->segments[i];
		int64_t width_ns = tiers[segment.tier].width_ns;

		segment.from_ns = MAX(segment.from_ns, align_down(first_ns, width_ns));
		segment.to_ns = MIN(segment.to_ns, align_up(last_ns + 1, width_ns));
		if (segment.from_ns < segment.to_ns)
			part.segments[part.n_segments++] = segment;
	}
	return part;
}
