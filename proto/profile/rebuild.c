/* Replaces a profile's tree with one that lacks some of its frames, or some of its stacks. */
#include "proto/profile/model.h"

/* The nodes of the old tree, and those that stand for them in the profile's new one. */
struct rebuild {
	TallyProfile *profile;
	struct trie old;
	const struct tally_shown_node *shown;
	const bool *dropped;
	uint32_t *copies;  /* 0 for not yet copied */
	uint32_t *pending; /* room for the deepest path */
};

static uint32_t copy_stack(const struct rebuild *rebuild, uint32_t leaf)
{
	uint32_t from = rebuild->shown[leaf].node, node;
	size_t n_pending = 0;

	for (; from && !rebuild->copies[from]; from = rebuild->shown[from].parent)
		rebuild->pending[n_pending++] = from;
	for (node = rebuild->copies[from]; n_pending; rebuild->copies[from] = node) {
		from = rebuild->pending[--n_pending];
		node = tally_profile_child(rebuild->profile, node,
					   rebuild->old.nodes[from].function);
	}
	return node;
}

static void rebuild_side(const struct rebuild *rebuild, enum tally_side side)
{
	g_autoptr(GArray) leaves = profile_take_leaves(rebuild->profile, side);

	for (size_t i = 0; i < leaves->len; i++) {
		const struct leaf *leaf = &g_array_index(leaves, struct leaf, i);

		if (rebuild->dropped && rebuild->dropped[leaf->node])
			continue;
		tally_profile_add_labelled(rebuild->profile, side, copy_stack(rebuild, leaf->node),
					   leaf->labels, leaf->value[VALUE_SAMPLES],
					   leaf->value[VALUE_WEIGHT]);
	}
}

void profile_rebuild(TallyProfile *profile, const struct tally_shown_node *shown,
		     const bool *dropped)
{
	g_autofree uint32_t *copies = g_new0(uint32_t, profile->trie.n_nodes);
	g_autofree uint32_t *pending = g_new(uint32_t, profile->trie.n_nodes);
	struct rebuild rebuild = { profile, profile->trie, shown, dropped, copies, pending };

	trie_init(&profile->trie);
	for (int side = 0; side < TALLY_SIDES; side++)
		rebuild_side(&rebuild, side);
	trie_clear(&rebuild.old);
}
