/*
 * musl, assembly and the vDSO may have no unwind tables. But every way from an address to a `ret`
 * undoes the same frame, so one such way gives the rule.
 *
 * The danger is a call that never returns, after which the next function's `ret` is found. That
 * shows as a return through a link register that the call overwrote.
 */
#include "agent/unwind/inference.h"

#include "agent/unwind/arm64.h"

#define WINDOW_INSTRUCTIONS 128

/* Besides the numbers of registers, these say what a position is measured from. */
enum { X16 = 16, X17 = 17, X19 = 19, FP = 29, LR = 30, SP = 31, UNKNOWN, UNCHANGED };

/* A stack address, from what SP or FP held at the start. */
struct position {
	uint8_t from;
	int64_t offset;
};

/* One of the registers that a caller needs back. */
struct saved {
	struct position source; /* where its value was at the start, or UNCHANGED */
	struct position stored_at, stored_source; /* at its first store on this path */
};

struct path {
	uint64_t pc;
	struct position sp, fp;
	struct saved saved[SLOTS];
	uint8_t constant_register; /* a large frame's size is put in a register first */
	int64_t constant;
};

struct search {
	const TallyElf *elf;
	uint64_t window_address;
	size_t window_bytes;
	uint32_t window[WINDOW_INSTRUCTIONS];
	struct inference_targets targets;
	struct path waiting[INFERENCE_MAX_BRANCHES];
	unsigned n_waiting;
};

enum outcome { GOES_ON, DEAD_END, RETURNS };

static const struct position unknown = { .from = UNKNOWN };
static const uint8_t slot_registers[SLOTS] = {
	[SLOT_RETURN] = LR, [SLOT_FP] = FP, [SLOT_BASE] = X19
};

static bool fetch(struct search *search, uint64_t pc, uint32_t *instruction)
{
	if (pc - search->window_address >= search->window_bytes) {
		search->window_address = pc;
		search->window_bytes = tally_elf_read_address(search->elf, pc, search->window,
							      sizeof(search->window)) &
				       ~3UL;
	}
	*instruction = search->window[(pc - search->window_address) / 4];
	return search->window_bytes;
}

static struct position position_of(const struct path *path, unsigned number, int64_t offset)
{
	struct position position = number == SP ? path->sp : number == FP ? path->fp : unknown;

	position.offset += offset;
	return position;
}

static void assign(struct path *path, unsigned number, struct position value)
{
	if (number == SP)
		path->sp = value;
	else if (number == FP)
		path->fp = value;
}

static void transfer(struct path *path, unsigned number, struct position at, bool loads)
{
	for (enum rule_slot slot = 0; slot < SLOTS; slot++) {
		struct saved *saved = &path->saved[slot];
		bool is_stored = saved->stored_at.from != UNKNOWN;

		if (number != slot_registers[slot])
			continue;
		if (loads && is_stored && at.from == saved->stored_at.from &&
		    at.offset == saved->stored_at.offset)
			saved->source = saved->stored_source;
		else if (loads)
			saved->source = at;
		else if (!is_stored)
			*saved = (struct saved){ saved->source, at, saved->source };
	}
	if (loads && number == FP)
		path->fp = unknown;
}

/* LDP and STP, and LDR and STR with an immediate offset. */
static void step_memory(struct path *path, uint32_t in)
{
	enum { PLAIN, MOVES_BASE_AFTER, PLAIN_PAIR, MOVES_BASE_BEFORE };
	bool is_pair = (in & 0x3a000000) == 0x28000000, is_vector = arm64_field(in, 26, 1);
	unsigned size = arm64_field(in, 30, 2), base = arm64_field(in, 5, 5), mode = PLAIN;
	int64_t offset;

	if (is_pair) {
		mode = arm64_field(in, 23, 2);
		offset = arm64_signed_field(in, 15, 7) * (4 << (is_vector ? size : size / 2));
	} else if ((in & 0x3b200000) == 0x38000000) {
		mode = arm64_field(in, 10, 2);
		offset = arm64_signed_field(in, 12, 9);
	} else if ((in & 0x3b000000) == 0x39000000) {
		offset = (int64_t)arm64_field(in, 10, 12) << size;
	} else {
		return;
	}
	struct position at = position_of(path, base, mode == MOVES_BASE_AFTER ? 0 : offset);

	if (mode == MOVES_BASE_AFTER || mode == MOVES_BASE_BEFORE)
		assign(path, base, position_of(path, base, offset));
	/* Only a whole general register can be a saved one. */
	if (is_vector || (is_pair ? size != 2 : size != 3 || arm64_field(in, 23, 1)))
		return;
	transfer(path, arm64_field(in, 0, 5), at, arm64_field(in, 22, 1));
	at.offset += 8;
	if (is_pair)
		transfer(path, arm64_field(in, 10, 5), at, arm64_field(in, 22, 1));
}

