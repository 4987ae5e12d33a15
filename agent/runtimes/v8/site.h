/* What runs at an address in V8's generated code, or in the builtins of its own file. */
#pragma once

#include "agent/runtimes/v8/function.h"

enum code_kind { CODE_OTHER, CODE_BASELINE, CODE_OPTIMISED };

/* One compiled function, or a regular expression. */
struct js_code {
	struct cookie cookie;
	int64_t found_ns;
	enum code_kind kind;
	uint64_t start, size;
	uint64_t bytecode; /* of baseline code */

	/* Of optimised code. */
	uint64_t shared, data;
	const struct js_function *function;
	struct cursor positions, inlining;
	uint64_t last_closure; /* that did not contradict it */
};

/* What the frames have shown of an address that is no compiled function's. */
enum site_role { ROLE_UNKNOWN, ROLE_INTERPRETER, ROLE_BUILTIN };

struct js_scope {
	const struct js_function *function;
	uint32_t line;
};

struct js_site {
	struct js_code *code; /* NULL if there is none */
	int64_t expires_ns;   /* of that absence, in generated code */
	enum site_role role;
	uint8_t pushed_words; /* how far above the stack pointer its return address may be */
	bool may_lack_frame;  /* it is near a prologue or an epilogue */
	unsigned depth;
	struct js_scope scopes[]; /* of optimised code, innermost first; none if unreadable */
};

/* They belong to the arena. A return address is given less 1. */
struct js_site *js_site_cached(const struct v8 *v8, uint64_t address);
struct js_site *js_site_at(struct v8 *v8, uint64_t address, bool is_generated);

static inline enum code_kind js_site_kind(const struct js_site *site)
{
	return site->code ? site->code->kind : CODE_OTHER;
}
