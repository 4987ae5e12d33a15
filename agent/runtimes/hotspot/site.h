/*
 * A site is one address in generated code: the state of its frame, and the methods that run there.
 */
#pragma once

#include "agent/runtimes/hotspot/method.h"
#include "agent/runtimes/hotspot/x86_code.h"

#define NO_BYTECODE UINT32_MAX

/* One method at a site. All but the last were inlined. */
struct scope {
	uint64_t method_address;
	uint32_t bytecode_offset;
	/* Set when it is first named. A method lives as long as any code that it is part of. */
	uint32_t line;
	const struct method *method;
};

struct site {
	struct blob *blob;
	uint64_t call_target; /* of the call that returns here; 0 if it is not known */
	enum frame_state state;
	bool is_deopt_handler;
	uint16_t depth;
	struct scope scopes[]; /* innermost first; none in a stub or the interpreter */
};

/*
 * NULL if no code is at `pc`, or if it is said to be a return address and no call returns there.
 * The cookie of the site's blob may be due.
 */
struct site *site_at(struct jvm *jvm, uint64_t pc, bool returned);
