#include "proto/profile/trie.h"

#define INITIAL_SIZE 256

void trie_init(struct trie *trie)
{
	*trie = (struct trie){ .slots = g_new0(uint32_t, INITIAL_SIZE), .n_slots = INITIAL_SIZE };
	trie_append(trie, 0, 0);
}

void trie_clear(struct trie *trie)
{
	g_free(trie->nodes);
	g_free(trie->first_child);
	g_free(trie->slots);
}

uint32_t trie_append(struct trie *trie, uint32_t parent, uint32_t key)
{
	if (trie->n_nodes == trie->capacity) {
		trie->capacity = MAX(INITIAL_SIZE, 2 * trie->capacity);
		trie->nodes = g_renew(struct tally_tree_node, trie->nodes, trie->capacity);
		trie->first_child = g_renew(uint32_t, trie->first_child, trie->capacity);
	}
	trie->nodes[trie->n_nodes] = (struct tally_tree_node){ parent, key };
	trie->first_child[trie->n_nodes] = 0;
	return trie->n_nodes++;
}

static uint32_t *find_slot(const struct trie *trie, uint32_t parent, uint32_t key)
{
	uint64_t hash = ((uint64_t)parent << 32 | key) * UINT64_C(0x9e3779b97f4a7c15);

	for (size_t at = hash >> (64 - __builtin_ctzl(trie->n_slots));; at++) {
		uint32_t *slot = &trie->slots[at & (trie->n_slots - 1)];
		const struct tally_tree_node *node = &trie->nodes[*slot];

		if (!*slot || (node->parent == parent && node->function == key))
			return slot;
	}
}

static void grow_slots(struct trie *trie)
{
	g_autofree uint32_t *old = trie->slots;
	size_t n_old = trie->n_slots;

	trie->n_slots *= 4;
	trie->slots = g_new0(uint32_t, trie->n_slots);
	for (size_t i = 0; i < n_old; i++) {
		const struct tally_tree_node *node = &trie->nodes[old[i]];

		if (old[i])
			*find_slot(trie, node->parent, node->function) = old[i];
	}
}

uint32_t trie_intern(struct trie *trie, uint32_t parent, uint32_t key)
{
	uint32_t child = trie->first_child[parent], *slot;

	if (!child) {
		child = trie_append(trie, parent, key);
		trie->first_child[parent] = child;
		return child;
	}
	if (trie->nodes[child].function == key)
		return child;
	if (2 * trie->n_hashed >= trie->n_slots)
		grow_slots(trie);
	slot = find_slot(trie, parent, key);
	if (!*slot) {
		*slot = trie_append(trie, parent, key);
		trie->n_hashed++;
	}
	return *slot;
}

size_t trie_bytes(const struct trie *trie)
{
	return trie->n_nodes * (sizeof(*trie->nodes) + sizeof(*trie->first_child)) +
	       trie->n_slots * sizeof(*trie->slots);
}