/* The other instructions that can write SP, and the one that loads a frame's size. */
static void step_arithmetic(struct path *path, uint32_t in)
{
	unsigned target = arm64_field(in, 0, 5), source = arm64_field(in, 5, 5);
	int64_t sign = arm64_field(in, 30, 1) ? -1 : 1;

	if ((in & 0xbf800000) == 0x91000000) { /* ADD or SUB of an immediate */
		int64_t amount = (int64_t)arm64_field(in, 10, 12) << 12 * arm64_field(in, 22, 1);

		assign(path, target, position_of(path, source, sign * amount));
	} else if ((in & 0xbfe00000) == 0x8b200000) { /* of an extended register */
		bool is_known = arm64_field(in, 16, 5) == path->constant_register &&
				!arm64_field(in, 10, 3);

		assign(path, target,
		       is_known ? position_of(path, source, sign * path->constant) : unknown);
	} else if ((in & 0xff800000) == 0x92000000) { /* AND, which realigns */
		assign(path, target, unknown);
	} else if ((in & 0xffe00000) == 0xd2800000) { /* MOVZ */
		path->constant_register = target;
		path->constant = arm64_field(in, 5, 16);
	} else if (target == path->constant_register) {
		path->constant_register = UNKNOWN;
	}
}

static void branch(struct search *search, const struct path *path, uint64_t target)
{
	if (!inference_add_target(&search->targets, target))
		return;
	search->waiting[search->n_waiting] = *path;
	search->waiting[search->n_waiting++].pc = target;
}

/* Through a PLT's registers, or after an epilogue, it is a tail call. Else it may be a switch. */
static bool is_tail_call(const struct path *path, unsigned number)
{
	return path->saved[SLOT_RETURN].source.from != UNCHANGED || number == X16 || number == X17;
}

static enum outcome step(struct search *search, struct path *path, uint32_t in)
{
	uint64_t here = path->pc;

	path->pc += sizeof(in);
	if (arm64_is_call(in)) {
		path->saved[SLOT_RETURN].source = unknown;
	} else if (in == 0xd65f03c0 || (in & 0xfffffbff) == 0xd65f0bff) { /* RET, RETAA, RETAB */
		return RETURNS;
	} else if ((in & 0xfe000000) == 0xd6000000) { /* BR, and any other jump by a register */
		return is_tail_call(path, arm64_field(in, 5, 5)) ? RETURNS : DEAD_END;
	} else if ((in & 0xfc000000) == 0x14000000) { /* B */
		branch(search, path, here + 4 * arm64_signed_field(in, 0, 26));
		return DEAD_END;
	} else if ((in & 0xff000000) == 0x54000000 ||
		   (in & 0x7e000000) == 0x34000000) { /* B.cond, CBZ */
		branch(search, path, here + 4 * arm64_signed_field(in, 5, 19));
	} else if ((in & 0x7e000000) == 0x36000000) { /* TBZ */
		branch(search, path, here + 4 * arm64_signed_field(in, 5, 14));
	} else if ((in & 0xffe00000) == 0xd4200000 || in <= UINT16_MAX) { /* BRK, UDF */
		return DEAD_END;
	} else {
		step_memory(path, in);
		step_arithmetic(path, in);
	}
	return GOES_ON;
}

static bool rule_of(const struct path *path, struct rule *rule)
{
	int64_t cfa = path->sp.offset;
	struct rule found =
		rule_simple(path->sp.from == SP ? REGISTER_SP : REGISTER_FP, (int32_t)cfa);

	if (path->sp.from == UNKNOWN || cfa < 0 || cfa > INT32_MAX)
		return false;
	for (enum rule_slot slot = 0; slot < SLOTS; slot++) {
		const struct position *source = &path->saved[slot].source;

		if (source->from != UNCHANGED &&
		    (source->from != path->sp.from || source->offset >= cfa ||
		     !rule_set_slot(&found, slot, source->offset - cfa)))
			found.slots[slot] = SLOT_LOST;
	}
	if (found.slots[SLOT_RETURN] == SLOT_LOST)
		return false;
	found.inferred = true;
	found.framed = found.slots[SLOT_RETURN] != SLOT_UNCHANGED &&
		       found.slots[SLOT_FP] + 1 == found.slots[SLOT_RETURN];
	*rule = found;
	return true;
}

bool arm64_infer_from_epilogue(const TallyElf *elf, uint64_t pc, bool returned, struct rule *rule)
{
	struct search search = { .elf = elf };
	struct path path = { .sp.from = SP, .fp.from = FP, .constant_register = UNKNOWN };
	unsigned n_instructions = 0;
	uint32_t in;

	for (enum rule_slot slot = 0; slot < SLOTS; slot++)
		path.saved[slot] = (struct saved){ .source.from = UNCHANGED, .stored_at = unknown };
	if (returned)
		path.saved[SLOT_RETURN].source = unknown;
	branch(&search, &path, pc);
	while (search.n_waiting) {
		enum outcome outcome = GOES_ON;

		path = search.waiting[--search.n_waiting];
		while (outcome == GOES_ON && n_instructions++ < INFERENCE_MAX_INSTRUCTIONS &&
		       fetch(&search, path.pc, &in))
			outcome = step(&search, &path, in);
		if (outcome == RETURNS && rule_of(&path, rule))
			return true;
	}
	return false;
}
