/*
 * musl, GMP's assembly, start-up code and some linkers' PLTs have no unwind tables. But every way
 * from an address to a `ret` undoes the same frame, so one such way gives the rule.
 *
 * The danger is a call that never returns, after which the next function's `ret` is found. That
 * shows as a call made from a frame of no size, which the ABI's alignment rules out.
 *
 * An endless loop, or the way to exit(), reaches no `ret`. There a way from the function's start
 * serves as well, if a symbol says where that is.
 */
#include "agent/unwind/inference.h"

#include "agent/unwind/x86.h"

#define WINDOW_BYTES 512

/* A stack address, from what a register held at the start. */
struct position {
	uint8_t from; /* X86_RSP, X86_RBP, or X86_NO_REGISTER if it is unknown */
	int64_t offset;
};

/* Where the caller's value of a register is, as far as the path has shown. */
struct saved {
	struct position pushed; /* on this path */
	struct position popped;
	bool was_popped;
};

struct path {
	uint64_t pc;
	struct position sp, fp, call;
	struct saved saved[SLOTS];
	uint64_t after_call; /* the end of the call made with least on the stack; 0 if none was */
	bool pushed_got;
	bool leaving; /* it has given stack back since its last call */
};

struct search {
	const TallyElf *elf;
	const struct tally_symbol
		*function; /* if the search is for `goal` in it, not for a `ret` */
	uint64_t goal;
	uint64_t window_address;
	size_t window_size;
	uint8_t window[WINDOW_BYTES];
	struct inference_targets targets;
	struct path waiting[INFERENCE_MAX_BRANCHES];
	unsigned n_waiting, n_instructions;
	struct path path;
	struct x86_instruction last;
};

enum outcome { GOES_ON, DEAD_END, RETURNS, ARRIVES };

static const struct position unknown = { .from = X86_NO_REGISTER };

static bool fetch(struct search *search, uint64_t pc, struct x86_instruction *instruction)
{
	uint64_t offset = pc - search->window_address;

	if (offset >= search->window_size ||
	    search->window_size - offset < X86_MAX_INSTRUCTION_BYTES) {
		search->window_address = pc;
		search->window_size =
			tally_elf_read_address(search->elf, pc, search->window, WINDOW_BYTES);
		offset = 0;
	}
	return x86_decode(cursor_over(search->window + offset, search->window_size - offset),
			  instruction);
}

static struct saved *saved_of(struct path *path, uint8_t number)
{
	return number == X86_RBP   ? &path->saved[SLOT_FP]
	       : number == X86_RBX ? &path->saved[SLOT_BASE]
				   : NULL;
}

static struct position position_of(const struct path *path, uint8_t number, int64_t offset)
{
	struct position position = number == X86_RSP   ? path->sp
				   : number == X86_RBP ? path->fp
						       : unknown;

	position.offset += offset;
	return position;
}

static void push(struct path *path, uint8_t number)
{
	struct saved *saved = saved_of(path, number);

	path->sp.offset -= 8;
	if (saved && saved->pushed.from == X86_NO_REGISTER)
		saved->pushed = path->sp;
}

static void pop(struct path *path, uint8_t number)
{
	struct saved *saved = saved_of(path, number);

	if (saved && saved->pushed.from == path->sp.from &&
	    saved->pushed.offset == path->sp.offset) {
		saved->pushed = unknown;
	} else if (saved) {
		saved->popped = path->sp;
		saved->was_popped = true;
	}
	path->sp.offset += 8;
	if (number == X86_RBP)
		path->fp = unknown;
	if (number == X86_RSP)
		path->sp = unknown;
}

/* Follows what a 64-bit instruction with a ModRM does to the stack and frame pointers. */
static void assign(struct path *path, const struct x86_instruction *in)
{
	uint16_t opcode = in->opcode;
	bool arithmetic = opcode < 0x38 && (opcode & 5) == 1;
	uint8_t target = X86_NO_REGISTER;
	struct position value = unknown;

	if ((opcode == 0x81 || opcode == 0x83) && in->reg != 7) {
		target = in->direct;
		if (in->reg == 0 || in->reg == 5)
			value = position_of(path, target, in->reg ? -in->immediate : in->immediate);
	} else if (opcode == 0x89) {
		target = in->direct;
		value = position_of(path, in->reg, 0);
	} else if (opcode == 0x8b || opcode == 0x8d) {
		target = in->reg;
		value = position_of(path, opcode == 0x8b ? in->direct : in->base, in->displacement);
	} else if (arithmetic) {
		target = opcode & 2 ? in->reg : in->direct;
	}
	/* A load can do the work of a `pop`, as in V8's handlers of bytecode. */
	if (opcode == 0x8b && target == X86_RBP && in->direct == X86_NO_REGISTER &&
	    path->saved[SLOT_FP].pushed.from == X86_NO_REGISTER) {
		path->saved[SLOT_FP].popped = position_of(path, in->base, in->displacement);
		path->saved[SLOT_FP].was_popped = true;
	}
	if (target == X86_RSP)
		path->sp = value;
	else if (target == X86_RBP)
		path->fp = value;
}

