#include "proto/profile/layout.h"

#include <stdlib.h>

static int compare_names(const void *left, const void *right, void *profile)
{
	const struct tally_name *a = profile_name_at(profile, *(const uint32_t *)left),
				*b = profile_name_at(profile, *(const uint32_t *)right);

	return tally_name_compare(a, b)
		       ?: site_compare(profile_site(profile, a), profile_site(profile, b));
}

/* Chains the nodes by name, and deals the chains out from the last name to the first. */
static void link_children(const TallyProfile *profile, uint32_t *first_child,
			  uint32_t *next_sibling)
{
	const struct tally_tree_node *nodes = profile->trie.nodes;
	size_t n_names = profile->names->len;
	g_autofree uint32_t *sorted = g_new(uint32_t, n_names);
	g_autofree uint32_t *first_named = g_new0(uint32_t, n_names);

	for (size_t name = 0; name < n_names; name++)
		sorted[name] = name;
	qsort_r(sorted, n_names, sizeof(*sorted), compare_names, (void *)profile);
	for (size_t node = 1; node < profile->trie.n_nodes; node++) {
		next_sibling[node] = first_named[nodes[node].function];
		first_named[nodes[node].function] = node;
	}
	for (size_t i = n_names; i-- > 0;) {
		for (uint32_t node = first_named[sorted[i]], next; node; node = next) {
			next = next_sibling[node];
			next_sibling[node] = first_child[nodes[node].parent];
			first_child[nodes[node].parent] = node;
		}
	}
}

Layout layout_of(const TallyProfile *profile)
{
	size_t n_nodes = profile->trie.n_nodes;
	g_autofree uint32_t *first_child = g_new0(uint32_t, n_nodes);
	g_autofree uint32_t *next_sibling = g_new0(uint32_t, n_nodes);
	g_autofree uint32_t *renamed = g_new0(uint32_t, profile->names->len);
	Layout layout = { profile, g_new0(struct place, n_nodes), n_nodes,
			  g_array_new(false, false, sizeof(struct tally_name)) };

	link_children(profile, first_child, next_sibling);
	g_array_append_vals(layout.names, profile_name_at(profile, 0), 1);
	for (size_t i = 1; i < n_nodes; i++) {
		uint32_t parent = i - 1, node = first_child[layout.places[parent].node], name;

		for (; !node; parent = layout.places[parent].parent)
			node = next_sibling[layout.places[parent].node];
		name = profile->trie.nodes[node].function;
		if (!renamed[name]) {
			renamed[name] = layout.names->len;
			g_array_append_vals(layout.names, profile_name_at(profile, name), 1);
		}
		layout.places[i] = (struct place){ node, parent, layout.places[parent].depth + 1,
						   renamed[name] };
	}
	return layout;
}

void layout_clear(Layout *layout)
{
	g_free(layout->places);
	g_array_unref(layout->names);
}
