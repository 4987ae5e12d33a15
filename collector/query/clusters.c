#include "collector/query/clusters.h"

#include "collector/query/buckets.h"
#include "tally/profile/costs.h"

/* Long buckets keep neighbours nearly independent. Both sides' fit in TALLY_MAX_CLUSTERS. */
#define TIME_CLUSTERS 20

/* One side's pass over the store. */
struct pass {
	const struct cluster_query *query;
	enum tally_side side;
	GHashTable *ranks; /* of agents, when splitting by host */
	GHashTable *seen;  /* those that have samples */
	const struct buckets *buckets;
	size_t first_cluster;

	struct tally_cost *costs[TALLY_MAX_CLUSTERS]; /* for each function; or NULL */
	u128 totals[TALLY_MAX_CLUSTERS];

	TallyTree *tree;
	GArray *names;
	GArray *links;
	uint64_t *last_row; /* for each chosen function, the last that counted toward it */
	uint64_t n_rows;
};

/* A node of the tree, with all that a walk to the root needs in one place. */
struct link {
	uint32_t parent;
	uint32_t chosen; /* plus one */
};

static void extend_links(struct pass *pass)
{
	const struct cluster_query *chosen = pass->query;
	size_t n_nodes, known = pass->links->len;
	const struct tally_tree_node *nodes = tally_tree_nodes(pass->tree, &n_nodes);
	struct link *links = (struct link *)g_array_set_size(pass->links, n_nodes)->data;

	symbolizer_name_functions(chosen->symbolizer, pass->tree, pass->names);
	for (size_t node = MAX(known, 1); node < n_nodes; node++) {
		uint32_t name = g_array_index(pass->names, uint32_t, nodes[node].function);
		uint32_t parent = nodes[node].parent;

		links[node].parent = links[parent].chosen ? parent : links[parent].parent;
		links[node].chosen = name < chosen->n_names ? chosen->index_of_name[name] : 0;
	}
}

static void add_row(struct pass *pass, struct tally_cost *costs, uint32_t node, u128 value)
{
	const struct link *links = (const struct link *)pass->links->data;

	pass->n_rows++;
	if (links[node].chosen)
		costs[links[node].chosen - 1].self += value;
	for (; node; node = links[node].parent) {
		uint32_t chosen = links[node].chosen;

		if (!chosen || pass->last_row[chosen - 1] == pass->n_rows)
			continue;
		pass->last_row[chosen - 1] = pass->n_rows;
		costs[chosen - 1].total += value;
	}
}

static bool add_group(void *context, const struct store_group *group, GError **error)
{
	struct pass *pass = context;
	void *agent = NULL, *rank = NULL;
	struct tally_cost **costs;
	size_t cluster;

	if (pass->ranks &&
	    !g_hash_table_lookup_extended(pass->ranks, group->values[0], &agent, &rank))
		return true;
	cluster = pass->ranks
			  ? GPOINTER_TO_SIZE(rank)
			  : pass->first_cluster + buckets_index(pass->buckets, group->bucket_ns);
	if (group->n_rows)
		g_hash_table_add(pass->seen, GSIZE_TO_POINTER(cluster));
	cluster %= TALLY_MAX_CLUSTERS;
	costs = &pass->costs[cluster];
	if (!*costs)
		*costs = g_new0(struct tally_cost, pass->query->n_functions + 1);
	extend_links(pass);
	for (const struct store_weight *row = group->rows; row < group->rows + group->n_rows;
	     row++) {
		u128 value = pass->query->value == VALUE_SAMPLES ? row->samples : row->weight;

		pass->totals[cluster] += value;
		add_row(pass, *costs, row->node, value);
	}
	return selection_check(pass->query->sources[pass->side]->selection,
			       2 * tally_tree_bytes(pass->tree), error);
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
	static const char *const by_agent[] = { "agent", NULL };
	const Selection *selection = pass->query->sources[pass->side]->selection;
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) links = g_array_new(false, true, sizeof(struct link));
	g_autofree uint64_t *last_row = g_new0(uint64_t, pass->query->n_functions + 1);
	struct store_query query = pass->ranks ? selection->query : pass->buckets->query;
	bool done;

	/* The store does not say which cluster a cut branch came from. */
	query.max_nodes = 0;
	pass->seen = seen;
	pass->tree = tree;
	pass->names = names;
	pass->links = links;
	pass->last_row = last_row;
	done = store_stacks(selection->context->store, &query, pass->ranks ? by_agent : NULL, tree,
			    add_group, pass, error);
	finish_pass(pass, clusters);
	return done;
}

/* Numbers the agents of both sides in order, so that each is in the same cluster on both. */
static GHashTable *rank_agents(const SourceList *const *sources)
{
	GHashTable *ranks = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GList) agents = NULL;
	size_t rank = 0;

	for (int side = 0; side < TALLY_SIDES; side++) {
		for (size_t i = 0; i < sources[side]->items->len; i++) {
			const struct source_info *source = sources[side]->items->pdata[i];

			if (source->readings)
				g_hash_table_add(ranks, (char *)source->identity.agent);
		}
	}
	agents = g_list_sort(g_hash_table_get_keys(ranks), (GCompareFunc)strcmp);
	for (const GList *agent = agents; agent; agent = agent->next)
		g_hash_table_insert(ranks, agent->data, GSIZE_TO_POINTER(rank++));
	return ranks;
}

bool clusters_by_host(TallyClusters *clusters, const struct cluster_query *query, GError **error)
{
	g_autoptr(GHashTable) ranks = rank_agents(query->sources);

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
		if (!plan_buckets(&buckets[side], query->sources[side], error))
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
