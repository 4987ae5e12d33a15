#include "collector/store/source_limit.h"

#include <inttypes.h>

#include "collector/store/admission.h"
#include "collector/store/eraser.h"
#include "collector/store/tombstones.h"
#include "tally/base/log.h"

#define EVICTED_SHARE 10 /* of a host's sources at a time, so that the search is rarely needed */
#define CRASH_LOOP_SOURCES 1000		 /* a host with fewer never gives way to --max-sources */
#define SHORTEST_LIFE_NS (60 * NS_PER_S) /* shorter ones count as equal */
#define WAIT_NS (15 * NS_PER_S)
/* A search reads every source, so in a large store each is followed by a rest. */
#define QUICK_SEARCH_NS NS_PER_S
#define REST_FACTOR 4

struct candidate {
	uint64_t id, agent, host, capture; /* all but the id by tombstone_hash() */
	int64_t first_start_ns, last_end_ns;
	bool pushed;
};

struct census {
	struct candidate newcomer;
	GArray *candidates;  /* every source but imported files, which are never erased unasked */
	GHashTable *by_host; /* how many of those each has */
	uint64_t in_all, of_agent, of_host;
	uint64_t largest_host;
	char largest_name[TALLY_MAX_LABEL_BYTES + 1];
	size_t of_largest_host;
};

/* One search at a time, since the room that it makes may do for those that wait. */
static GMutex searching;
static int64_t rest_until_ns;

static struct candidate candidate_of(const Source *source)
{
	return (struct candidate){ source->id, tombstone_hash(source->agent),
				   tombstone_hash(source->host), tombstone_hash(source->capture) };
}

static size_t count_one_more(GHashTable *counts, uint64_t key)
{
	size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, GSIZE_TO_POINTER(key))) + 1;

	g_hash_table_insert(counts, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(count));
	return count;
}

static bool count_source(void *context, const struct store_span *span, GError **error)
{
	struct census *census = context;
	const struct candidate *newcomer = &census->newcomer;
	struct candidate source = candidate_of(span->source);
	size_t count;

	census->in_all++;
	census->of_agent += source.agent == newcomer->agent;
	census->of_host += source.host == newcomer->host;
	if (span->source->imported && !span->source->pushed)
		return true;
	source.pushed = span->source->pushed;
	source.first_start_ns = span->first_start_ns;
	source.last_end_ns = span->last_end_ns;
	g_array_append_val(census->candidates, source);
	count = count_one_more(census->by_host, source.host);
	if (count > census->of_largest_host) {
		census->largest_host = source.host;
		g_strlcpy(census->largest_name, span->source->host, sizeof(census->largest_name));
		census->of_largest_host = count;
	}
	return true;
}

static int compare_ends(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->last_end_ns > b->last_end_ns) - (a->last_end_ns < b->last_end_ns);
}

/* Lives within a factor of two count as equal, and then the oldest comes first. */
static int compare_lives(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (int)g_bit_storage((a->last_end_ns - a->first_start_ns) / SHORTEST_LIFE_NS) -
			       (int)g_bit_storage((b->last_end_ns - b->first_start_ns) /
						  SHORTEST_LIFE_NS)
		       ?: compare_ends(left, right);
}

/* Keeps those whose field at `offset` has this value. */
static void keep_only(GArray *candidates, size_t offset, uint64_t value)
{
	struct candidate *all = (struct candidate *)candidates->data;
	unsigned n = 0;

	for (unsigned i = 0; i < candidates->len; i++)
		if (G_STRUCT_MEMBER(uint64_t, &all[i], offset) == value)
			all[n++] = all[i];
	g_array_set_size(candidates, n);
}

/* If one capture has a good share of the sources, captures on demand are spared. */
static void keep_commonest_capture(GArray *candidates)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
	uint64_t commonest = 0;
	size_t most = 0;

	for (unsigned i = 0; i < candidates->len; i++) {
		uint64_t capture = g_array_index(candidates, struct candidate, i).capture;
		size_t count = count_one_more(counts, capture);

		if (count > most) {
			commonest = capture;
			most = count;
		}
	}
	if (most >= CRASH_LOOP_SOURCES)
		keep_only(candidates, offsetof(struct candidate, capture), commonest);
}

/*
 * Keeps those to be erased. They are the shortest of the older half, so that whatever still runs,
 * and the long run before a crash loop, outlast it.
 */
static void choose(GArray *candidates)
{
	unsigned n;

	keep_commonest_capture(candidates);
	n = candidates->len;
	g_array_sort(candidates, compare_ends);
	g_array_set_size(candidates, n / 2);
	g_array_sort(candidates, compare_lives);
	g_array_set_size(candidates, n / EVICTED_SHARE);
}

