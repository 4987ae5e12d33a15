#include "tally/profile/costs.h"

#include "proto/profile/model.h"
#include "proto/profile/shares.h"

/*
 * Gives the nodes their places in depth-first order, where a branch is a run of places. A name
 * recurs if it is met again before the branch of its outermost frame has ended.
 */
bool *profile_outermost_nodes(const TallyProfile *profile)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *ends = profile_node_sizes(profile);
	g_autofree uint32_t *order = g_new(uint32_t, n_nodes);
	g_autofree uint32_t *open_until = g_new0(uint32_t, profile->names->len);
	bool *outermost = g_new0(bool, n_nodes);

	/*
	 * A node's size is replaced by its next free place, which in the end is its branch's end.
	 */
	ends[0] = 1;
	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t place = ends[nodes[node].parent];

		order[place] = node;
		ends[nodes[node].parent] += ends[node];
		ends[node] = place + 1;
	}
	for (size_t place = 1; place < n_nodes; place++) {
		uint32_t node = order[place], *until = &open_until[nodes[node].function];

		outermost[node] = place >= *until;
		*until = MAX(*until, ends[node]);
	}
	return outermost;
}

struct tally_cost *profile_costs_from(const TallyProfile *profile, enum tally_side side,
				      enum tally_value value, const u128 *totals,
				      const bool *outermost)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	const GArray *leaves = profile->sides[side].leaves;
	struct tally_cost *costs = g_new0(struct tally_cost, profile->names->len);

	for (size_t name = 0; name < profile->names->len; name++)
		costs[name] = profile_correction(profile, side, value, name);
	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

		costs[nodes[leaf->node].function].self += leaf->value[value];
	}
	for (size_t node = 1; node < profile->trie.n_nodes; node++)
		if (outermost[node])
			costs[nodes[node].function].total += totals[node];
	return costs;
}

struct tally_cost *tally_profile_costs(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value)
{
	g_autofree bool *outermost = profile_outermost_nodes(profile);
	g_autofree u128 *totals = profile_node_totals(profile, side, value);

	return profile_costs_from(profile, side, value, totals, outermost);
}

struct ranking {
	const TallyProfile *profile;
	const struct tally_cost *costs;
	enum tally_sort sort;
};

static int compare_costs(const void *left, const void *right, void *context)
{
	const struct ranking *ranking = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct tally_cost *costs = ranking->costs;

	if (costs[a].self != costs[b].self &&
	    (ranking->sort == SORT_SELF || costs[a].total == costs[b].total))
		return costs[a].self > costs[b].self ? -1 : 1;
	if (costs[a].total != costs[b].total)
		return costs[a].total > costs[b].total ? -1 : 1;
	return tally_name_compare(profile_name_at(ranking->profile, a),
				  profile_name_at(ranking->profile, b));
}

GArray *tally_costs_rank(const TallyProfile *profile, const struct tally_cost *costs,
			 enum tally_sort sort)
{
	GArray *ranked = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t name = 0; name < profile->names->len; name++)
		if (costs[name].self ||
		    (costs[name].total && profile_name_at(profile, name)->kind != KIND_PROCESS))
			g_array_append_val(ranked, name);
	g_array_sort_with_data(ranked, compare_costs, &(struct ranking){ profile, costs, sort });
	return ranked;
}

static size_t max_rows_of(const struct tally_render *render)
{
	return render->max_rows ?: TALLY_DEFAULT_ROWS;
}

/* `samples` is the same cost in samples. */
static struct tally_function_row row_of(const struct tally_name *name, struct tally_cost cost,
					struct tally_cost samples, const struct scale *scale)
{
	if (name && tally_name_is_loss(name))
		return (struct tally_function_row){ name, share_of_loss(cost.self, scale),
						    share_of_loss(cost.total, scale), true };
	return (struct tally_function_row){ name, share_of(cost.self, samples.self, scale),
					    share_of(cost.total, samples.total, scale), true };
}

static const struct tally_name other = { TALLY_OTHER, KIND_MARKER };

static u128 self_past(const GArray *ranked, const struct tally_cost *costs, size_t shown)
{
	u128 hidden = 0;

	for (size_t i = shown; i < ranked->len; i++)
		hidden += costs[g_array_index(ranked, uint32_t, i)].self;
	return hidden;
}

