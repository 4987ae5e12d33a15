/*
 * The coarsest rollups of the range come first. The sources of a stale one are looked for in the
 * tier below, and all that is left in the end is read from the stacks.
 */
#include "collector/store/rollup/read.h"

#include "collector/store/labels.h"
#include "collector/store/rollup/choice.h"
#include "collector/store/rollup/stacks.h"

#define BLOBS_AT_ONCE 128
#define SLICE_NS (10 * NS_PER_S)
#define SLICES_AT_ONCE 4 /* a part is not cut into slices of which more would fit in one piece */

static enum rollup_selects what_selects(const struct store_query *query,
					const struct store_source *source)
{
	enum rollup_selects selects = SELECTS_ALL;

	if (!query->match)
		return selects;
	if (labels_need_cpu(query, (const char *[]){ NULL }))
		return SELECTS_OTHERWISE;
	for (const char *const *name = tally_selector_labels(query->match); *name; name++) {
		if (!g_strv_contains(source->sample_labels, *name))
			continue;
		if (!g_str_equal(*name, SERVICE_LABEL) || *source_label(source, SERVICE_LABEL))
			return SELECTS_OTHERWISE;
		selects = SELECTS_SERVICES;
	}
	return selects;
}

struct rollup_source rollup_source_of(const struct store_query *query,
				      const struct store_source *source)
{
	return (struct rollup_source){ source->id, .selects = what_selects(query, source) };
}

void rollup_source_add(struct rollup_source *source, const struct tally_facts *facts)
{
	source->stamp += manifest_stamp(facts);
	source->samples += facts->sum[SUM_KEPT];
	source->weight += facts->sum[SUM_KEPT_WEIGHT];
}

static GPtrArray *new_parts(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
}

struct reader {
	SummarySet *into;
	GPtrArray *left;       /* the parts that no rollup serves */
	Schedule *suggestions; /* NULL to make none */
	bool served;
};

static void suggest(const struct reader *reader, const Part *part)
{
	if (reader->suggestions)
		schedule_suggest(reader->suggestions, part->from_ns, part->to_ns);
}

static void leave_gap(struct reader *reader, const Part *gap)
{
	if (part_samples(gap) >= gap->selected->cache->limits.least_samples)
		suggest(reader, gap);
	g_ptr_array_add(reader->left, part_copy(gap));
}

static bool add_rollups(struct reader *reader, const Part *part, GError **error);

static bool add_bucket(struct reader *reader, Choice *choice, const Part *bucket,
		       const Blobs *blobs, GError **error)
{
	g_autoptr(Part) finer =
		part_new(bucket->selected, bucket->from_ns, bucket->to_ns, bucket->top_tier - 1);

	if (!choice_add(choice, blobs, finer, &reader->served, error))
		return false;
	if (choice_suspects_stale(choice))
		suggest(reader, bucket);
	if (part_samples(bucket))
		g_ptr_array_add(reader->left, part_copy(bucket));
	return !part_samples(finer) || add_rollups(reader, finer, error);
}

/* Fetches the summaries of many buckets at a time. */
static bool add_buckets(struct reader *reader, const GPtrArray *manifests, const GPtrArray *buckets,
			GError **error)
{
	for (size_t first = 0; first < buckets->len;) {
		g_autoptr(GPtrArray) choices =
			g_ptr_array_new_with_free_func((GDestroyNotify)choice_free);
		const Selected *selected = ((Part *)buckets->pdata[first])->selected;
		g_autoptr(Blobs) blobs = blobs_new();

		for (size_t i = first; i < buckets->len && blobs_count(blobs) < BLOBS_AT_ONCE;
		     i++) {
			Choice *choice =
				choice_new(manifests->pdata[i], buckets->pdata[i], reader->into);

			g_ptr_array_add(choices, choice);
			choice_want_blobs(choice, blobs);
		}
		if (!blobs_fetch(blobs, selected->cache->store, selected->query, error))
			return false;
		for (size_t i = 0; i < choices->len; i++)
			if (!add_bucket(reader, choices->pdata[i], buckets->pdata[first++], blobs,
					error))
				return false;
	}
	return true;
}

static bool add_rollups(struct reader *reader, const Part *part, GError **error)
{
	const RollupCache *cache = part->selected->cache;
	struct store_query query = part_query(part);
	g_autoptr(GPtrArray) gaps = new_parts(), buckets = new_parts();
	g_auto(Found) found = { 0 };

	if (!find_manifests(&found, cache->store, &query, part->top_tier, error))
		return false;
	if (!found.manifests->len) {
		leave_gap(reader, part);
		return true;
	}
	if (!manifest_check_symbols(cache->symbols, found.manifests, query.deadline_ns, error) ||
	    !part_divide(part, &found, gaps, buckets, error))
		return false;
	for (size_t i = 0; i < gaps->len; i++)
		leave_gap(reader, gaps->pdata[i]);
	return add_buckets(reader, found.manifests, buckets, error);
}

