/* Pruning, both to draw a profile and to store a summary of it. */
#include "tally/profile/prune.h"

#include "proto/profile/copy.h"
#include "tally/profile/costs.h"

/*
 * Raises each node's importance to its share of the root's total, as the bits of a float. Those
 * sort as integers do, and a child's never exceeds its parent's.
 */
static void raise_importance(uint32_t *importance, const u128 *totals, size_t n_nodes)
{
	double scale = totals[0] ? 1 / (double)totals[0] : 0;

	for (size_t node = 0; node < n_nodes; node++) {
		u128 total = totals[node];
		float share = (total >> 63 ? (double)total : (double)(int64_t)total) * scale;
		uint32_t bits;

		memcpy(&bits, &share, sizeof(bits));
		importance[node] = MAX(importance[node], bits);
	}
}

/* Whether the node is a childless "[other]", which an earlier pruning left in place of others. */
static bool is_placeholder(const TallyProfile *profile, uint32_t node, uint32_t other)
{
	return profile->trie.nodes[node].function == other && !profile->trie.first_child[node];
}

/* The least key that no more than `most` exceed, found 16 bits at a time. `most` is below `n`. */
static uint32_t find_threshold(const uint32_t *keys, size_t n, size_t most)
{
	uint32_t threshold = 0, known = 0;

	for (int shift = 16; shift >= 0; shift -= 16) {
		g_autofree uint32_t *counts = g_new0(uint32_t, UINT16_MAX + 1);
		uint32_t digit = UINT16_MAX;

		for (size_t i = 0; i < n; i++)
			counts[(uint16_t)(keys[i] >> shift)] += (keys[i] & known) == threshold;
		while (counts[digit] <= most)
			most -= counts[digit--];
		threshold |= digit << shift;
		known |= (uint32_t)UINT16_MAX << shift;
	}
	return threshold;
}

/*
 * Keeps the most important nodes, and leaves the importance of all others 0. Equal nodes stay or go
 * together, so the result does not depend on their order.
 */
static void keep_important(Copy *copy, uint32_t *importance, size_t max_nodes)
{
	const TallyProfile *profile = copy->from;
	const struct tally_tree_node *nodes = profile->trie.nodes;
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *copied = g_new0(uint32_t, n_nodes);
	uint32_t old_other = tally_profile_find(profile, TALLY_OTHER);
	uint32_t other = tally_profile_name(copy->to, TALLY_OTHER, KIND_MARKER), threshold;

	for (size_t node = 1; old_other != TALLY_NO_NAME && node < n_nodes; node++)
		if (is_placeholder(profile, node, old_other))
			importance[node] = 0;
	threshold = n_nodes > max_nodes ? find_threshold(importance, n_nodes, max_nodes) : 0;
	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t parent = nodes[node].parent;

		if (importance[node] <= threshold)
			importance[node] = 0;
		if (importance[node])
			copied[node] = copy_child(copy, copied[parent], nodes[node].function);
		else if (!parent || importance[parent])
			copied[node] = tally_profile_child(copy->to, copied[parent], other);
		else
			copied[node] = copied[parent];
	}
	for (int side = 0; side < TALLY_SIDES; side++) {
		const GArray *leaves = profile->sides[side].leaves;

		for (size_t i = 0; i < leaves->len; i++) {
			const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

			copy_leaf(copy, side, leaf, copied[leaf->node]);
		}
	}
}

/* However light they are, only the root comes before the frames of losses. */
static void favour_losses(const TallyProfile *profile, uint32_t *importance)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;

	for (size_t node = 1; node < profile->trie.n_nodes; node++)
		if (!nodes[node].parent && importance[node] &&
		    tally_name_is_loss(profile_name_at(profile, nodes[node].function)))
			importance[node] = MAX(importance[node], importance[0] - 1);
}

TallyProfile *profile_prune_to_draw(const TallyProfile *profile, enum tally_value value,
				    size_t max_nodes)
{
	g_autofree uint32_t *importance = g_new0(uint32_t, profile->trie.n_nodes);
	g_auto(Copy) copy = copy_begin(profile);

	for (int side = 0; side < TALLY_SIDES; side++) {
		g_autofree u128 *totals = NULL;

		if (!profile->sides[side].total[value])
			continue;
		totals = profile_node_totals(profile, side, value);
		raise_importance(importance, totals, profile->trie.n_nodes);
	}
	favour_losses(profile, importance);
	keep_important(&copy, importance, max_nodes);
	return g_steal_pointer(&copy.to);
}

static void correct(TallyProfile *profile, enum tally_side side, enum tally_value value,
		    uint32_t name, struct tally_cost correction)
{
	GArray *corrections = profile->sides[side].corrections[value];

	if (name >= corrections->len)
		g_array_set_size(corrections, profile->names->len);
	g_array_index(corrections, struct tally_cost, name).self += correction.self;
	g_array_index(corrections, struct tally_cost, name).total += correction.total;
}

