/*
 * A batch's stacks at the level of functions, which is what the tiers keep.
 *
 * Every function, stack and series has a 64-bit hash of its content that is never 0 and is the
 * same in every batch and on every collector. Hashes are stored, so their recipe is a format.
 * Entries with equal hashes are equal; a digest may list one several times.
 */
#pragma once

#include "tally/wire/batch.h"

struct digest_function {
	uint64_t hash;
	struct tally_function
		function; /* with no start where there is no file to make sense of it */
};

/* Node 0 is the empty stack, with hash 0. A parent comes before its children. */
struct digest_node {
	uint64_t hash; /* of the whole stack that ends here */
	uint32_t parent;
	uint32_t function;
};

/* An event, and the labels that its samples have of their own, but for `cpu`. No field is NULL. */
struct series {
	const char *event;
	struct tally_context context;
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
	uint64_t count, weight;
};

/* Has the samples of each event's primary reading. Its text is borrowed from the batch. */
typedef struct Digest {
	struct digest_function *functions;
	struct digest_node *nodes;
	struct digest_series *series;
	struct digest_row *rows;
	size_t n_functions, n_nodes, n_series, n_rows;
} Digest;

Digest *digest_new(const TallyBatch *batch);
void digest_free(Digest *digest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, digest_free)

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

/* The value of comm, cgroup, unit, container or pod. NULL for any other name. */
const char *series_label(const struct series *series, const char *name);
