#include "collector/store/rollup/find.h"

void found_clear(Found *found)
{
	g_clear_pointer(&found->manifests, g_ptr_array_unref);
	g_clear_pointer(&found->gaps, g_array_unref);
}

/* Appends the coarsest whole buckets of [from, to), of that tier or below, that are still kept. */
static void add_ranges(GArray *ranges, const struct horizons *horizons, unsigned tier,
		       int64_t from_ns, int64_t to_ns)
{
	struct store_rollup_range whole = { tier, .slot = MANIFEST_SLOT };

	if (!tier || from_ns >= to_ns)
		return;
	whole.from_ns = align_up(MAX(from_ns, horizons->tier_ns[tier]), tiers[tier].width_ns);
	whole.to_ns = align_down(to_ns, tiers[tier].width_ns);
	if (whole.from_ns >= whole.to_ns) {
		add_ranges(ranges, horizons, tier - 1, from_ns, to_ns);
		return;
	}
	add_ranges(ranges, horizons, tier - 1, from_ns, whole.from_ns);
	g_array_append_val(ranges, whole);
	add_ranges(ranges, horizons, tier - 1, whole.to_ns, to_ns);
}

static bool has_event(const Manifest *manifest, const char *event)
{
	for (size_t i = 0; i < manifest->groups->len; i++)
		if (g_str_equal(((struct manifest_group *)manifest->groups->pdata[i])->event,
				event))
			return true;
	return false;
}

static int compare_manifests(const void *left, const void *right)
{
	const Manifest *a = *(Manifest *const *)left, *b = *(Manifest *const *)right;

	return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* The parts of [from, to) that none of the manifests covers. */
static GArray *gaps_between(const GPtrArray *manifests, int64_t from_ns, int64_t to_ns)
{
	GArray *gaps = g_array_new(false, false, sizeof(struct tally_range));

	for (size_t i = 0; i < manifests->len; i++) {
		const Manifest *manifest = manifests->pdata[i];

		if (manifest->start_ns < from_ns || manifest->start_ns >= to_ns)
			continue;
		if (from_ns < manifest->start_ns)
			g_array_append_vals(
				gaps, (&(struct tally_range){ from_ns, manifest->start_ns }), 1);
		from_ns = manifest_end_ns(manifest);
	}
	if (from_ns < to_ns)
		g_array_append_vals(gaps, (&(struct tally_range){ from_ns, to_ns }), 1);
	return gaps;
}

/* What to ask for next: the tier below, wherever `asked` gave nothing. */
static GArray *finer_ranges(const GArray *asked, const GPtrArray *manifests,
			    const struct horizons *horizons)
{
	GArray *ranges = g_array_new(false, false, sizeof(struct store_rollup_range));

	for (size_t i = 0; i < asked->len; i++) {
		const struct store_rollup_range *range =
			&g_array_index(asked, struct store_rollup_range, i);
		g_autoptr(GArray) gaps = gaps_between(manifests, range->from_ns, range->to_ns);

		for (size_t gap = 0; gap < gaps->len; gap++)
			add_ranges(ranges, horizons, range->tier - 1,
				   g_array_index(gaps, struct tally_range, gap).from_ns,
				   g_array_index(gaps, struct tally_range, gap).to_ns);
	}
	return ranges;
}

bool find_manifests(Found *found, Store *store, const struct store_query *query, unsigned top_tier,
		    GError **error)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct store_rollup_range));
	struct horizons horizons;

	found->manifests = g_ptr_array_new_with_free_func((GDestroyNotify)manifest_free);
	if (!store_horizons(store, &horizons, error))
		return false;
	add_ranges(ranges, &horizons, top_tier, query->from_ns, query->to_ns);
	while (ranges->len) {
		g_autoptr(GArray) asked = g_steal_pointer(&ranges);

		if (!manifest_read(store, query, asked, found->manifests, error))
			return false;
		for (size_t i = found->manifests->len; i-- > 0;)
			if (!has_event(found->manifests->pdata[i], query->event))
				g_ptr_array_remove_index_fast(found->manifests, i);
		g_ptr_array_sort(found->manifests, compare_manifests);
		ranges = finer_ranges(asked, found->manifests, &horizons);
	}
	found->gaps = gaps_between(found->manifests, query->from_ns, query->to_ns);
	return true;
}
