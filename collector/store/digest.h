/*
 * A batch's stacks at the level of functions, which is what the tiers keep.
 *
 * Every function, stack and series has a 64-bit hash of its content that is never 0 and is the
 * same in every batch and on every collector. Hashes are stored, so their recipe is a format.
 * Entries with equal hashes are equal; a digest may list one several times.
 */
#pragma once

#include "collector/store/load.h"

struct digest_function {
	uint64_t hash;
	struct tally_function
		function; /* with a start only if it is in an ELF file or the kernel */
};

/* Node 0 is the empty stack, with hash 0. A parent comes before its children. */
struct digest_node {
	uint64_t hash; /* of the whole stack that ends here */
	uint32_t parent;
	uint32_t function;
};

struct digest_series {
	uint64_t hash;
	struct series series;
};

/* Rows with equal series, stack and CPU add. */
struct digest_row {
	uint32_t series;
	uint32_t node; /* whose outermost frame is its tally_ending_marker(), if it has one */
	int32_t cpu;   /* -1 where unknown */
	u128 count, weight;
};

/* Has the data of each event's primary reading. Its text is borrowed from what it was made of. */
typedef struct Digest {
	struct digest_function *functions;
	struct digest_node *nodes;
	struct digest_series *series;
	struct digest_row *rows;
	size_t n_functions, n_nodes, n_series, n_rows;
	SeriesFacts *series_facts; /* keyed by index into `series` */
} Digest;

Digest *digest_new(const TallyBatch *batch);
Digest *digest_of_block(const struct load_block *block);
void digest_free(Digest *digest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)

/* A copy of the label sets' facts, keyed by the hashes of their series. */
SeriesFacts *digest_series_facts_by_hash(const Digest *digest);
/* Takes what that gave for a stub out of the label sets' sums of its full batch. */
void digest_subtract_stub(Digest *digest, SeriesFacts *of_stub);

/* Whether this reading is the one that stands for its event. */
bool digest_is_primary(const Tally__Batch *message, size_t reading);

uint64_t digest_function_hash(const struct tally_function *function);
uint64_t digest_series_hash(const struct series *series);

static inline uint64_t digest_node_hash(uint64_t parent_hash, uint64_t function_hash)
{
	/* The finaliser of SplitMix64, a bijection: two callees of one stack never collide. */
	uint64_t hash = parent_hash * 0x9e3779b97f4a7c15 + function_hash;

	hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
	hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
	hash ^= hash >> 31;
	return hash ? hash : 1;
}