static enum outcome call(struct path *path)
{
	if (!path->after_call ||
	    (path->call.from == path->sp.from && path->call.offset < path->sp.offset)) {
		path->after_call = path->pc;
		path->call = path->sp;
	}
	path->leaving = false;
	return GOES_ON;
}

/* Opcode FF, whose first operand chooses among calls, jumps and pushes. */
static enum outcome step_indirect(struct path *path, const struct x86_instruction *in,
				  bool after_got)
{
	if (in->reg == 2)
		return call(path);
	if (in->reg == 6) {
		push(path, X86_NO_REGISTER);
		path->pushed_got = in->base == X86_RIP;
	}
	if (in->reg != 4)
		return GOES_ON;
	/* The lazy binder pops the two words that a PLT pushed. */
	path->sp.offset += after_got ? 16 : 0;
	/* Through the GOT, or after an epilogue, it is a tail call. Else it may be a switch. */
	return in->base == X86_RIP || path->leaving ? RETURNS : DEAD_END;
}

static enum outcome step(struct search *search, struct path *path, const struct x86_instruction *in)
{
	uint64_t target = path->pc + in->immediate;
	bool after_got = path->pushed_got;

	path->pushed_got = false;
	switch (in->opcode) {
	case 0x50 ... 0x57:
		push(path, in->reg);
		return GOES_ON;
	case 0x58 ... 0x5f:
		pop(path, in->reg);
		return GOES_ON;
	case 0x68: /* push an immediate, or the flags */
	case 0x6a:
	case 0x9c:
		push(path, X86_NO_REGISTER);
		return GOES_ON;
	case 0x8f:
	case 0x9d:
		pop(path, in->direct);
		return GOES_ON;
	case 0xb4: /* with a prefix it writes the low byte of rsp, by which GCC realigns */
		if (in->size > 2 && in->reg == X86_RSP)
			path->sp = unknown;
		return GOES_ON;
	case 0xc9: /* leave */
		path->sp = path->fp;
		pop(path, X86_RBP);
		return GOES_ON;
	case 0xc2:
	case 0xc3:
		return RETURNS;
	case 0xe8:
		return call(path);
	case 0xe9:
	case 0xeb:
		path->pc = target;
		return inference_add_target(&search->targets, target) ? GOES_ON : DEAD_END;
	case 0x70 ... 0x7f: /* conditional jumps */
	case 0xe0 ... 0xe3:
	case 0x180 ... 0x18f:
		if (inference_add_target(&search->targets, target)) {
			search->waiting[search->n_waiting] = *path;
			search->waiting[search->n_waiting++].pc = target;
		}
		return GOES_ON;
	case 0xcc: /* int3, hlt, ud2 */
	case 0xf4:
	case 0x10b:
		return DEAD_END;
	case 0xff:
		return step_indirect(path, in, after_got);
	default:
		if (in->wide)
			assign(path, in);
		return GOES_ON;
	}
}

static struct rule inferred_rule(unsigned cfa_register, int64_t cfa)
{
	struct rule rule = rule_simple(cfa_register, (int32_t)cfa);

	rule.inferred = true;
	rule_set_slot(&rule, SLOT_RETURN, -8);
	return rule;
}

static bool is_framed(const struct rule *rule)
{
	return rule->cfa_register == REGISTER_FP && rule->cfa_offset == 16 &&
	       rule->slots[SLOT_FP] == -2;
}

static bool rule_before(const struct path *path, struct rule *rule)
{
	const struct saved *fp = &path->saved[SLOT_FP];
	int64_t cfa = path->sp.offset + 8;

	/* The caller's frame pointer is where this one points, so that is the frame's record. */
	if (fp->was_popped && fp->popped.from == X86_RBP && !fp->popped.offset &&
	    path->sp.from == X86_RSP) {
		*rule = inferred_rule(REGISTER_FP, 16);
		rule->slots[SLOT_BASE] =
			path->saved[SLOT_BASE].was_popped ? SLOT_LOST : rule->slots[SLOT_BASE];
		rule->framed = rule_set_slot(rule, SLOT_FP, -16);
		return true;
	}
	if (path->sp.from == X86_NO_REGISTER || cfa < 8 || cfa > INT32_MAX)
		return false;
	*rule = inferred_rule(path->sp.from == X86_RSP ? REGISTER_SP : REGISTER_FP, cfa);
	for (enum rule_slot slot = SLOT_FP; slot < SLOTS; slot++) {
		const struct saved *saved = &path->saved[slot];

		if (saved->was_popped && (saved->popped.from != path->sp.from ||
					  !rule_set_slot(rule, slot, saved->popped.offset - cfa)))
			rule->slots[slot] = SLOT_LOST;
	}
	rule->framed = is_framed(rule);
	return true;
}

