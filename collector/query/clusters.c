#include "collector/query/clusters.h"

#include "collector/query/buckets.h"
#include "collector/query/exposure.h"
#include "collector/query/function_costs.h"
#include "collector/query/levels.h"

/* Long buckets keep neighbours nearly independent. Both sides' fit in TALLY_MAX_CLUSTERS. */
#define TIME_CLUSTERS 20

/* One side's pass over the store. */
struct pass {
	const struct cluster_query *query;
	enum tally_side side;
	TallyClusters *clusters;
	GHashTable *sampled; /* the sources that have samples, which the pass by host finds */
	GHashTable *ranks;   /* of machines or runs, when splitting by those */
	const struct buckets *buckets;
	size_t first_cluster;

	GHashTable *seen; /* the clusters that have samples, before any share one */
	struct tally_cost *costs[TALLY_MAX_CLUSTERS]; /* for each function; or NULL */
	size_t costs_bytes;
	FunctionCosts *functions;
	u128 totals[TALLY_MAX_CLUSTERS];
};

static const char *rank_key(const struct cluster_query *query, const struct source_info *source)
{
	return query->by_runs ? source->identity.run : source->machine;
}

static size_t cluster_of(const struct pass *pass, const struct source_info *source,
			 int64_t bucket_ns)
{
	if (pass->ranks)
		return GPOINTER_TO_SIZE(
			g_hash_table_lookup(pass->ranks, rank_key(pass->query, source)));
	return pass->first_cluster + buckets_index(pass->buckets, bucket_ns);
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct pass *pass = context;
	const Answer *answer = &pass->query->answers[pass->side];
	const TallyDiff *diff = pass->query->diff;
	const struct source_info *source = NULL;
	const char *process = NULL;
	struct tally_cost **costs;
	size_t cluster;

	if (pass->ranks) {
		source = source_list_find(answer->sources,
					  g_ascii_strtoull(group->values[0], NULL, 16));
		/* It may have arrived after the list was read. */
		if (!source || !g_hash_table_contains(pass->ranks, rank_key(pass->query, source)))
			return true;
		if (group->n_rows)
			g_hash_table_add(pass->sampled, (void *)source);
	}
	cluster = cluster_of(pass, source, group->bucket_ns);
	if (group->n_rows)
		g_hash_table_add(pass->seen, GSIZE_TO_POINTER(cluster));
	cluster %= TALLY_MAX_CLUSTERS;
	costs = &pass->costs[cluster];
	if (!*costs) {
		*costs = g_new0(struct tally_cost, diff->n_slots + 1);
		/* The other side's are as many, in half the room. */
		pass->costs_bytes += diff->n_slots * sizeof(**costs) * 3 / 2;
	}
	if (function_costs_need_process(pass->functions))
		process = group->values[pass->ranks ? 1 : 0];
	return function_costs_add(pass->functions, answer->selection, group, process, diff->value,
				  (struct cost_sums){ &pass->totals[cluster], *costs }, error) &&
	       selection_check(answer->selection,
			       2 * tally_tree_bytes(pass->functions->tree) + pass->costs_bytes,
			       error);
}

/* Moves the pass's exact sums into its clusters. */
static void finish_pass(struct pass *pass)
{
	pass->clusters->counts[pass->side] = g_hash_table_size(pass->seen);
	for (size_t cluster = 0; cluster < TALLY_MAX_CLUSTERS; cluster++) {
		g_autofree struct tally_cost *exact = pass->costs[cluster];

		if (exact)
			tally_clusters_add(pass->clusters, pass->side, cluster, exact,
					   pass->query->diff->n_slots);
		pass->clusters->totals[pass->side][cluster] = pass->totals[cluster];
	}
}

static bool run_pass(struct pass *pass, GError **error)
{
	const Answer *answer = &pass->query->answers[pass->side];
	const TallyDiff *diff = pass->query->diff;
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_auto(FunctionCosts) functions =
		function_costs_new(pass->query->symbolizer, diff->slot_of_name, diff->n_names,
				   diff->n_slots, pass->query->frames);
	struct store_query query = pass->buckets ? pass->buckets->query : answer->selection->query;
	const char *by[] = { SOURCE_ID_LABEL,
			     function_costs_need_process(&functions) ? TALLY_PROCESS_LABEL : NULL,
			     NULL };
	bool done;

	pass->seen = seen;
	pass->functions = &functions;
	done = levels_read_stacks(answer->selection->context->store, &query, answer->measure,
				  pass->ranks ? by : by + 1, functions.tree, add_group, pass,
				  error);
	finish_pass(pass);
	return done;
}

