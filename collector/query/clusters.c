#include "collector/query/clusters.h"

#include "collector/query/buckets.h"
#include "collector/query/function_costs.h"
#include "collector/query/levels.h"

/* Long buckets keep neighbours nearly independent. Both sides' fit in TALLY_MAX_CLUSTERS. */
#define TIME_CLUSTERS 20

/* One side's pass over the store. */
struct pass {
	const struct cluster_query *query;
	enum tally_side side;
	GHashTable *ranks; /* of machines, when splitting by host */
	GHashTable *seen;  /* those that have samples */
	const struct buckets *buckets;
	size_t first_cluster;

	struct tally_cost *costs[TALLY_MAX_CLUSTERS]; /* for each function; or NULL */
	size_t costs_bytes;
	u128 totals[TALLY_MAX_CLUSTERS];
	FunctionCosts *functions;
};

/* False for a source that arrived after the list was read. */
static bool find_rank(const struct pass *pass, const char *source_id, void **rank)
{
	const struct source_info *source = source_list_find(
		pass->query->answers[pass->side].sources, g_ascii_strtoull(source_id, NULL, 16));

	return source && g_hash_table_lookup_extended(pass->ranks, source->machine, NULL, rank);
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct pass *pass = context;
	const Selection *selection = pass->query->answers[pass->side].selection;
	void *rank = NULL;
	struct tally_cost **costs;
	size_t cluster;

	if (pass->ranks && !find_rank(pass, group->values[0], &rank))
		return true;
	cluster = pass->ranks
			  ? GPOINTER_TO_SIZE(rank)
			  : pass->first_cluster + buckets_index(pass->buckets, group->bucket_ns);
	if (group->n_rows)
		g_hash_table_add(pass->seen, GSIZE_TO_POINTER(cluster));
	cluster %= TALLY_MAX_CLUSTERS;
	costs = &pass->costs[cluster];
	if (!*costs) {
		*costs = g_new0(struct tally_cost, pass->query->n_functions + 1);
		/* The other side's are as many, in half the room. */
		pass->costs_bytes += pass->query->n_functions * sizeof(**costs) * 3 / 2;
	}
	pass->totals[cluster] += group_total(group, pass->query->value);
	return function_costs_add(pass->functions, selection, group, pass->query->value, *costs,
				  error) &&
	       selection_check(selection,
			       2 * tally_tree_bytes(pass->functions->tree) + pass->costs_bytes,
			       error);
}

/* Moves the pass's exact sums into `clusters`. */
static void finish_pass(struct pass *pass, TallyClusters *clusters)
{
	size_t n_functions = pass->query->n_functions;

	clusters->counts[pass->side] = g_hash_table_size(pass->seen);
	for (size_t cluster = 0; cluster < TALLY_MAX_CLUSTERS; cluster++) {
		g_autofree struct tally_cost *exact = pass->costs[cluster];
		double *costs = exact ? g_new(double, n_functions *TALLY_MEASURES) : NULL;

		for (size_t i = 0; costs && i < n_functions; i++) {
			costs[i * TALLY_MEASURES + MEASURE_SELF] = exact[i].self;
			costs[i * TALLY_MEASURES + MEASURE_TOTAL] = exact[i].total;
		}
		clusters->costs[pass->side][cluster] = costs;
		clusters->totals[pass->side][cluster] = pass->totals[cluster];
	}
}

static bool run_pass(struct pass *pass, TallyClusters *clusters, GError **error)
{
	static const char *const by_source[] = { SOURCE_ID_LABEL, NULL };
	const Selection *selection = pass->query->answers[pass->side].selection;
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_auto(FunctionCosts) functions = function_costs_new(
		pass->query->symbolizer, pass->query->index_of_name, pass->query->n_names,
		pass->query->n_functions, pass->query->frames);
	struct store_query query = pass->buckets ? pass->buckets->query : selection->query;
	bool done;

	pass->seen = seen;
	pass->functions = &functions;
	done = levels_read_stacks(
		selection->context->store, &query, pass->query->answers[pass->side].measure,
		pass->ranks ? by_source : NULL, functions.tree, add_group, pass, error);
	finish_pass(pass, clusters);
	return done;
}

/* Numbers the machines of both sides in order, so that each is in the same cluster on both. */
static GHashTable *rank_machines(const Answer *answers)
{
	GHashTable *ranks = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) machines = NULL;
	size_t rank = 0;

	for (int side = 0; side < TALLY_SIDES; side++) {
		for (size_t i = 0; i < answers[side].sources->items->len; i++) {
			const struct source_info *source = answers[side].sources->items->pdata[i];

			if (source->readings)
				g_hash_table_add(ranks, (char *)source->machine);
		}
	}
	machines = g_list_sort(g_hash_table_get_keys(ranks), (GCompareFunc)strcmp);
	for (const GList *machine = machines; machine; machine = machine->next)
		g_hash_table_insert(ranks, machine->data, GSIZE_TO_POINTER(rank++));
	return ranks;
}

bool clusters_by_host(TallyClusters *clusters, const struct cluster_query *query, GError **error)
{
	g_autoptr(GHashTable) ranks = rank_machines(query->answers);

	for (int side = 0; side < TALLY_SIDES; side++)
		if (!run_pass(&(struct pass){ query, side, ranks }, clusters, error))
			return false;
	return true;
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

bool clusters_by_time(TallyClusters *clusters, const struct cluster_query *query, GError **error)
{
	struct buckets buckets[TALLY_SIDES];
	size_t first_clusters[TALLY_SIDES] = { 0 };
	int early, late;

	for (int side = 0; side < TALLY_SIDES; side++)
		if (!plan_buckets(&buckets[side], query->answers[side].sources, error))
			return false;
	/* A bucket that both sides have is one cluster. */
	late = buckets[SIDE_BASE].first_ns > buckets[SIDE_MAIN].first_ns;
	early = !late;
	first_clusters[late] = buckets[early].n;
	if (buckets[early].query.step_ns == buckets[late].query.step_ns)
		first_clusters[late] =
			MIN(buckets[early].n,
			    (size_t)((buckets[late].first_ns - buckets[early].first_ns) /
				     buckets[early].query.step_ns));
	for (int side = 0; side < TALLY_SIDES; side++)
		if (!run_pass(&(struct pass){ query, side, .buckets = &buckets[side],
					      .first_cluster = first_clusters[side] },
			      clusters, error))
			return false;
	return true;
}
