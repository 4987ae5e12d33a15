/* Profiles made from another: turned round, narrowed to a function, or pruned. Totals carry over.
 */
#include "proto/profile/model.h"

struct copy {
	const TallyProfile *from;
	TallyProfile *to;
	uint32_t *names; /* 0 for not yet copied */
};

static struct copy copy_begin(const TallyProfile *from)
{
	struct copy copy = { from, tally_profile_new(), g_new0(uint32_t, from->names->len) };

	memcpy(copy.to->sampling, from->sampling, sizeof(from->sampling));
	copy.to->compared = from->compared;
	return copy;
}

static void copy_clear(struct copy *copy)
{
	g_clear_pointer(&copy->to, tally_profile_free);
	g_free(copy->names);
}

typedef struct copy Copy;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, copy_clear)

static uint32_t copy_child(struct copy *copy, uint32_t parent, uint32_t name)
{
	if (!copy->names[name]) {
		const struct tally_name *known = profile_name_at(copy->from, name);

		copy->names[name] = tally_profile_name(copy->to, known->text, known->kind);
	}
	return tally_profile_child(copy->to, parent, copy->names[name]);
}

static void copy_leaf(struct copy *copy, enum tally_side side, const struct leaf *leaf,
		      uint32_t node)
{
	tally_profile_add(copy->to, side, node, leaf->value[VALUE_SAMPLES],
			  leaf->value[VALUE_WEIGHT]);
}

/* A stack's names, innermost first, and where the wanted function is among them. */
struct path {
	GArray *names;
	ptrdiff_t innermost, outermost; /* -1 if it is absent */
};

static void trace_path(const TallyProfile *profile, uint32_t node, uint32_t wanted,
		       struct path *path)
{
	g_array_set_size(path->names, 0);
	path->innermost = path->outermost = -1;
	for (; node; node = profile->trie.nodes[node].parent) {
		uint32_t name = profile->trie.nodes[node].function;

		if (name == wanted) {
			path->outermost = path->names->len;
			if (path->innermost < 0)
				path->innermost = path->outermost;
		}
		g_array_append_val(path->names, name);
	}
}

static uint32_t copy_path(struct copy *copy, const struct path *path, enum tally_view view)
{
	const uint32_t *names = (const uint32_t *)path->names->data;
	ptrdiff_t depth = path->names->len;
	uint32_t node = 0;

	if (view == VIEW_CALLS || view == VIEW_CALLEES)
		for (ptrdiff_t i = view == VIEW_CALLS ? depth - 1 : path->innermost; i >= 0; i--)
			node = copy_child(copy, node, names[i]);
	else
		for (ptrdiff_t i = view == VIEW_INVERTED ? 0 : path->outermost; i < depth; i++)
			node = copy_child(copy, node, names[i]);
	return node;
}

TallyProfile *tally_profile_view(const TallyProfile *profile, enum tally_view view,
				 const char *function, size_t max_bytes)
{
	uint32_t wanted = function ? tally_profile_find(profile, function) : TALLY_NO_NAME;
	bool narrow = function || view == VIEW_CALLERS || view == VIEW_CALLEES;
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_auto(Copy) copy = copy_begin(profile);
	struct path path = { .names = names };

	for (int side = 0; side < TALLY_SIDES; side++) {
		const GArray *leaves = profile->sides[side].leaves;

		for (size_t i = 0; i < leaves->len; i++) {
			const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

			trace_path(profile, leaf->node, wanted, &path);
			if (narrow && path.innermost < 0)
				continue;
			copy_leaf(&copy, side, leaf, copy_path(&copy, &path, view));
			if (tally_profile_bytes(copy.to) > max_bytes)
				return NULL;
		}
	}
	return g_steal_pointer(&copy.to);
}

/*
 * Each node's greater share of its side, as the bits of a float. Those sort as integers do, and a
 * child's never exceeds its parent's.
 */
static uint32_t *node_importance(const TallyProfile *profile, enum tally_value value)
{
	uint32_t *importance = g_new0(uint32_t, profile->trie.n_nodes);

	for (int side = 0; side < TALLY_SIDES; side++) {
		g_autofree u128 *totals = NULL;
		double scale;

		if (!profile->sides[side].total[value])
			continue;
		totals = profile_node_totals(profile, side, value);
		scale = 1 / (double)totals[0];
		for (size_t node = 0; node < profile->trie.n_nodes; node++) {
			float share = (double)totals[node] * scale;
			uint32_t bits;

			memcpy(&bits, &share, sizeof(bits));
			importance[node] = MAX(importance[node], bits);
		}
	}
	return importance;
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

/* Equal nodes stay or go together, so the result does not depend on their order. */
TallyProfile *profile_prune(const TallyProfile *profile, enum tally_value value, size_t max_nodes)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *importance = node_importance(profile, value);
	g_autofree uint32_t *copied = g_new0(uint32_t, n_nodes);
	uint32_t threshold = find_threshold(importance, n_nodes, max_nodes);
	g_auto(Copy) copy = copy_begin(profile);
	uint32_t other = tally_profile_name(copy.to, TALLY_OTHER, KIND_MARKER);

	for (size_t node = 1; node < n_nodes; node++) {
		uint32_t parent = nodes[node].parent;

		if (importance[node] > threshold)
			copied[node] = copy_child(&copy, copied[parent], nodes[node].function);
		else if (!parent || importance[parent] > threshold)
			copied[node] = tally_profile_child(copy.to, copied[parent], other);
		else
			copied[node] = copied[parent];
	}
	for (int side = 0; side < TALLY_SIDES; side++) {
		const GArray *leaves = profile->sides[side].leaves;

		for (size_t i = 0; i < leaves->len; i++) {
			const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

			copy_leaf(&copy, side, leaf, copied[leaf->node]);
		}
	}
	return g_steal_pointer(&copy.to);
}
