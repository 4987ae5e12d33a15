/*
 * A prefix tree of 32-bit keys, with dense node numbers and node 0 as its root.
 *
 * Most stacks end in a chain that no other stack shares. So a node's first child is kept beside it
 * and only later children are hashed, which spares most nodes a cache miss.
 */
#pragma once

#include "tally/profile/tree.h"

struct trie {
	struct tally_tree_node *nodes;
	uint32_t *first_child; /* 0 for none */
	size_t n_nodes, capacity;
	uint32_t *slots; /* open addressing; 0 is empty */
	size_t n_hashed, n_slots;
};

void trie_init(struct trie *trie);
void trie_clear(struct trie *trie);
uint32_t trie_intern(struct trie *trie, uint32_t parent, uint32_t key);
/* trie_intern() will not find this node. */
uint32_t trie_append(struct trie *trie, uint32_t parent, uint32_t key);
size_t trie_bytes(const struct trie *trie);
