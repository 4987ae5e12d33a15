/* DWARF's call frame instructions, which build a row, and what a row makes of the registers. */
#include "agent/unwind/row.h"

#include <dwarf.h>

#include "agent/unwind/expression.h"

#define MAX_REMEMBERED 8

struct program {
	const struct cfi_entry *entry;
	struct cursor code;
	uint64_t address;
	struct cfi_row *row;
	struct cfi_row initial, remembered[MAX_REMEMBERED];
	unsigned n_remembered;
};

static void set_place(struct program *program, uint64_t column, struct place place)
{
	if (column < REGISTERS)
		program->row->places[column] = place;
}

static void restore_place(struct program *program, uint64_t column)
{
	if (column < REGISTERS)
		program->row->places[column] = program->initial.places[column];
}

static struct place place_of(enum how how, int64_t value)
{
	return (struct place){ .how = value == (int32_t)value ? how : HOW_LOST,
			       .value = (int32_t)value };
}

static int64_t take_factored(struct program *program, bool is_signed)
{
	uint64_t count = is_signed ? (uint64_t)cfi_take_signed(&program->code)
				   : cursor_varint(&program->code);

	return (int64_t)(count * (uint64_t)program->entry->data_factor);
}

static struct place take_expression(struct program *program, enum how how)
{
	uint64_t size = cursor_varint(&program->code);
	const uint8_t *start = cursor_take(&program->code, size);

	if (!start)
		return place_of(HOW_LOST, 0);
	return (struct place){ how, (uint16_t)size, (int32_t)(start - program->entry->bytes) };
}

