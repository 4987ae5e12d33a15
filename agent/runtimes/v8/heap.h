/*
 * One running V8, and all that has been read from its heap. One thread.
 *
 * A word with its lowest bit set is an object's address plus 1. Any other has an integer in its top
 * half. An object starts with its map, which gives its type.
 */
#pragma once

#include "agent/runtimes/cache/arena.h"
#include "agent/runtimes/cache/pages.h"
#include "agent/runtimes/v8/layout.h"
#include "tally/base/cursor.h"

#define OBJECT_WORDS 16
#define KNOWN_CLOSURES 256
#define NO_TYPE (-1)
/* Of an array of any kind. */
#define ARRAY_ITEMS 16

struct v8 {
	pid_t pid;
	Pages *pages; /* borrowed */
	struct v8_layout layout;
	int64_t sample_ns; /* of the sample that is being walked */

	/* Indexes by address. What leaves one stays allocated until the next v8_begin_sample(). */
	GHashTable *types, *scripts, *functions, *bytecodes, *sites;
	GTree *codes;
	struct arena arena;
	struct {
		uint64_t address;
		bool is_builtin;
	} closures[KNOWN_CLOSURES];
};

/* The start of an object. */
struct v8_object {
	uint64_t address; /* without the tag */
	uint64_t words[OBJECT_WORDS];
};

struct v8 *v8_new(pid_t pid, Pages *pages, const struct v8_layout *layout);
void v8_free(struct v8 *v8);
/* May empty the caches, so nothing from them may be kept from one sample to the next. */
void v8_begin_sample(struct v8 *v8, int64_t sample_ns);

/* Up to MEMORY_MAX_BYTES, as they were at some time since the sample. */
bool v8_read_memory(const struct v8 *v8, uint64_t address, void *buffer, size_t size);
int v8_type_of_map(struct v8 *v8, uint64_t map);
/* The type of the object that a word refers to, strongly or weakly; or NO_TYPE. */
int v8_read(struct v8 *v8, uint64_t word, struct v8_object *object);
/* The contents of an array of bytes, copied into the arena. Empty if it is none, or is huge. */
struct cursor v8_read_bytes(struct v8 *v8, uint64_t word);
/* 0 past the end. */
uint64_t v8_read_item(const struct v8 *v8, const struct v8_object *array, uint64_t index);

static inline uint64_t v8_field(const struct v8_object *object, int offset)
{
	return object->words[(unsigned)offset / 8 % OBJECT_WORDS] >> (unsigned)offset % 8 * 8;
}

static inline bool v8_is_object(uint64_t word)
{
	return word & 1;
}

static inline int32_t v8_integer(uint64_t word)
{
	return (int32_t)(word >> 32);
}
