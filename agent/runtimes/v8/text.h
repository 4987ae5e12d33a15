/* V8's strings. */
#pragma once

#include "agent/runtimes/v8/heap.h"

/* Characters that lie in a row. */
struct flat_text {
	uint64_t address;
	uint32_t length;
	uint8_t width; /* of each, in bytes */
};

/* False if the word is no string, or one that is in pieces. */
bool text_locate(struct v8 *v8, uint64_t string, struct flat_text *text);
/* Copies `count` characters from number `first`. They must fit in one read. */
bool text_copy(const struct v8 *v8, const struct flat_text *text, uint32_t first, uint32_t count,
	       gunichar2 *characters);
/* Its start, as UTF-8, for g_free(). "" if the word is no string; NULL if it cannot be read. */
char *text_read(struct v8 *v8, uint64_t string);