/* Gives the copy's functions the `costs` that they had in the original. */
static void restore_costs(Copy *copy, enum tally_value value, const struct tally_cost *costs)
{
	size_t n_names = copy->to->names->len;
	g_autofree struct tally_cost *left = tally_profile_costs(copy->to, SIDE_MAIN, value);

	for (size_t name = 1; name < n_names; name++)
		correct(copy->to, SIDE_MAIN, value, name,
			(struct tally_cost){ -left[name].self, -left[name].total });
	for (size_t name = 1; name < copy->from->names->len; name++)
		if (costs[name].total)
			correct(copy->to, SIDE_MAIN, value, copy_name(copy, name), costs[name]);
}

static u128 heaviest_pruned(const TallyProfile *profile, const uint32_t *importance,
			    const u128 *totals)
{
	uint32_t other = tally_profile_find(profile, TALLY_OTHER);
	u128 heaviest = 0;

	for (size_t node = 1; node < profile->trie.n_nodes; node++)
		if (!importance[node] && totals[node] > heaviest &&
		    !is_placeholder(profile, node, other))
			heaviest = totals[node];
	return heaviest;
}

TallyProfile *tally_profile_prune(const TallyProfile *profile, size_t max_nodes)
{
	g_autofree bool *outermost = profile_outermost_nodes(profile);
	g_autofree uint32_t *importance = g_new0(uint32_t, profile->trie.n_nodes);
	g_auto(Copy) copy = copy_begin(profile);
	u128 *totals[TALLY_VALUES];

	for (int value = 0; value < TALLY_VALUES; value++) {
		totals[value] = profile_node_totals(profile, SIDE_MAIN, value);
		raise_importance(importance, totals[value], profile->trie.n_nodes);
	}
	keep_important(&copy, importance, max_nodes);
	for (int value = 0; value < TALLY_VALUES; value++) {
		g_autofree struct tally_cost *costs =
			profile_costs_from(profile, SIDE_MAIN, value, totals[value], outermost);

		restore_costs(&copy, value, costs);
		/* A path may have been short by the old error before it was pruned. */
		copy.to->sides[SIDE_MAIN].tree_error[value] =
			profile->sides[SIDE_MAIN].tree_error[value] +
			heaviest_pruned(profile, importance, totals[value]);
		g_free(totals[value]);
	}
	return g_steal_pointer(&copy.to);
}

void tally_profile_merge(TallyProfile *profile, enum tally_side side, const TallyProfile *from)
{
	const struct side *added = &from->sides[SIDE_MAIN];
	g_autofree uint32_t *names = g_new0(uint32_t, from->names->len);
	g_autofree uint32_t *copied = g_new0(uint32_t, from->trie.n_nodes);
	Copy copy = { from, profile, names };

	for (size_t node = 1; node < from->trie.n_nodes; node++)
		copied[node] = copy_child(&copy, copied[from->trie.nodes[node].parent],
					  from->trie.nodes[node].function);
	for (size_t i = 0; i < added->leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(added->leaves, struct leaf, i);

		copy_leaf(&copy, side, leaf, copied[leaf->node]);
	}
	for (int value = 0; value < TALLY_VALUES; value++) {
		for (size_t name = 1; name < added->corrections[value]->len; name++)
			correct(profile, side, value, copy_name(&copy, name),
				tally_profile_correction(from, value, name));
		profile->sides[side].tree_error[value] += added->tree_error[value];
	}
}

u128 tally_profile_tree_error(const TallyProfile *profile, enum tally_side side,
			      enum tally_value value)
{
	return profile->sides[side].tree_error[value];
}

const struct tally_tree_node *tally_profile_nodes(const TallyProfile *profile, size_t *n_nodes)
{
	*n_nodes = profile->trie.n_nodes;
	return profile->trie.nodes;
}

u128 tally_profile_self(const TallyProfile *profile, uint32_t node, enum tally_value value)
{
	return profile_self(profile, SIDE_MAIN, node, value);
}

struct tally_cost tally_profile_correction(const TallyProfile *profile, enum tally_value value,
					   uint32_t name)
{
	return profile_correction(profile, SIDE_MAIN, value, name);
}

void tally_profile_add_correction(TallyProfile *profile, enum tally_value value, uint32_t name,
				  struct tally_cost correction)
{
	correct(profile, SIDE_MAIN, value, name, correction);
}

void tally_profile_add_tree_error(TallyProfile *profile, enum tally_value value, u128 error)
{
	profile->sides[SIDE_MAIN].tree_error[value] += error;
}
