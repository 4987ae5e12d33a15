/* DWARF expressions, as PLT stubs, realigned stacks and hand-written assembly use them. */
#pragma once

#include "agent/unwind/machine.h"
#include "tally/base/cursor.h"

struct expression_inputs {
	const struct registers *registers;
	const struct stack_copy *stack;
	const uint64_t *cfa; /* pushed first; NULL while it is being computed */
};

/* False if it is malformed, needs what is not known, or branches. */
bool expression_evaluate(struct cursor code, const struct expression_inputs *inputs,
			 uint64_t *result);
