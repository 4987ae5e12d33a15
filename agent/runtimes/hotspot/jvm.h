/* One running HotSpot JVM, and all that has been read from it. One thread. */
#pragma once

#include "agent/runtimes/cache/arena.h"
#include "agent/runtimes/hotspot/layout.h"
#include "tally/base/cursor.h"

#define MAX_CODE_HEAPS 4

/* Generated code lies in a heap of equal segments. A map has a byte for each of them. */
struct code_heap {
	uint64_t start, end, segment_map;
	unsigned segment_bits;
};

struct jvm {
	pid_t pid;
	struct jvm_layout layout;
	struct code_heap heaps[MAX_CODE_HEAPS];
	int64_t sample_ns; /* of the sample that is being walked */

	/* Indexes by address. What leaves one stays allocated until the next jvm_begin_sample(). */
	GTree *blobs;
	GHashTable *blob_names, *sites, *methods;
	struct arena arena;
};

/* NULL if it is too young to have made its code heaps, or they cannot be read. */
struct jvm *jvm_new(pid_t pid, const struct jvm_layout *layout);
void jvm_free(struct jvm *jvm);

/* May empty the caches, so nothing from them may be kept from one sample to the next. */
void jvm_begin_sample(struct jvm *jvm, int64_t sample_ns);
/* NULL if `address` is not generated code. */
const struct code_heap *jvm_heap_at(const struct jvm *jvm, uint64_t address);
/* One of the numbers of up to five bytes in which the JVM packs its debug information. */
uint32_t jvm_take_number(const struct jvm *jvm, struct cursor *cursor);
