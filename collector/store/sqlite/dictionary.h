/*
 * Dense numbers for functions, stacks and series, so that blocks hold small integers and a query
 * sums into an array. Entries are only ever appended, and never move: any thread may read those
 * within an extent that it has been given, while one thread at a time adds more.
 */
#pragma once

#include "collector/store/digest.h"
#include "collector/store/sqlite/cells.h"
#include "collector/store/sqlite/hash_index.h"
#include "tally/base/intern.h"
#include "tally/profile/tree.h"

struct extent {
	uint32_t functions, series, nodes;
};

/* Of a new dictionary, which has the empty stack. */
#define EXTENT_EMPTY ((struct extent){ .nodes = 1 })

typedef struct Dictionary {
	int64_t id, created_ns;
	struct tally_function *functions;
	struct series *series;
	struct tally_tree_node *nodes;

	/* For the thread that adds: */
	struct extent extent;
	GStringChunk *text;
	GHashTable *label_text; /* the names and values of labels, each of which is kept once */
	size_t text_bytes;
	struct tally_intern function_index, series_index; /* by hash */
	struct hash_index node_index;
} Dictionary;

Dictionary *dictionary_new(int64_t id, int64_t created_ns);
Dictionary *dictionary_ref(Dictionary *dictionary);
void dictionary_unref(Dictionary *dictionary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Dictionary, dictionary_unref)

/* Whether it can take the digest, however much of that is new. An empty one always can. */
bool dictionary_has_room(const Dictionary *dictionary, const Digest *digest);

/* A digest in the numbers of a dictionary. The caller provides the arrays. */
struct numbered {
	struct cell *cells; /* one for each row */
	uint64_t *series;   /* the number of each */
};

void dictionary_add(Dictionary *dictionary, const Digest *digest, const struct numbered *numbered);

/* Adding needs an index, which one that was unpacked lacks and one that is finished can spare. */
void dictionary_build_index(Dictionary *dictionary);
void dictionary_drop_index(Dictionary *dictionary);

/* A chunk: the entries from one extent to another. Chunks are unpacked in order. */
void dictionary_pack(const Dictionary *dictionary, struct extent from, struct extent to, int level,
		     GString *out);
/* Without `stacks`, takes the series alone. */
bool dictionary_unpack(Dictionary *dictionary, struct cursor chunk, bool stacks, GError **error);
