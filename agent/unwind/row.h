/* The row of an unwind entry's table that holds at one address. */
#pragma once

#include "agent/unwind/cfi.h"
#include "agent/unwind/rule.h"

enum how {
	HOW_UNCHANGED,
	HOW_LOST,
	HOW_AT_OFFSET, /* saved at the canonical frame address plus `value` */
	HOW_IS_OFFSET,
	HOW_IN_REGISTER,
	HOW_AT_EXPRESSION, /* which is `size` bytes from `value` in the entry's bytes */
	HOW_IS_EXPRESSION,
};

struct place {
	uint8_t how;
	uint16_t size;
	int32_t value;
};

struct cfi_row {
	struct place cfa; /* HOW_IN_REGISTER plus cfa_offset, or HOW_IS_EXPRESSION */
	int64_t cfa_offset;
	struct place places[REGISTERS];
};

bool row_at(const struct cfi_entry *entry, uint64_t address, struct cfi_row *row);
struct rule row_to_rule(const struct cfi_entry *entry, const struct cfi_row *row);

/*
 * The caller's registers, of which those that cannot be read are left unknown. False if the
 * canonical frame address is one of them.
 */
bool row_apply(const struct cfi_entry *entry, const struct cfi_row *row,
	       const struct stack_copy *stack, const struct registers *callee,
	       struct registers *caller);