/* Widens the host's one record of evictions, from which answers learn of them. */
static bool record_gap(Store *store, struct erased_source gap, GError **error)
{
	g_autoptr(Tombstone) record = tombstone_new(TOMBSTONE_EVICTED, TOMBSTONE_DONE);
	g_autoptr(GPtrArray) all = tombstones_get(store_tombstones(store), error);
	const Tombstone *before;

	if (!all)
		return false;
	g_snprintf(record->key, sizeof(record->key), "host-%016" PRIx64, gap.host);
	before = tombstones_find(all, record->key);
	if (before) {
		gap.gap_from_ns = MIN(gap.gap_from_ns, before->gap_from_ns);
		gap.gap_to_ns = MAX(gap.gap_to_ns, before->gap_to_ns);
		if (tombstone_find(before, 0)->capture != gap.capture)
			gap.capture = 0;
	}
	gap.from_ns = gap.to_ns = gap.gap_to_ns;
	tombstone_add(record, &gap);
	return eraser_submit(store, record, error);
}

static bool evict(Store *store, const GArray *victims, GError **error)
{
	g_autoptr(Tombstone) tombstone = tombstone_new(TOMBSTONE_EVICTION, TOMBSTONE_ERASING);
	const struct candidate *all = (const struct candidate *)victims->data;
	struct erased_source gap = { .host = all[0].host,
				     .capture = all[0].capture,
				     .imported = all[0].pushed };
	enum step_result result;

	for (unsigned i = 0; i < victims->len; i++) {
		/* A process with the same labels may push again, and then has the same source. */
		int64_t to_ns = all[i].pushed
					? align_up(all[i].last_end_ns + 1, tiers[TOP_TIER].width_ns)
					: FOR_EVER_NS;

		tombstone_add(tombstone,
			      &(struct erased_source){ all[i].id, 0, to_ns, all[i].first_start_ns,
						       all[i].last_end_ns + 1 });
		gap.host = all[i].host == gap.host ? gap.host : 0;
		gap.capture = all[i].capture == gap.capture ? gap.capture : 0;
	}
	gap.gap_from_ns = tombstone->gap_from_ns;
	gap.gap_to_ns = tombstone->gap_to_ns;
	if (!record_gap(store, gap, error) || !eraser_submit(store, tombstone, error))
		return false;
	result = eraser_finish(store, tombstone, TOMBSTONE_PURGING, tally_monotonic_ns() + WAIT_NS,
			       error);
	return result == STEP_DONE ||
	       (result != STEP_FAILED && tally_fail(error, TALLY_ERROR_OVERLOADED,
						    "old sources are being erased to make room"));
}

static bool is_evicting(Store *store)
{
	g_autoptr(GPtrArray) all = tombstones_held(store_tombstones(store));

	for (unsigned i = 0; i < all->len; i++) {
		const Tombstone *tombstone = all->pdata[i];

		if (tombstone->cause == TOMBSTONE_EVICTION && tombstone->state == TOMBSTONE_ERASING)
			return true;
	}
	return false;
}

static bool take_census(Store *store, struct census *census, GError **error)
{
	int64_t began_ns = tally_monotonic_ns(), took_ns;

	if (began_ns < rest_until_ns || is_evicting(store))
		return tally_fail(error, TALLY_ERROR_OVERLOADED,
				  "the store is at its limit of sources, and is busy making room");
	if (!store_spans(store, &(struct store_query){ 0 }, count_source, census, error))
		return false;
	took_ns = tally_monotonic_ns() - began_ns;
	if (took_ns > QUICK_SEARCH_NS)
		rest_until_ns = tally_monotonic_ns() + REST_FACTOR * took_ns;
	return true;
}

bool source_limit_make_room(Store *store, const Source *source, bool limit_host, GError **error)
{
	static struct tally_log_limit log_limit;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&searching);
	g_autoptr(GArray) victims = g_array_new(false, false, sizeof(struct candidate));
	g_autoptr(GHashTable) by_host = g_hash_table_new(NULL, NULL);
	struct census census = { candidate_of(source), victims, by_host };
	uint64_t max_in_all = store_options(store)->max_sources, host = census.newcomer.host;

	if (!take_census(store, &census, error))
		return false;
	if (census.of_agent >= admission_max_sources(source->pushed))
		keep_only(victims, offsetof(struct candidate, agent), census.newcomer.agent);
	else if (limit_host && census.of_host >= ADMISSION_MAX_AGENT_SOURCES)
		keep_only(victims, offsetof(struct candidate, host), host);
	else if (!max_in_all || census.in_all < max_in_all)
		return true;
	else if (census.of_largest_host >= CRASH_LOOP_SOURCES)
		keep_only(victims, offsetof(struct candidate, host), census.largest_host);
	else
		return tally_fail(error, TALLY_ERROR_DENIED, ADMISSION_STORE_IS_FULL,
				  tally_digits(max_in_all).text);
	choose(victims);
	if (!victims->len)
		return tally_fail(error, TALLY_ERROR_DENIED, ADMISSION_TOO_MANY_IMPORTS,
				  ADMISSION_MAX_AGENT_SOURCES);
	tally_warn_limited(
		&log_limit,
		"a new source of the host %s is past a limit, so %u short, old runs of %s "
		"are erased\n  look for an agent that keeps restarting, or raise --max-sources",
		source->host, victims->len,
		g_array_index(victims, struct candidate, 0).host == census.largest_host
			? census.largest_name
			: "that host");
	return evict(store, victims, error);
}