GArray *tally_costs_top(const TallyProfile *profile, const struct tally_render *render)
{
	g_autofree struct tally_cost *costs =
		tally_profile_costs(profile, SIDE_MAIN, render->value);
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs, render->sort);
	struct scale scale = scale_of(profile, render);
	g_autofree struct tally_cost *samples =
		scale.uneven ? tally_profile_costs(profile, SIDE_MAIN, VALUE_SAMPLES)
			     : g_new0(struct tally_cost, profile->names->len);
	u128 hidden = self_past(ranked, costs, max_rows_of(render));
	u128 hidden_samples = self_past(ranked, samples, max_rows_of(render));
	GArray *rows = g_array_new(false, false, sizeof(struct tally_function_row));

	for (size_t i = 0; i < MIN(ranked->len, max_rows_of(render)); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);
		struct tally_function_row row =
			row_of(profile_name_at(profile, name), costs[name], samples[name], &scale);

		g_array_append_val(rows, row);
	}
	if (hidden)
		g_array_append_vals(rows,
				    (&(struct tally_function_row){
					    &other, share_of(hidden, hidden_samples, &scale) }),
				    1);
	return rows;
}

static GArray *rank_neighbours(const TallyProfile *profile, const struct tally_cost *costs,
			       size_t max_rows)
{
	g_autoptr(GArray) ranked = tally_costs_rank(profile, costs, SORT_SELF);
	struct tally_neighbour hidden = { &other, self_past(ranked, costs, max_rows) };
	GArray *rows = g_array_new(false, false, sizeof(struct tally_neighbour));

	for (size_t i = 0; i < MIN(ranked->len, max_rows); i++) {
		uint32_t name = g_array_index(ranked, uint32_t, i);
		struct tally_neighbour row = { profile_name_at(profile, name), costs[name].self };

		g_array_append_val(rows, row);
	}
	if (hidden.total)
		g_array_append_val(rows, hidden);
	return rows;
}

/* The names on either side of a function in one stack. */
struct neighbours {
	uint32_t caller; /* of its outermost frame; TALLY_NO_NAME if it is absent */
	uint32_t callee; /* of its innermost frame; TALLY_NO_NAME if that was sampled */
};

static struct neighbours find_neighbours(const TallyProfile *profile, uint32_t node,
					 uint32_t wanted)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	struct neighbours found = { TALLY_NO_NAME, TALLY_NO_NAME };

	for (; node; node = nodes[node].parent) {
		if (nodes[node].function == wanted)
			found.caller = nodes[nodes[node].parent].function;
		else if (found.caller == TALLY_NO_NAME)
			found.callee = nodes[node].function;
	}
	return found;
}

TallyNeighbours tally_costs_neighbours(const TallyProfile *profile, const char *function,
				       const struct tally_render *render)
{
	g_autofree struct tally_cost *callers = g_new0(struct tally_cost, profile->names->len);
	g_autofree struct tally_cost *callees = g_new0(struct tally_cost, profile->names->len);
	const GArray *leaves = profile->sides[SIDE_MAIN].leaves;
	struct scale scale = scale_of(profile, render);
	uint32_t wanted = tally_profile_find(profile, function);
	struct tally_cost own = { 0 }, samples = { 0 };

	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);
		struct neighbours found = find_neighbours(profile, leaf->node, wanted);
		u128 value = leaf->value[render->value];

		if (found.caller == TALLY_NO_NAME)
			continue;
		own.total += value;
		samples.total += leaf->value[VALUE_SAMPLES];
		samples.self += found.callee == TALLY_NO_NAME ? leaf->value[VALUE_SAMPLES] : 0;
		callers[found.caller].self += value;
		if (found.callee == TALLY_NO_NAME)
			own.self += value;
		else
			callees[found.callee].self += value;
	}
	return (TallyNeighbours){
		.function = row_of(own.total ? profile_name_at(profile, wanted) : NULL, own,
				   samples, &scale),
		.callers = rank_neighbours(profile, callers, max_rows_of(render)),
		.callees = rank_neighbours(profile, callees, max_rows_of(render)),
	};
}

void tally_neighbours_clear(TallyNeighbours *neighbours)
{
	g_clear_pointer(&neighbours->callers, g_array_unref);
	g_clear_pointer(&neighbours->callees, g_array_unref);
}
