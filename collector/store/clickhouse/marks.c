#include "collector/store/clickhouse/marks.h"

#include "collector/store/clickhouse/blocks.h"
#include "tally/base/intern.h"

/* It reads the whole catalog, and outages come in bursts. */
#define PAUSE_NS (60 * NS_PER_S)

static ChSelect *select_outdated(unsigned tier, const struct horizons *horizons,
				 const struct ch_compactors *share)
{
	return ch_select_new(
		"SELECT toUInt8(%u), if(tier = %u, bucket, period) AS start, source "
		"FROM catalog_v2 FINAL WHERE (tier = %u OR (tier = %u AND part = %d)) AND "
		"bucket >= %" PRId64 " AND " CH_SHARE " AND " CH_READABLE " GROUP BY start, source "
		"HAVING sumIf(version, tier != %u) > sumIf(version, tier = %u)",
		tier, tier, tier - 1, tier, CH_SUMMED_PART,
		align_down(horizons->tier_ns[tier - 1], tiers[tier].width_ns), share->size,
		share->place, tier, tier);
}

static bool restore_tier(ClickHouse *self, unsigned tier, const struct horizons *horizons,
			 const struct ch_compactors *share, GError **error)
{
	g_autoptr(ChSelect) outdated = select_outdated(tier, horizons, share);
	g_autoptr(ChSelect) marked = ch_select_new(
		"SELECT tier, bucket, source FROM marks_v2 WHERE tier = %u AND " CH_SHARE
		" AND " CH_READABLE " GROUP BY tier, bucket, source, token HAVING sum(pending) > 0",
		tier, share->size, share->place);
	g_autoptr(ChRows) rows = ch_rows_new();
	struct tally_intern seen;

	if (!ch_select_run(outdated, self->client, NULL, error) ||
	    (outdated->rows.left && !ch_select_run(marked, self->client, NULL, error)))
		return false;
	tally_intern_init(&seen, sizeof(struct ch_place), sizeof(struct ch_place));
	while (marked->rows.left) {
		struct ch_place place = ch_mark_read(&marked->rows);

		tally_intern_add(&seen, &place);
	}
	while (outdated->rows.left) {
		struct ch_place place = ch_mark_read(&outdated->rows);

		if (tally_intern_find(&seen, &place) == TALLY_ABSENT)
			ch_rows_mark(rows, &(struct ch_place){ tier - 1, place.ns, place.source });
	}
	tally_intern_clear(&seen);
	return ch_select_check(outdated, error) && ch_select_check(marked, error) &&
	       ch_rows_insert(rows, self->client, NULL, error);
}

bool ch_marks_are_complete(ClickHouse *self)
{
	return (unsigned)g_atomic_int_get(&self->marks.losses) ==
	       ch_faults_losses(ch_client_faults(self->client));
}

bool ch_marks_restore(ClickHouse *self, GError **error)
{
	static const struct ch_compactors everything = { .size = 1 };
	unsigned losses = ch_faults_losses(ch_client_faults(self->client));
	unsigned outages = ch_client_outages(self->client);
	bool after_damage = losses != (unsigned)self->marks.losses;
	bool paused =
		self->marks.tried_ns && tally_monotonic_ns() - self->marks.tried_ns < PAUSE_NS;
	bool is_due = !self->marks.succeeded || outages != self->marks.outages;
	struct ch_horizons horizons;

	if (!(after_damage && self->marks.succeeded) && (paused || !is_due))
		return true;
	self->marks.tried_ns = tally_monotonic_ns();
	self->marks.succeeded = false;
	if (!ch_horizons_get(self->horizons, &horizons, error))
		return false;
	/* Every collector sees an outage, and takes its share. Only this one may know of damage. */
	for (unsigned tier = 1; tier < TIERS; tier++)
		if (!restore_tier(self, tier, &horizons.current,
				  after_damage ? &everything : &self->compactors, error))
			return ch_push_back(error);
	self->marks.succeeded = true;
	self->marks.outages = outages;
	g_atomic_int_set(&self->marks.losses, losses);
	return true;
}