/* The instructions whose first operand is a register. False for any other. */
static bool run_on_register(struct program *program, uint8_t operation)
{
	uint64_t column = cursor_varint(&program->code);
	struct place place;

	switch (operation) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		place = place_of(HOW_AT_OFFSET,
				 take_factored(program, operation == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		place = place_of(HOW_IS_OFFSET,
				 take_factored(program, operation == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_undefined:
		place = place_of(HOW_LOST, 1); /* the 1 tells it from a value out of range */
		break;
	case DW_CFA_same_value:
		place = place_of(HOW_UNCHANGED, 0);
		break;
	case DW_CFA_register:
		place = place_of(HOW_IN_REGISTER, (int64_t)cursor_varint(&program->code));
		break;
	case DW_CFA_expression:
		place = take_expression(program, HOW_AT_EXPRESSION);
		break;
	case DW_CFA_val_expression:
		place = take_expression(program, HOW_IS_EXPRESSION);
		break;
	case DW_CFA_restore_extended:
		restore_place(program, column);
		return true;
	default:
		return false;
	}
	set_place(program, column, place);
	return true;
}

static bool run_extended(struct program *program, uint8_t operation)
{
	struct cursor *code = &program->code;
	struct cfi_row *row = program->row;

	switch (operation) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* every return address is stripped, signed or not */
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		program->address += cursor_uint(code, 1U << (operation - DW_CFA_advance_loc1)) *
				    program->entry->code_factor;
		return true;
	case DW_CFA_remember_state:
		if (program->n_remembered == MAX_REMEMBERED)
			return false;
		program->remembered[program->n_remembered++] = *row;
		return true;
	case DW_CFA_restore_state:
		if (!program->n_remembered)
			return false;
		*row = program->remembered[--program->n_remembered];
		return true;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		row->cfa = place_of(HOW_IN_REGISTER, (int64_t)cursor_varint(code));
		if (operation == DW_CFA_def_cfa)
			row->cfa_offset = (int64_t)cursor_varint(code);
		else if (operation == DW_CFA_def_cfa_sf)
			row->cfa_offset = take_factored(program, true);
		return true;
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = (int64_t)cursor_varint(code);
		return true;
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = take_factored(program, true);
		return true;
	case DW_CFA_def_cfa_expression:
		row->cfa = take_expression(program, HOW_IS_EXPRESSION);
		return true;
	case DW_CFA_GNU_args_size:
		cursor_varint(code);
		return true;
	default:
		return run_on_register(program, operation);
	}
}

static bool run(struct program *program, struct cursor code, uint64_t address)
{
	program->code = code;
	while (program->code.left && program->address <= address) {
		uint8_t operation = cursor_u8(&program->code), operand = operation & 0x3f;

		if (operation - operand == DW_CFA_advance_loc)
			program->address += operand * program->entry->code_factor;
		else if (operation - operand == DW_CFA_offset)
			set_place(program, operand,
				  place_of(HOW_AT_OFFSET, take_factored(program, false)));
		else if (operation - operand == DW_CFA_restore)
			restore_place(program, operand);
		else if (!run_extended(program, operation))
			return false;
	}
	return !program->code.failed;
}

bool row_at(const struct cfi_entry *entry, uint64_t address, struct cfi_row *row)
{
	struct program program; /* too large to clear for each address */

	program.entry = entry;
	program.address = entry->start;
	program.row = row;
	program.n_remembered = 0;
	program.initial = *row = (struct cfi_row){ .cfa.how = HOW_LOST };
	if (entry->return_column >= REGISTERS || !run(&program, entry->initial, address))
		return false;
	program.initial = *row;
	return run(&program, entry->instructions, address) && row->cfa.how != HOW_LOST;
}

static bool is_framed(const struct rule *rule)
{
	if (rule->slots[SLOT_FP] + 1 != rule->slots[SLOT_RETURN])
		return false;
	/* arm64 compilers go on describing the frame by the stack pointer. */
	return MACHINE == EM_AARCH64 ||
	       (rule->cfa_register == REGISTER_FP && rule->cfa_offset == -8 * rule->slots[SLOT_FP]);
}

struct rule row_to_rule(const struct cfi_entry *entry, const struct cfi_row *row)
{
	const struct place *returns = &row->places[entry->return_column];
	const struct rule complex = { .kind = RULE_COMPLEX };

	if (returns->how == HOW_LOST && returns->value == 1)
		return (struct rule){ .kind = RULE_ROOT };
	if (row->cfa.how != HOW_IN_REGISTER || (uint32_t)row->cfa.value >= REGISTERS ||
	    row->cfa_offset != (int32_t)row->cfa_offset ||
	    entry->return_column != REGISTER_RETURN ||
	    row->places[REGISTER_SP].how != HOW_UNCHANGED)
		return complex;
	struct rule rule = rule_simple(row->cfa.value, (int32_t)row->cfa_offset);

	for (enum rule_slot slot = 0; slot < SLOTS; slot++) {
		const struct place *place = &row->places[rule_slot_register(slot)];

		if (place->how != HOW_UNCHANGED &&
		    (place->how != HOW_AT_OFFSET || !rule_set_slot(&rule, slot, place->value)))
			return complex;
	}
	rule.framed = is_framed(&rule);
	return rule;
}

static bool value_of(const struct cfi_entry *entry, const struct place *place,
		     const struct expression_inputs *inputs, uint64_t *value)
{
	switch (place->how) {
	case HOW_AT_OFFSET:
		return stack_copy_read(inputs->stack, *inputs->cfa + place->value, value);
	case HOW_IS_OFFSET:
		*value = *inputs->cfa + place->value;
		return true;
	case HOW_IN_REGISTER:
		if (!registers_has(inputs->registers, place->value))
			return false;
		*value = inputs->registers->value[place->value];
		return true;
	case HOW_AT_EXPRESSION:
	case HOW_IS_EXPRESSION:
		return expression_evaluate(cursor_over(entry->bytes + place->value, place->size),
					   inputs, value) &&
		       (place->how == HOW_IS_EXPRESSION ||
			stack_copy_read(inputs->stack, *value, value));
	default:
		return false;
	}
}

bool row_apply(const struct cfi_entry *entry, const struct cfi_row *row,
	       const struct stack_copy *stack, const struct registers *callee,
	       struct registers *caller)
{
	struct expression_inputs inputs = { .registers = callee, .stack = stack };
	uint64_t cfa = 0, value = 0;

	if ((row->cfa.how != HOW_IN_REGISTER && row->cfa.how != HOW_IS_EXPRESSION) ||
	    !value_of(entry, &row->cfa, &inputs, &cfa))
		return false;
	if (row->cfa.how == HOW_IN_REGISTER)
		cfa += row->cfa_offset;
	inputs.cfa = &cfa;
	caller->known = 0;
	registers_set(caller, REGISTER_SP, cfa);
	for (unsigned number = 0; number < REGISTERS; number++) {
		unsigned column = number == REGISTER_RETURN ? entry->return_column : number;
		struct place place = row->places[column];

		/* A slot below the stack pointer has been popped, though the row still lists it. */
		if ((place.how == HOW_UNCHANGED && number != REGISTER_SP) ||
		    (place.how == HOW_AT_OFFSET && number != REGISTER_RETURN &&
		     cfa + place.value < stack->address))
			place = place_of(HOW_IN_REGISTER, column);
		if (value_of(entry, &place, &inputs, &value))
			registers_set(caller, number, value);
	}
	return true;
}