/*
 * Numbers the machines or runs of both sides in order, so that each is in the same cluster on both.
 */
static GHashTable *rank_sources(const struct cluster_query *query)
{
	GHashTable *ranks = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) keys = NULL;
	size_t rank = 0;

	for (int side = 0; side < TALLY_SIDES; side++) {
		const GPtrArray *sources = query->answers[side].sources->items;

		for (size_t i = 0; i < sources->len; i++) {
			const struct source_info *source = sources->pdata[i];

			if (source->readings)
				g_hash_table_add(ranks, (char *)rank_key(query, source));
		}
	}
	keys = g_list_sort(g_hash_table_get_keys(ranks), (GCompareFunc)strcmp);
	for (const GList *key = keys; key; key = key->next)
		g_hash_table_insert(ranks, key->data, GSIZE_TO_POINTER(rank++));
	return ranks;
}

/* Cuts the time that has data, which may be a small part of the range. */
static bool plan_buckets(struct buckets *buckets, const SourceList *sources, GError **error)
{
	const struct store_query *query = &sources->selection->query;
	struct tally_facts facts = source_list_total(sources, query->event);
	int64_t from_ns = MAX((int64_t)facts.low[LOW_START_NS], query->from_ns);
	int64_t to_ns = CLAMP((int64_t)facts.high[HIGH_END_NS], from_ns, query->to_ns);

	return buckets_plan_part(buckets, sources->selection, from_ns, to_ns,
				 buckets_round_step(to_ns - from_ns, TIME_CLUSTERS), error);
}

/* A bucket that both sides have is one cluster. */
static void align_buckets(const struct buckets buckets[TALLY_SIDES],
			  size_t first_clusters[TALLY_SIDES])
{
	int late = buckets[SIDE_BASE].first_ns > buckets[SIDE_MAIN].first_ns, early = !late;

	first_clusters[early] = 0;
	first_clusters[late] = buckets[early].n;
	if (buckets[early].query.step_ns == buckets[late].query.step_ns)
		first_clusters[late] =
			MIN(buckets[early].n,
			    (size_t)((buckets[late].first_ns - buckets[early].first_ns) /
				     buckets[early].query.step_ns));
}

/*
 * The context is a side's passes, by host and by time. The second has no buckets if there is none.
 */
static void add_exposure(void *context, const struct source_info *source, int64_t bucket_ns,
			 double amount)
{
	const struct pass *passes = context;

	for (int i = 0; i < (passes[1].buckets ? 2 : 1); i++)
		passes[i].clusters->exposures[passes[i].side]
					     [cluster_of(&passes[i], source, bucket_ns) %
					      TALLY_MAX_CLUSTERS] += amount;
}

static bool read_side(struct pass passes[2], GError **error)
{
	const struct cluster_query *query = passes->query;
	const Answer *answer = &query->answers[passes->side];
	const char *other_match = query->answers[!passes->side].selection->match_text;
	struct exposure_query exposure = {
		answer,		 query->per,
		passes->sampled, g_strcmp0(answer->selection->match_text, other_match) != 0,
		add_exposure,	 passes
	};

	if (!run_pass(&passes[0], error) || (passes[1].buckets && !run_pass(&passes[1], error)))
		return false;
	return !query->per || exposure_read(&exposure,
					    passes[1].buckets ? &passes[1].buckets->query
							      : &answer->selection->query,
					    error);
}

static size_t count_machines(GHashTable *sources)
{
	g_autoptr(GHashTable) machines = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) list = g_hash_table_get_keys(sources);

	for (const GList *source = list; source; source = source->next)
		g_hash_table_add(machines,
				 (char *)((const struct source_info *)source->data)->machine);
	return g_hash_table_size(machines);
}

bool clusters_read(TallyClusters *hosts, TallyClusters *times, struct cluster_query *query,
		   GError **error)
{
	g_autoptr(GHashTable) ranks = rank_sources(query);
	struct buckets buckets[TALLY_SIDES];
	size_t first_clusters[TALLY_SIDES];

	for (int side = 0; side < TALLY_SIDES; side++)
		if (!plan_buckets(&buckets[side], query->answers[side].sources, error))
			return false;
	align_buckets(buckets, first_clusters);
	for (int side = 0; side < TALLY_SIDES; side++) {
		g_autoptr(GHashTable) sampled = g_hash_table_new(NULL, NULL);
		struct pass passes[] = {
			{ query, side, hosts, sampled, ranks },
			{ query, side, times, sampled, NULL, query->by_runs ? NULL : &buckets[side],
			  first_clusters[side] },
		};

		if (!read_side(passes, error))
			return false;
		query->n_hosts[side] = count_machines(sampled);
	}
	return true;
}
