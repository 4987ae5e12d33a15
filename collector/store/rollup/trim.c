#include "collector/store/rollup/trim.h"

#include "collector/store/rollup/find.h"

#define MAX_END_NS (600 * NS_PER_S) /* more than this is no mere end */

static bool count_samples(void *samples, const struct store_facts *row, GError **error)
{
	if (row->primary)
		*(u128 *)samples += row->facts.sum[SUM_KEPT];
	return true;
}

static bool is_slow(const RollupCache *cache, struct store_query query, struct tally_range end,
		    bool *slow, GError **error)
{
	u128 samples = 0;

	query.from_ns = end.from_ns;
	query.to_ns = end.to_ns;
	if (end.from_ns < end.to_ns && end.to_ns - end.from_ns <= MAX_END_NS &&
	    !store_facts(cache->store, &query, count_samples, &samples, error))
		return false;
	*slow = samples > cache->limits.quick_samples;
	return true;
}

bool rollup_trim(const RollupCache *cache, struct store_query *query, GError **error)
{
	g_auto(Found) found = { 0 };
	bool slow_start, slow_end;

	if (!find_manifests(&found, cache->store, query, TOP_TIER, error))
		return false;
	if (!found.manifests->len)
		return true;

	const Manifest *first = found.manifests->pdata[0],
		       *last = found.manifests->pdata[found.manifests->len - 1];
	struct tally_range start = { query->from_ns, first->start_ns },
			   end = { manifest_end_ns(last), query->to_ns };

	if (!is_slow(cache, *query, start, &slow_start, error) ||
	    !is_slow(cache, *query, end, &slow_end, error))
		return false;
	query->from_ns = slow_start ? start.to_ns : start.from_ns;
	query->to_ns = slow_end ? end.from_ns : end.to_ns;
	return true;
}