/* The path began at the function's start, where the stack pointer is 8 below the CFA. */
static bool rule_after(const struct path *path, struct rule *rule)
{
	bool by_fp =
		path->fp.from == X86_RSP && (path->fp.offset == -8 || path->sp.from != X86_RSP);
	const struct position *base = by_fp ? &path->fp : &path->sp;
	int64_t cfa = 8 - base->offset;

	if (base->from != X86_RSP || cfa < 8 || cfa > INT32_MAX)
		return false;
	*rule = inferred_rule(by_fp ? REGISTER_FP : REGISTER_SP, cfa);
	for (enum rule_slot slot = SLOT_FP; slot < SLOTS; slot++)
		if (path->saved[slot].pushed.from == X86_RSP)
			rule_set_slot(rule, slot, path->saved[slot].pushed.offset - 8);
	rule->framed = is_framed(rule);
	return true;
}

static enum outcome take_instruction(struct search *search, struct path *path)
{
	const struct tally_symbol *function = search->function;
	int64_t sp_offset = path->sp.offset;

	if (search->n_instructions++ >= INFERENCE_MAX_INSTRUCTIONS ||
	    (function && path->pc - function->start >= function->size) ||
	    !fetch(search, path->pc, &search->last))
		return DEAD_END;
	if (function && search->goal - path->pc < search->last.size)
		return ARRIVES;
	path->pc += search->last.size;

	enum outcome outcome = step(search, path, &search->last);

	path->leaving |= path->sp.offset > sp_offset;
	return outcome;
}

/* Goes on to the next path that ends as wanted, which is left in `search->path`. */
static bool next_path(struct search *search, enum outcome wanted)
{
	while (search->n_waiting) {
		enum outcome outcome = GOES_ON;

		search->path = search->waiting[--search->n_waiting];
		while (outcome == GOES_ON)
			outcome = take_instruction(search, &search->path);
		if (outcome == wanted)
			return true;
	}
	return false;
}

static void begin(struct search *search, const TallyElf *elf, uint64_t pc)
{
	struct path *path = search->waiting;

	search->elf = elf;
	search->function = NULL;
	search->window_address = search->window_size = 0;
	search->targets.count = search->n_instructions = 0;
	search->n_waiting = 1;
	*path = (struct path){ .pc = pc, .sp.from = X86_RSP, .fp.from = X86_RBP };
	path->saved[SLOT_FP].pushed = path->saved[SLOT_BASE].pushed = unknown;
}

/* A compiler may skip the alignment for a direct call to a function that calls no other. */
static bool calls_leaf(const TallyElf *elf, uint64_t after_call)
{
	uint8_t code[5];
	struct x86_instruction in;
	struct search search;

	if (!x86_decode(cursor_over(code, tally_elf_read_address(elf, after_call - 5, code, 5)),
			&in) ||
	    in.opcode != 0xe8)
		return false;
	begin(&search, elf, after_call + in.immediate);
	return next_path(&search, RETURNS) && !search.path.after_call && search.last.opcode == 0xc3;
}

bool x86_infer_from_epilogue(const TallyElf *elf, uint64_t pc, bool returned, struct rule *rule)
{
	struct search search;
	const struct path *path = &search.path;
	unsigned leaves_checked = 0;

	begin(&search, elf, pc);
	if (returned)
		call(search.waiting);
	while (next_path(&search, RETURNS)) {
		bool frameless_call = path->after_call && path->call.from == path->sp.from &&
				      path->sp.offset <= path->call.offset;

		if ((!frameless_call ||
		     (leaves_checked++ < 2 && calls_leaf(elf, path->after_call))) &&
		    rule_before(path, rule))
			return true;
	}
	return false;
}

bool x86_infer_from_prologue(const TallyElf *elf, const struct tally_symbol *function,
			     uint64_t address, struct rule *rule)
{
	struct search search;

	begin(&search, elf, function->start);
	search.function = function;
	search.goal = address;
	return next_path(&search, ARRIVES) && rule_after(&search.path, rule);
}
