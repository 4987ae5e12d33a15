#include "collector/store/rollup/cost_scan.h"

#include "collector/store/rollup/blobs.h"
#include "collector/store/rollup/parts.h"

#define BUCKETS_AT_ONCE 32

/*
 * The source that stands for the group, or NULL unless the bucket has all of it as it was rolled
 * up.
 */
static const struct rollup_source *judge_group(const struct cost_scan *scan, const Part *bucket,
					       const struct manifest_group *group, bool *stale)
{
	const struct manifest_member *members = (const void *)group->members->data;
	const struct rollup_source *first = NULL;

	if (!g_str_equal(group->event, bucket->selected->query->event) ||
	    group->costs.slot == MANIFEST_SLOT)
		return NULL;
	*stale |= group->renamed;
	for (size_t i = 0; i < group->members->len && !group->renamed; i++) {
		uint32_t index = part_find(bucket, members[i].source);

		if (index == TALLY_ABSENT)
			return NULL;

		const struct rollup_source *source = &bucket->selected->sources[index];
		bool changed = bucket->facts[index].stamp != members[i].stamp;

		first = first ?: source;
		*stale |= changed;
		if (changed || source->selects == SELECTS_OTHERWISE ||
		    source->selects != first->selects)
			return NULL;
	}
	return first && scan->suits(scan->context, group->members) ? first : NULL;
}

/* Takes the sources of each table that it reads out of the bucket. */
static bool take_tables(const struct cost_scan *scan, const Manifest *manifest, Part *bucket,
			const Blobs *blobs, GError **error)
{
	Schedule *schedule = bucket->selected->cache->schedule;
	bool stale = false;

	for (size_t i = 0; i < manifest->groups->len; i++) {
		const struct manifest_group *group = manifest->groups->pdata[i];
		const struct rollup_source *source = judge_group(scan, bucket, group, &stale);
		GBytes *table = source ? blobs_get(blobs, manifest, group->costs) : NULL;

		if (source && !table)
			schedule_rebuild(schedule, manifest->tier, manifest->start_ns);
		if (!table)
			continue;
		if (!scan->take_table(
			    scan->context, manifest->start_ns, source,
			    cursor_over(g_bytes_get_data(table, NULL), g_bytes_get_size(table)),
			    error))
			return false;
		for (size_t m = 0; m < group->members->len; m++)
			part_move_source(bucket,
					 part_find(bucket, g_array_index(group->members,
									 struct manifest_member, m)
								   .source),
					 NULL);
	}
	if (stale)
		schedule_suggest(schedule, bucket->from_ns, bucket->to_ns);
	return true;
}

static bool take_buckets(const struct cost_scan *scan, Manifest *const *manifests,
			 Part *const *buckets, size_t n_buckets, GError **error)
{
	const Selected *selected = buckets[0]->selected;
	g_autoptr(Blobs) blobs = blobs_new();
	bool stale = false;

	for (size_t b = 0; b < n_buckets; b++) {
		for (size_t i = 0; i < manifests[b]->groups->len; i++) {
			const struct manifest_group *group = manifests[b]->groups->pdata[i];

			if (judge_group(scan, buckets[b], group, &stale))
				blobs_want(blobs, manifests[b], group->costs);
		}
	}
	if (blobs_count(blobs) &&
	    !blobs_fetch(blobs, selected->cache->store, selected->query, error))
		return false;
	for (size_t b = 0; b < n_buckets; b++)
		if (!take_tables(scan, manifests[b], buckets[b], blobs, error))
			return false;
	return true;
}

static bool take_rest(const struct cost_scan *scan, const GPtrArray *parts, GError **error)
{
	for (size_t i = 0; i < parts->len; i++) {
		const Part *part = parts->pdata[i];
		struct store_query query = part_query(part);

		if (part->selected->cache->stopping)
			return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
					  "the collector is stopping");
		if (part_samples(part) &&
		    !scan->take_stacks(scan->context, &query, part_samples(part), error))
			return false;
	}
	return true;
}

static void add_gap(Found *found, int64_t from_ns, int64_t to_ns)
{
	if (from_ns < to_ns)
		g_array_append_vals(found->gaps, (&(struct tally_range){ from_ns, to_ns }), 1);
}

/*
 * Rollups are checked against the sources' facts. Reading only the ends of a wider sum is quicker.
 */
static bool divide(Part *all, Found *found, const struct tally_range *summed, GPtrArray *gaps,
		   GPtrArray *buckets, GError **error)
{
	size_t n_gaps = found->gaps->len;

	if (found->manifests->len && summed) {
		add_gap(found, summed->from_ns, all->from_ns);
		add_gap(found, all->to_ns, summed->to_ns);
	} else if (found->manifests->len && !part_read_facts(all, error)) {
		return false;
	}
	if (!part_divide(all, found, gaps, buckets, error))
		return false;
	g_ptr_array_set_size(gaps, (int)n_gaps);
	return true;
}

bool cost_scan_run(const struct cost_scan *scan, const RollupCache *cache,
		   const struct store_query *query, const GArray *sources,
		   const struct tally_range *summed, GError **error)
{
	g_autoptr(GPtrArray) gaps = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
	g_autoptr(GPtrArray) buckets = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
	g_auto(Selected) selected = selected_new(cache, query, sources);
	g_auto(Found) found = { 0 };
	unsigned top_tier = TOP_TIER;

	while (top_tier && query->step_ns % tiers[top_tier].width_ns)
		top_tier--;

	g_autoptr(Part) all = part_of_everything(&selected, top_tier);

	if (!find_manifests(&found, cache->store, query, top_tier, error) ||
	    !store_query_check(query,
			       found.manifests->len * sources->len * sizeof(struct part_facts),
			       error) ||
	    !manifest_check_symbols(cache->symbols, found.manifests, query->deadline_ns, error) ||
	    !divide(all, &found, summed, gaps, buckets, error))
		return false;
	for (size_t first = 0; first < buckets->len; first += BUCKETS_AT_ONCE)
		if (!take_buckets(scan, (Manifest **)found.manifests->pdata + first,
				  (Part **)buckets->pdata + first,
				  MIN(BUCKETS_AT_ONCE, buckets->len - first), error))
			return false;
	return take_rest(scan, buckets, error) && take_rest(scan, gaps, error);
}
