#include "collector/symbols/missing.h"

struct cost {
	const char *build_id, *file;
	u128 self;	  /* of samples whose innermost frame is a nameless one of this file */
	u128 total;	  /* of those that have such a frame anywhere */
	size_t last_node; /* counted in `total` */
};

static bool add_weights(void *context, const struct store_group *group, GError **error)
{
	GArray *weights = context;

	for (size_t i = 0; i < group->n_rows; i++) {
		uint32_t node = group->rows[i].node;

		if (node >= weights->len)
			g_array_set_size(weights, node + 1);
		g_array_index(weights, u128, node) += group->rows[i].weight;
	}
	return true;
}

static bool is_named(Catalog *catalog, const SymbolIndex *index, uint64_t start, bool *named,
		     GError **error)
{
	struct tally_source_frame frames[SYMBOL_MAX_INLINE_DEPTH];
	const GArray *starts = index->starts[SYMBOL_FUNCTIONS];
	size_t rank = page_rank((uint64_t *)starts->data, starts->len, start);

	if (!rank)
		return true;

	g_autoptr(Page) page = catalog_page(catalog, index, SYMBOL_FUNCTIONS, rank - 1, error);
	*named = page && page_find(page, start, frames);
	return page != NULL;
}

/* Gives each nameless function of `tree` the cost of its file, which it adds to `costs`. */
static bool find_nameless(Catalog *catalog, GHashTable *indexes, const TallyTree *tree,
			  GHashTable *costs, GPtrArray *cost_of_function, GError **error)
{
	size_t n_functions;
	const struct tally_function *functions = tally_tree_functions(tree, &n_functions);

	g_ptr_array_set_size(cost_of_function, (int)n_functions);
	for (size_t i = 0; i < n_functions; i++) {
		const struct tally_function *function = &functions[i];
		const SymbolIndex *index = g_hash_table_lookup(indexes, function->build_id);
		bool named = false;

		if (function->kind != TALLY_FILE(USER) || function->name[0] ||
		    !function->build_id[0])
			continue;
		if (index && !is_named(catalog, index, function->start, &named, error))
			return false;
		if (named)
			continue;

		struct cost *cost = g_hash_table_lookup(costs, function->build_id);
		if (!cost) {
			cost = g_new(struct cost, 1);
			*cost = (struct cost){ function->build_id, function->file };
			g_hash_table_insert(costs, (char *)function->build_id, cost);
		}
		/* One file may go by several names: the choice must not depend on their order. */
		if (strcmp(function->file, cost->file) < 0)
			cost->file = function->file;
		cost_of_function->pdata[i] = cost;
	}
	return true;
}

/* Returns the weight of all samples. */
static u128 charge(const TallyTree *tree, const GArray *weights, const GPtrArray *cost_of_function)
{
	size_t n_nodes;
	const struct tally_tree_node *nodes = tally_tree_nodes(tree, &n_nodes);
	u128 total = 0;

	for (size_t leaf = 0; leaf < weights->len; leaf++) {
		u128 weight = g_array_index(weights, u128, leaf);

		total += weight;
		for (size_t node = leaf; weight && node; node = nodes[node].parent) {
			struct cost *cost = cost_of_function->pdata[nodes[node].function];

			if (!cost || cost->last_node == leaf)
				continue;
			cost->last_node = leaf;
			cost->total += weight;
			cost->self += node == leaf ? weight : 0;
		}
	}
	return total;
}

static int compare_costs(gconstpointer left, gconstpointer right)
{
	const struct cost *a = left, *b = right;

	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return strcmp(a->build_id, b->build_id);
}

static json_t *list_costs(GHashTable *costs, GHashTable *indexes, size_t limit)
{
	g_autoptr(GList) ranked = g_list_sort(g_hash_table_get_values(costs), compare_costs);
	json_t *files = json_array();

	for (GList *item = ranked; item && json_array_size(files) < limit; item = item->next) {
		const struct cost *cost = item->data;

		if (!cost->total)
			break;
		json_array_append_new(files,
				      json_pack("{s:o,s:o,s:o,s:o,s:b}", "build_id",
						tally_json_text(cost->build_id), "file",
						tally_json_text(cost->file), "self",
						tally_json_sum(cost->self), "total",
						tally_json_sum(cost->total), "uploaded",
						g_hash_table_contains(indexes, cost->build_id)));
	}
	return files;
}

json_t *missing_symbols(Store *store, Catalog *catalog, const struct store_query *query,
			size_t limit, GError **error)
{
	g_autoptr(TallyTree) tree = tally_tree_new();
	g_autoptr(GArray) weights = g_array_new(false, true, sizeof(u128));
	g_autoptr(GHashTable) costs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GPtrArray) cost_of_function = g_ptr_array_new();
	g_autoptr(GHashTable) indexes = catalog_indexes(catalog, error);
	const char *const by_nothing[] = { NULL };

	if (!indexes ||
	    !store_stacks(store, query, by_nothing, tree, add_weights, weights, error) ||
	    !find_nameless(catalog, indexes, tree, costs, cost_of_function, error))
		return NULL;

	u128 total = charge(tree, weights, cost_of_function);
	return json_pack("{s:o,s:o,s:o,s:o,s:o}", "event", tally_json_text(query->event), "from",
			 tally_json_time(query->from_ns), "to", tally_json_time(query->to_ns),
			 "total", tally_json_sum(total), "files",
			 list_costs(costs, indexes, limit));
}
