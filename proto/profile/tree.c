#include "tally/profile/tree.h"

#include <xxhash.h>

#include "proto/profile/trie.h"

struct TallyTree {
	struct trie trie;
	GArray *functions;
	GHashTable *index; /* a function's key to its index */
	GStringChunk *text;
	GString *key;
	size_t text_bytes;
};

/* A key is its own length, the kind, the starts, and the four strings with their terminators. */
struct key_head {
	uint32_t length, kind;
	uint64_t start, start_line;
};

static uint32_t key_length(const void *key)
{
	uint32_t length;

	memcpy(&length, key, sizeof(length));
	return length;
}

static guint key_hash(const void *key)
{
	return XXH3_64bits(key, key_length(key));
}

static gboolean key_equal(const void *a, const void *b)
{
	return key_length(a) == key_length(b) && memcmp(a, b, key_length(a)) == 0;
}

TallyTree *tally_tree_new(void)
{
	TallyTree *tree = g_new0(TallyTree, 1);

	trie_init(&tree->trie);
	tree->functions = g_array_new(false, false, sizeof(struct tally_function));
	tree->index = g_hash_table_new(key_hash, key_equal);
	tree->text = g_string_chunk_new(64 * KIB);
	tree->key = g_string_new(NULL);
	return tree;
}

void tally_tree_free(TallyTree *tree)
{
	trie_clear(&tree->trie);
	g_array_unref(tree->functions);
	g_hash_table_unref(tree->index);
	g_string_chunk_free(tree->text);
	g_string_free(tree->key, true);
	g_free(tree);
}

/* Returns where the text starts. */
static size_t append_text(GString *key, const char *text)
{
	size_t at = key->len;

	g_string_append(key, text ? text : "");
	g_string_append_c(key, '\0');
	return at;
}

uint32_t tally_tree_add_function(TallyTree *tree, const struct tally_function *function)
{
	GString *key = g_string_set_size(tree->key, sizeof(struct key_head));
	size_t build_id = append_text(key, function->build_id);
	size_t file = append_text(key, function->file);
	size_t name = append_text(key, function->name);
	size_t source_file = append_text(key, function->source_file);
	struct key_head head = { key->len, function->kind, function->start, function->start_line };
	struct tally_function copy = *function;
	char *kept;
	void *found;

	memcpy(key->str, &head, sizeof(head));
	if (g_hash_table_lookup_extended(tree->index, key->str, NULL, &found))
		return GPOINTER_TO_UINT(found);

	kept = g_string_chunk_insert_len(tree->text, key->str, key->len);
	tree->text_bytes += key->len;
	copy.build_id = kept + build_id;
	copy.file = kept + file;
	copy.name = kept + name;
	copy.source_file = kept + source_file;
	copy.mapping = (struct tally_mapping){ 0 };
	g_hash_table_insert(tree->index, kept, GUINT_TO_POINTER(tree->functions->len));
	g_array_append_val(tree->functions, copy);
	return tree->functions->len - 1;
}

uint32_t tally_tree_add_node(TallyTree *tree, uint32_t parent, uint32_t function)
{
	return trie_intern(&tree->trie, parent, function);
}

uint32_t tally_tree_append_node(TallyTree *tree, uint32_t parent, uint32_t function)
{
	return trie_append(&tree->trie, parent, function);
}

const struct tally_function *tally_tree_functions(const TallyTree *tree, size_t *n_functions)
{
	*n_functions = tree->functions->len;
	return (const struct tally_function *)tree->functions->data;
}

const struct tally_tree_node *tally_tree_nodes(const TallyTree *tree, size_t *n_nodes)
{
	*n_nodes = tree->trie.n_nodes;
	return tree->trie.nodes;
}

size_t tally_tree_bytes(const TallyTree *tree)
{
	return trie_bytes(&tree->trie) + tree->text_bytes +
	       tree->functions->len * 2 * sizeof(struct tally_function);
}
