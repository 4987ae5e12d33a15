/*
 * The samples of real recordings, to draw from. Read-only once loaded.
 *
 * A recording is finite, and a fleet's tail of stacks is not. By Good and Turing, the share of
 * samples whose stack was seen only once is the chance that the next has one never seen. So in
 * place of such a sample comes one from an endless numbered list, by a power law that makes the
 * count of distinct stacks go on growing as it did in the recording. Each on that list is a rare
 * stack that, at one of its functions, takes on the callers that the function had elsewhere.
 */
#pragma once

#include "tally/wire/batch.h"

#define POOL_MAX_SPLICE 128

typedef struct Pool Pool;

struct pool_frame {
	struct tally_function function;
	uint64_t address;
	uint32_t first; /* the first frame of its function */
};

/* A recorded stack. Node 0 is the empty one. */
struct pool_node {
	uint32_t parent, frame;
	uint32_t first; /* the first node with the same functions */
};

struct pool_sample {
	uint32_t node;
	uint32_t frames[POOL_MAX_SPLICE]; /* that go on from the node, innermost first */
	size_t n_frames;
	Tally__Ending ending;
};

/* Takes the cpu-clock samples of each file. */
Pool *pool_load(char *const *paths, GError **error);
void pool_free(Pool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pool, pool_free)

size_t pool_programs(const Pool *pool);
const char *pool_program_name(const Pool *pool, size_t program);
size_t pool_program_samples(const Pool *pool, size_t program);
const struct pool_frame *pool_frame(const Pool *pool, uint32_t frame);
const struct pool_node *pool_node(const Pool *pool, uint32_t node);
size_t pool_frames(const Pool *pool);
size_t pool_nodes(const Pool *pool);
/* The number of distinct stacks grows as that of samples to this power. */
double pool_growth(const Pool *pool);

void pool_draw(const Pool *pool, size_t program, GRand *random, struct pool_sample *sample);
