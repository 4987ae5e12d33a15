#include "collector/store/rewind.h"

#include "collector/store/tiers.h"

static bool note_row(void *found, const struct store_facts *row, GError **error)
{
	*(bool *)found = true;
	return tally_fail(error, TALLY_ERROR_FAILED, "one row is enough");
}

static bool find_data(Store *store, int64_t from_ns, int64_t to_ns, bool *found, GError **error)
{
	struct store_query query = { from_ns, to_ns };
	g_autoptr(GError) failure = NULL;

	*found = false;
	if ((store_plan(store, &query, &failure) &&
	     store_facts(store, &query, note_row, found, &failure)) ||
	    *found)
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

/*
 * A tier must be complete from its horizon on, so the horizon may go back only over a time in
 * which the store has no data: to where it belongs, or else to the next hour.
 */
static bool rewind_one(Store *store, int64_t *horizon_ns, int64_t proper_ns, int64_t now_ns,
		       GError **error)
{
	const int64_t targets[] = { proper_ns, align_up(now_ns, HOUR_NS) };
	bool found = *horizon_ns > now_ns;

	for (size_t i = 0; found && i < G_N_ELEMENTS(targets) && targets[i] < *horizon_ns; i++) {
		if (!find_data(store, targets[i], *horizon_ns, &found, error))
			return false;
		if (!found)
			*horizon_ns = targets[i];
	}
	return true;
}

bool rewind_horizons(Store *store, int64_t now_ns, bool *rewound, GError **error)
{
	struct horizons before, after, proper = { 0 };

	*rewound = false;
	if (!store_horizons(store, &before, error))
		return false;
	after = before;
	horizons_advance(&proper, store_options(store), now_ns);
	for (unsigned tier = 0; tier < TIERS; tier++) {
		if (!tiers[tier].keep_ns && horizons_oldest(&before) > now_ns)
			after.tier_ns[tier] = align_down(horizons_oldest(&proper), HOUR_NS);
		else if (tiers[tier].keep_ns && !rewind_one(store, &after.tier_ns[tier],
							    proper.tier_ns[tier], now_ns, error))
			return false;
	}
	if (!rewind_one(store, &after.raw_ns, proper.raw_ns, now_ns, error))
		return false;
	if (memcmp(&after, &before, sizeof(after)) == 0)
		return true;
	horizons_raise(&after, TOP_TIER, 0);
	/* They are read again, since a shared store may have declined. */
	if (!store_rewind(store, &after, now_ns, error) || !store_horizons(store, &after, error))
		return false;
	*rewound = horizons_oldest(&after) < horizons_oldest(&before);
	return true;
}
