#include "tally/profile/call_site.h"

#include "proto/profile/copy.h"

#define ELSEWHERE UINT32_MAX

/* For each node, how many of the names its stack has passed, or ELSEWHERE. */
static uint32_t *match_nodes(const TallyProfile *profile, const char *const *names, size_t n_names)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	uint32_t *passed = g_new0(uint32_t, profile->trie.n_nodes);

	for (size_t node = 1; node < profile->trie.n_nodes; node++) {
		uint32_t name = profile_plain_name(profile, nodes[node].function);
		uint32_t n = passed[nodes[node].parent];

		if (name && n < n_names)
			n = g_str_equal(profile_name_at(profile, name)->text, names[n]) ? n + 1
											: ELSEWHERE;
		passed[node] = n;
	}
	return passed;
}

TallyProfile *tally_profile_at_call_site(const TallyProfile *profile, const char *const *names,
					 size_t n_names)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *passed = match_nodes(profile, names, n_names);
	g_autofree bool *needed = g_new0(bool, n_nodes);
	g_autofree uint32_t *copied = g_new0(uint32_t, n_nodes);
	g_auto(Copy) copy = copy_begin(profile);

	for (size_t node = n_nodes - 1; node > 0; node--) {
		needed[node] |= passed[node] == n_names;
		needed[nodes[node].parent] |= needed[node];
	}
	for (size_t node = 1; node < n_nodes; node++)
		if (needed[node])
			copied[node] =
				copy_child(&copy, copied[nodes[node].parent], nodes[node].function);
	for (int side = 0; side < TALLY_SIDES; side++) {
		const GArray *leaves = profile->sides[side].leaves;

		for (size_t i = 0; i < leaves->len; i++) {
			const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

			if (passed[leaf->node] == n_names)
				copy_leaf(&copy, side, leaf, copied[leaf->node]);
		}
	}
	return g_steal_pointer(&copy.to);
}
