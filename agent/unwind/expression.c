#include "agent/unwind/expression.h"

#include <dwarf.h>

#include "agent/unwind/cfi.h"

#define MAX_OPERANDS 16

struct operands {
	uint64_t values[MAX_OPERANDS];
	unsigned count;
	bool failed;
};

static void push(struct operands *operands, uint64_t value)
{
	if (operands->count == MAX_OPERANDS)
		operands->failed = true;
	else
		operands->values[operands->count++] = value;
}

static uint64_t peek(struct operands *operands, unsigned depth)
{
	operands->failed |= depth >= operands->count;
	return operands->failed ? 0 : operands->values[operands->count - 1 - depth];
}

static uint64_t pop(struct operands *operands)
{
	uint64_t value = peek(operands, 0);

	operands->count -= !operands->failed;
	return value;
}

static uint64_t combine(struct operands *operands, uint8_t operation)
{
	uint64_t right = pop(operands), left = pop(operands);

	switch (operation) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_gt:
		return (int64_t)left > (int64_t)right;
	case DW_OP_le:
		return (int64_t)left <= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		operands->failed = true;
		return 0;
	}
}

static uint64_t take_constant(struct cursor *code, uint8_t operation)
{
	switch (operation) {
	case DW_OP_const1s:
		return (uint64_t)(int8_t)cursor_u8(code);
	case DW_OP_const2s:
		return (uint64_t)(int16_t)cursor_u16(code);
	case DW_OP_const4s:
		return (uint64_t)(int32_t)cursor_u32(code);
	default:
		return cursor_uint(code, 1U << (operation - DW_OP_const1u) / 2);
	}
}

/* What `operation` leaves on top. */
static uint64_t operate(struct operands *operands, uint8_t operation, struct cursor *code,
			const struct expression_inputs *inputs)
{
	uint64_t value = 0;

	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_const8s:
		return take_constant(code, operation);
	case DW_OP_constu:
		return cursor_varint(code);
	case DW_OP_consts:
		return (uint64_t)cfi_take_signed(code);
	case DW_OP_breg0 ... DW_OP_breg31:
		if (registers_has(inputs->registers, operation - DW_OP_breg0))
			return inputs->registers->value[operation - DW_OP_breg0] +
			       cfi_take_signed(code);
		operands->failed = true;
		return 0;
	case DW_OP_deref:
		value = pop(operands);
		if (value == inputs->stack->address - 8 && inputs->stack->word_below)
			return inputs->stack->word_below;
		operands->failed |= !stack_copy_read(inputs->stack, value, &value);
		return value;
	case DW_OP_plus_uconst:
		return pop(operands) + cursor_varint(code);
	case DW_OP_dup:
		return peek(operands, 0);
	case DW_OP_over:
		return peek(operands, 1);
	default:
		return combine(operands, operation);
	}
}

bool expression_evaluate(struct cursor code, const struct expression_inputs *inputs,
			 uint64_t *result)
{
	struct operands operands = { 0 };

	if (inputs->cfa)
		push(&operands, *inputs->cfa);
	while (code.left && !operands.failed) {
		uint8_t operation = cursor_u8(&code);

		if (operation == DW_OP_drop)
			pop(&operands);
		else
			push(&operands, operate(&operands, operation, &code, inputs));
	}
	*result = pop(&operands);
	return !operands.failed && !code.failed;
}