/* Reads the sources a few at a time, which bounds the memory. */
static bool add_sources(const Part *part, SummarySet *into, GError **error)
{
	const RollupCache *cache = part->selected->cache;
	size_t n_sources = part->selected->n_sources;

	for (size_t next = 0; next < n_sources;) {
		g_autoptr(Part) some = part_new(part->selected, part->from_ns, part->to_ns, 0);
		struct store_query query = part_query(some);
		uint64_t samples = 0;

		if (cache->stopping)
			return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
					  "the collector is stopping");
		for (; next < n_sources && samples < cache->limits.samples_at_once; next++) {
			some->has[next] = part->facts[next].samples;
			samples += part->facts[next].samples;
		}
		if (samples && !stacks_summarize(cache->store, cache->symbols, &query, into, error))
			return false;
	}
	return true;
}

/*
 * A busy part is read a slice of time after another. Stacks that came together are stored together,
 * so each slice needs little of the store's dictionaries.
 */
static bool add_slices(const Part *part, SummarySet *into, GError **error)
{
	const RollupCache *cache = part->selected->cache;
	uint64_t samples = part_samples(part), at_once = cache->limits.samples_at_once;
	uint64_t n_slices = 1 + (part->to_ns - part->from_ns) / SLICE_NS;
	struct horizons horizons;

	if (samples <= at_once || samples / n_slices < at_once / SLICES_AT_ONCE)
		return add_sources(part, into, error);
	if (!store_horizons(cache->store, &horizons, error))
		return false;
	/* Only single windows can be told apart so finely, and the oldest are about to expire. */
	if (part->from_ns < horizons.tier_ns[0] + tiers[1].width_ns)
		return add_sources(part, into, error);
	for (int64_t at_ns = part->from_ns; at_ns < part->to_ns; at_ns += SLICE_NS) {
		g_autoptr(Part) slice =
			part_during(part, at_ns, MIN(at_ns + SLICE_NS, part->to_ns), 0);

		if (!part_read_facts(slice, error) || !add_sources(slice, into, error))
			return false;
	}
	return true;
}

/* Adds what no rollup has served, which is some of `all`. */
static bool add_stacks(const Part *all, GPtrArray *left, SummarySet *into, GError **error)
{
	bool is_large = part_samples(all) > all->selected->cache->limits.samples_at_once;

	parts_join(left);
	/* A manifest does not say how many samples a source has. */
	for (size_t i = 0; i < left->len; i++)
		if ((is_large && !part_read_facts(left->pdata[i], error)) ||
		    !add_slices(left->pdata[i], into, error))
			return false;
	return true;
}

/*
 * Whether it is too much to read at once, and has many sources to split it by. A selection that no
 * rollup can ever fit may be long, and in pieces it would load each dictionary over and over.
 */
static bool needs_pieces(const Part *all)
{
	const Selected *selected = all->selected;
	uint64_t samples = part_samples(all), at_once = selected->cache->limits.samples_at_once;

	for (size_t i = 0; i < selected->n_sources; i++)
		if (selected->sources[i].selects == SELECTS_OTHERWISE)
			return false;
	return samples > selected->cache->limits.quick_samples &&
	       samples < (u128)at_once * selected->n_sources;
}

bool rollup_read(RollupCache *cache, const struct store_query *query, const GArray *sources,
		 SummarySet **sum, GError **error)
{
	g_auto(Selected) selected = selected_new(cache, query, sources);
	g_autoptr(Part) all = part_of_everything(&selected, TOP_TIER);
	g_autoptr(SummarySet) into = summary_set_new(false, 2 * cache->limits.most_nodes);
	g_autoptr(GPtrArray) left = new_parts();
	struct reader reader = { into, left, cache->schedule };

	if (part_samples(all) < cache->limits.least_query_samples)
		return true;
	if (!add_rollups(&reader, all, error))
		return false;
	if (!reader.served && !needs_pieces(all))
		return true;
	if (!add_stacks(all, left, into, error))
		return false;
	cache->n_queries += reader.served;
	*sum = g_steal_pointer(&into);
	return true;
}

bool rollup_read_group(const RollupCache *cache, const struct store_query *query, unsigned top_tier,
		       const GArray *sources, SummarySet *into, GError **error)
{
	g_auto(Selected) selected = selected_new(cache, query, sources);
	g_autoptr(Part) all = part_of_everything(&selected, top_tier);
	g_autoptr(GPtrArray) left = new_parts();

	return add_rollups(&(struct reader){ into, left }, all, error) &&
	       add_stacks(all, left, into, error);
}
