/*
 * JavaScript functions. A frame holds its closure, but most closures are young, and have moved by
 * the time that the sample is read. So a function goes by its SharedFunctionInfo, called `shared`
 * here, and a closure alone never names a frame.
 */
#pragma once

#include "agent/runtimes/cache/cookie.h"
#include "agent/runtimes/v8/script.h"

struct js_function {
	uint32_t serial; /* never 0 */
	uint32_t first_line;
	const struct script *script;
	uint64_t identity[4]; /* what tells it from another at the same address */
	char name[];
};

/* What a frame holds. Any of them may be something else, or 0. */
struct js_frame {
	uint64_t context, closure, bytecode, bytecode_offset;
	uint64_t feedback[2]; /* the two places where versions keep a feedback vector */
};

struct bytecode {
	struct cookie cookie;
	uint64_t shared;
	const struct js_function *function;
	struct cursor positions;
};

/* All that these give belongs to the arena. NULL if it is not there, or cannot be named. */
const struct js_function *function_at(struct v8 *v8, uint64_t shared);
struct bytecode *bytecode_cached(const struct v8 *v8, uint64_t word);
/* If it is not cached, one of the frame's other words must lead to a function that owns it. */
struct bytecode *bytecode_at(struct v8 *v8, uint64_t word, const struct js_frame *frame);
/* The function's first line, unless V8 has made the table for more. */
uint32_t bytecode_line(const struct v8 *v8, const struct bytecode *bytecode,
		       const struct js_frame *frame);

/* Whether the closure is of a function such as Array.prototype.map. Those hardly ever move. */
bool closure_is_builtin(struct v8 *v8, uint64_t closure);
/* Whether the frame's closure is still there, and owns the frame's bytecode. */
bool closure_owns_bytecode(struct v8 *v8, const struct js_frame *frame);
/* Whether it is still there, and is of another function. */
bool closure_contradicts(struct v8 *v8, const struct js_frame *frame, uint64_t shared);
