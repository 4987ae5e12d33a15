/*
 * Rules lead through the copy of the stack, and frame pointers through code that has none. Where
 * the copy ends, the chain that the kernel made by following frame pointers takes over, but only
 * if it passed through the very frame at which the rules stopped.
 */
#include "agent/unwind/walk.h"

/* The default of kernel.perf_event_max_stack, at which a chain stops without a word. */
#define CHAIN_LIMIT 127
#define MAX_SAVED_SP_BYTES 4096
#define MAX_STARTER_BYTES 96

struct walk {
	const struct record_sample *sample;
	const struct walk_code *code;
	struct walk_frames *frames;
	struct stack_copy stack;
	struct registers now;
	struct code_point point;
	struct rule rule;
	bool sp_doubtful; /* an arm64 frame record does not say where its frame ends */
	bool guessed;	  /* some step had no table, so the registers may be wrong */
	/* The frame record that gave the user chain its entry `chain_index`; 0 if none is known. */
	uint64_t chain_fp;
	size_t chain_index;
};

const uint64_t *walk_chain(const struct record_sample *sample, uint64_t context, size_t *length)
{
	size_t first = 0;

	*length = 0;
	while (first < sample->chain_length && sample->chain[first] != context)
		first++;
	if (first++ == sample->chain_length)
		return NULL;
	while (first + *length < sample->chain_length &&
	       sample->chain[first + *length] < (uint64_t)PERF_CONTEXT_MAX)
		++*length;
	return sample->chain + first;
}

static bool sampled_register(const struct record_sample *sample, unsigned number, uint64_t *value)
{
	if (!sample->regs || sample->regs_abi == PERF_SAMPLE_REGS_ABI_NONE ||
	    !(sample->regs_mask >> number & 1))
		return false;
	*value = sample->regs[__builtin_popcountll(sample->regs_mask & ((1ULL << number) - 1))];
	return true;
}

bool walk_user_sp(const struct record_sample *sample, uint64_t *sp)
{
	return sampled_register(sample, machine_sampled_number(REGISTER_SP), sp);
}

bool walk_user_pc(const struct record *sample, uint64_t *pc)
{
	size_t length;
	const uint64_t *chain = walk_chain(&sample->sample, PERF_CONTEXT_USER, &length);

	if (sampled_register(&sample->sample, SAMPLED_PC, pc))
		return *pc != 0; /* the kernel's own workers in a process have cleared registers */
	if (length) {
		*pc = chain[0];
		return *pc != 0;
	}
	*pc = sample->sample.ip;
	return (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

/* Where an address came from, which decides whether a call must be seen to precede it. */
enum origin {
	FROM_REGISTERS, /* it is no return address */
	FROM_TABLE,	/* every step so far was by an unwind table */
	FROM_CHAIN,
	FROM_GUESS,
};

/* Looking means reading the file, once for each address. See confirm_calls() for the rest. */
static bool needs_call(const struct rule *rule, enum origin origin)
{
	if (origin == FROM_REGISTERS || (origin == FROM_TABLE && rule->in_body))
		return false;
	/* The kernel and Go's runtime push return addresses that no call made. */
	return (origin == FROM_GUESS || !rule->is_preemptible) && rule->kind != RULE_SIGNAL &&
	       rule->kind != RULE_ROOT;
}

/* Moves to the frame at `pc`, if there is code there, and a call before it where one is needed. */
static bool enter(struct walk *walk, uint64_t pc, enum origin origin)
{
	bool returned = origin != FROM_REGISTERS;
	struct code_point point = { .address = pc - returned, .returned = returned };
	const struct walk_code *code = walk->code;
	struct rule rule;

	if (!code->rule(code->context, point, &rule) ||
	    (needs_call(&rule, origin) && !code->follows_call(code->context, point)))
		return false;
	walk->point = point;
	walk->rule = rule;
	return true;
}

static bool keep_frame(struct walk *walk)
{
	struct walk_frames *frames = walk->frames;

	if (frames->depth == frames->max_depth)
		return false;
	if (frames->sp)
		frames->sp[frames->depth] = walk->sp_doubtful ? 0 : walk->now.value[REGISTER_SP];
	frames->points[frames->depth++] =
		walk->rule.kind == RULE_SIGNAL
			? (struct code_point){ .address =
						       walk->point.address + walk->point.returned }
			: walk->point;
	return true;
}

static bool find_cfa(const struct walk *walk, uint64_t *cfa)
{
	const struct rule *rule = &walk->rule;

	if (walk->sp_doubtful && rule->cfa_register == REGISTER_SP) {
		*cfa = walk->now.value[REGISTER_FP] - 8 * (int64_t)rule->slots[SLOT_FP];
		return rule->framed;
	}
	*cfa = walk->now.value[rule->cfa_register] + rule->cfa_offset;
	return registers_has(&walk->now, rule->cfa_register);
}

/* Whether a register that the rule calls saved still holds the caller's value. */
static bool is_live(const struct walk *walk, enum rule_slot slot, uint64_t address)
{
	/* Compilers do not say that an epilogue has popped a slot. */
	if (address < walk->stack.address && slot != SLOT_RETURN)
		return true;
	/* Go's table does not say when a prologue has saved the frame pointer. */
	return MACHINE == EM_X86_64 && slot == SLOT_FP && walk->rule.framed &&
	       !walk->point.returned && walk->now.value[REGISTER_FP] != address;
}

static enum step step_simple(const struct walk *walk, struct registers *caller)
{
	uint64_t cfa, value;

	if (!find_cfa(walk, &cfa))
		return STEP_IMPOSSIBLE;
	/* Assembly that finds its frame by a scratch register calls only what leaves that alone. */
	*caller = walk->now;
	caller->known &= SCRATCH_REGISTERS;
	registers_set(caller, REGISTER_SP, cfa);
	for (enum rule_slot slot = 0; slot < SLOTS; slot++) {
		unsigned number = rule_slot_register(slot);
		int64_t words = walk->rule.slots[slot];

		if (words == SLOT_LOST)
			continue;
		if (words == SLOT_UNCHANGED || is_live(walk, slot, cfa + 8 * words)) {
			if (registers_has(&walk->now, number))
				registers_set(caller, number, walk->now.value[number]);
		} else if (stack_copy_read(&walk->stack, cfa + 8 * words, &value)) {
			registers_set(caller, number, value);
		} else if (slot == SLOT_RETURN) {
			return cfa < walk->now.value[REGISTER_SP] ? STEP_IMPOSSIBLE
								  : STEP_PAST_COPY;
		}
	}
	return registers_has(caller, REGISTER_RETURN) ? STEP_TAKEN : STEP_IMPOSSIBLE;
}

/*
 * OpenSSL's assembly keeps the stack pointer that it was called with just below the present one,
 * where no copy reaches. It has that value in its frame too, with only its own data before it.
 */
static uint64_t find_saved_sp(const struct walk *walk)
{
	uint64_t word, pc;

	for (uint64_t at = walk->stack.address; at < walk->stack.address + MAX_SAVED_SP_BYTES &&
						stack_copy_read(&walk->stack, at, &word);
	     at += 8) {
		struct walk trial;

		if (word <= at || !stack_copy_read(&walk->stack, word, &pc))
			continue;
		trial = *walk;
		return enter(&trial, pc, FROM_GUESS) ? word : 0;
	}
	return 0;
}

static enum step step_complex(const struct walk *walk, struct registers *caller)
{
	struct cfi_entry entry;
	struct cfi_row row;
	uint64_t address;

	if (walk->sp_doubtful ||
	    !walk->code->entry(walk->code->context, walk->point, &entry, &address) ||
	    !row_at(&entry, address, &row))
		return STEP_IMPOSSIBLE;
	if (!row_apply(&entry, &row, &walk->stack, &walk->now, caller)) {
		struct stack_copy stack = walk->stack;

		stack.word_below = walk->point.returned ? 0 : find_saved_sp(walk);
		if (!row_apply(&entry, &row, &stack, &walk->now, caller))
			return STEP_IMPOSSIBLE;
	}
	return registers_has(caller, REGISTER_RETURN) ? STEP_TAKEN : STEP_PAST_COPY;
}

static bool load(const struct walk *walk, uint64_t address, unsigned number,
		 struct registers *caller)
{
	caller->known |= 1ULL << number;
	return stack_copy_read(&walk->stack, address, &caller->value[number]);
}

static enum step step_signal(const struct walk *walk, struct registers *caller)
{
	uint64_t sp = walk->now.value[REGISTER_SP];

	if (walk->sp_doubtful)
		return STEP_IMPOSSIBLE;
	return load(walk, sp + SIGNAL_SP, REGISTER_SP, caller) &&
			       load(walk, sp + SIGNAL_FP, REGISTER_FP, caller) &&
			       load(walk, sp + SIGNAL_BASE, REGISTER_BASE, caller) &&
			       load(walk, sp + SIGNAL_RETURN, REGISTER_RETURN, caller) &&
			       stack_copy_read(&walk->stack, sp + SIGNAL_PC, &caller->pc)
		       ? STEP_TAKEN
		       : STEP_PAST_COPY;
}

static enum step step_frame_pointer(const struct walk *walk, struct registers *caller)
{
	uint64_t fp = walk->now.value[REGISTER_FP];

	if (!registers_has(&walk->now, REGISTER_FP) || !fp || fp % 8)
		return STEP_IMPOSSIBLE;
	registers_set(caller, REGISTER_SP, fp + 16);
	return load(walk, fp, REGISTER_FP, caller) && load(walk, fp + 8, REGISTER_RETURN, caller)
		       ? STEP_TAKEN
		       : STEP_PAST_COPY;
}

static enum step step_runtime(const struct walk *walk, struct registers *caller)
{
	return walk->code->step(
		walk->code->context,
		&(struct frame_step){ walk->point, &walk->stack, &walk->now, caller });
}

static enum step (*const steps[])(const struct walk *, struct registers *) = {
	[RULE_NONE] = step_frame_pointer, [RULE_SIMPLE] = step_simple,
	[RULE_COMPLEX] = step_complex,	  [RULE_SIGNAL] = step_signal,
	[RULE_RUNTIME] = step_runtime,
};

/*
 * Go on arm64 keeps a frame's record a word below its stack pointer, so the innermost is not in
 * the copy. It leads to the same place in the caller.
 */
static void pass_record_below_copy(struct walk *walk, struct registers *caller)
{
	if (MACHINE != EM_AARCH64 || !walk->rule.framed || walk->chain_index != 1 ||
	    walk->chain_fp != walk->stack.address - 8)
		return;
	walk->chain_fp = caller->value[REGISTER_SP] - 8;
	walk->chain_index++;
	registers_set(caller, REGISTER_FP, walk->chain_fp);
}

static Tally__Ending why_not_entered(const struct walk *walk, uint64_t pc)
{
	struct rule rule;

	if (walk->guessed ||
	    walk->code->rule(walk->code->context, (struct code_point){ .address = pc }, &rule))
		return TALLY_ENDING(BAD_FRAME);
	/* Some runtimes mark a thread's first frame with a return address of 0. */
	return pc ? TALLY_ENDING(NO_FILE) : TALLY_ENDING(ROOT);
}

/* Moves to the caller by the current rule. If it cannot, `*ending` says why. */
static bool advance(struct walk *walk, Tally__Ending *ending)
{
	enum rule_kind kind = walk->rule.kind;
	bool doubted = kind == RULE_NONE || kind == RULE_RUNTIME || walk->rule.inferred;
	bool returned = kind != RULE_SIGNAL;
	uint64_t sp = walk->now.value[REGISTER_SP];
	struct registers caller = { 0 };
	enum step step = steps[kind](walk, &caller);

	*ending = kind == RULE_NONE	   ? TALLY_ENDING(NO_RULE)
		  : step == STEP_PAST_COPY ? TALLY_ENDING(COPY_END)
					   : TALLY_ENDING(BAD_FRAME);
	if (step != STEP_TAKEN)
		return false;
	pass_record_below_copy(walk, &caller);
	if (returned) {
		caller.pc = machine_strip(caller.value[REGISTER_RETURN]);
		/* Only an interrupted frame can have no size, so no walk loops. */
		if (caller.value[REGISTER_SP] < sp + walk->point.returned)
			return false;
		/* The call overwrote arm64's link register. On x86-64 the column is the PC. */
		if (MACHINE == EM_AARCH64)
			caller.known &= ~(1ULL << REGISTER_RETURN);
	}
	enum origin origin = doubted || walk->guessed ? FROM_GUESS : FROM_TABLE;

	if (!enter(walk, caller.pc, returned ? origin : FROM_REGISTERS)) {
		*ending = doubted ? TALLY_ENDING(NO_RULE) : why_not_entered(walk, caller.pc);
		return false;
	}
	walk->sp_doubtful = MACHINE == EM_AARCH64 && kind == RULE_NONE;
	walk->guessed |= doubted;
	walk->now = caller;
	return true;
}

static bool may_be_framed(const struct rule *rule)
{
	return rule->framed || rule->kind == RULE_NONE;
}

/* The place in the user chain of the current frame's caller. 0 if the chain does not have it. */
static size_t find_splice(const struct walk *walk, size_t length)
{
	uint64_t fp = walk->chain_fp, cfa;

	if (!walk->chain_index || !may_be_framed(&walk->rule) ||
	    !registers_has(&walk->now, REGISTER_FP))
		return 0;
	if (walk->rule.framed &&
	    (!find_cfa(walk, &cfa) ||
	     cfa + 8 * (int64_t)walk->rule.slots[SLOT_FP] != walk->now.value[REGISTER_FP]))
		return 0;
	for (size_t i = walk->chain_index; i <= length; i++) {
		if (fp == walk->now.value[REGISTER_FP])
			return i;
		if (!stack_copy_read(&walk->stack, fp, &fp))
			break;
	}
	return 0;
}

static bool chain_is_full(const struct record_sample *sample)
{
	size_t frames = 0;

	for (size_t i = 0; i < sample->chain_length; i++)
		frames += sample->chain[i] < (uint64_t)PERF_CONTEXT_MAX;
	return frames >= CHAIN_LIMIT;
}

/*
 * Past a frame that keeps no frame pointer the chain skips callers, or is garbage. A strict walk
 * stops there. One that was asked for frame pointers takes all that lies in code.
 */
static Tally__Ending follow_chain(struct walk *walk, size_t first, bool strict,
				  Tally__Ending ending)
{
	size_t length;
	const uint64_t *chain = walk_chain(walk->sample, PERF_CONTEXT_USER, &length);

	walk->sp_doubtful = true;
	for (size_t i = first; walk->rule.kind != RULE_ROOT; i++) {
		if (walk->rule.kind == RULE_OTHER_STACK)
			return TALLY_ENDING(OTHER_STACK);
		if (i >= length)
			return chain_is_full(walk->sample) ? TALLY_ENDING(DEPTH) : ending;
		if ((strict && !may_be_framed(&walk->rule)) ||
		    !enter(walk, machine_strip(chain[i]),
			   strict && !walk->rule.framed ? FROM_GUESS : FROM_CHAIN))
			return ending;
		if (!keep_frame(walk))
			return TALLY_ENDING(DEPTH);
	}
	return TALLY_ENDING(ROOT);
}

/*
 * musl's starters never return, so no rule can be inferred for them. But their frames are small,
 * and if the first return address above one is the entry's, none was missed. On x86-64 the ABI
 * puts every return address 8 past a multiple of 16.
 */
static bool enter_root_nearby(struct walk *walk)
{
	const uint64_t stride = MACHINE == EM_X86_64 ? 16 : 8, sp = walk->now.value[REGISTER_SP];
	uint64_t pc;

	if (walk->rule.kind != RULE_NONE || walk->rule.is_preemptible || !walk->point.returned ||
	    walk->sp_doubtful)
		return false;
	for (uint64_t at = stride - 8;
	     at < MAX_STARTER_BYTES && stack_copy_read(&walk->stack, sp + at, &pc); at += stride) {
		struct walk trial = *walk;

		if (!enter(&trial, machine_strip(pc), FROM_GUESS))
			continue;
		if (trial.rule.kind == RULE_ROOT)
			*walk = trial;
		walk->sp_doubtful = walk->rule.kind == RULE_ROOT;
		break;
	}
	return walk->rule.kind == RULE_ROOT;
}

static Tally__Ending follow_rules(struct walk *walk)
{
	Tally__Ending ending = TALLY_ENDING(ROOT);
	size_t length;

	while (walk->rule.kind != RULE_ROOT) {
		if (walk->rule.kind == RULE_OTHER_STACK)
			return TALLY_ENDING(OTHER_STACK);
		bool advanced = advance(walk, &ending);

		if (!advanced && walk->rule.inferred && ending != TALLY_ENDING(COPY_END)) {
			walk->rule = (struct rule){ .kind = RULE_NONE };
			continue;
		}
		if (!advanced && !enter_root_nearby(walk))
			break;
		if (!keep_frame(walk))
			return TALLY_ENDING(DEPTH);
	}
	if (walk->rule.kind == RULE_ROOT)
		return TALLY_ENDING(ROOT);
	if (ending != TALLY_ENDING(COPY_END) && ending != TALLY_ENDING(NO_RULE))
		return ending;
	walk_chain(walk->sample, PERF_CONTEXT_USER, &length);

	size_t splice = find_splice(walk, length);

	if (splice)
		return follow_chain(walk, splice, true, ending);
	/* A signal's handler was on a stack of its own. */
	return ending == TALLY_ENDING(COPY_END) && !walk->point.returned &&
			       walk->now.value[REGISTER_SP] - walk->stack.address > UINT16_MAX
		       ? TALLY_ENDING(OTHER_STACK)
		       : ending;
}

/*
 * A wrong table can yield any word of the stack. If that points into the body of a function and
 * follows no call, the function's frame is not there, and the walk all but never goes on to the
 * root. So only a walk that tables did not take to the root has these calls looked for.
 */
static Tally__Ending confirm_calls(const struct walk *walk, Tally__Ending ending)
{
	const struct walk_code *code = walk->code;
	struct walk_frames *frames = walk->frames;

	for (size_t i = 1; i < frames->depth; i++) {
		struct code_point point = frames->points[i];
		struct rule rule;

		if (point.returned && code->rule(code->context, point, &rule) && rule.in_body &&
		    !code->follows_call(code->context, point)) {
			frames->depth = i;
			return TALLY_ENDING(BAD_FRAME);
		}
	}
	return ending;
}

static bool load_registers(struct walk *walk)
{
	const struct record_sample *sample = walk->sample;
	uint64_t value;

	if (sample->regs_abi != PERF_SAMPLE_REGS_ABI_64 || !sample->stack_asked_bytes)
		return false;
	for (unsigned number = 0; number < REGISTERS; number++)
		if (sampled_register(sample, machine_sampled_number(number), &value))
			registers_set(&walk->now, number, value);
	walk->chain_index = registers_has(&walk->now, REGISTER_FP);
	walk->chain_fp = walk->now.value[REGISTER_FP];
	walk->stack = (struct stack_copy){ walk->now.value[REGISTER_SP], sample->stack,
					   sample->stack ? sample->stack_bytes : 0 };
	return registers_has(&walk->now, REGISTER_SP);
}

Tally__Ending walk_stack(const struct record_sample *sample, uint64_t pc,
			 const struct walk_code *code, struct walk_frames *frames)
{
	struct walk walk = {
		.sample = sample, .code = code, .frames = frames, .point.address = pc
	};
	bool mapped = enter(&walk, pc, FROM_REGISTERS), has_registers = load_registers(&walk);

	if (!keep_frame(&walk))
		return TALLY_ENDING(DEPTH);
	if (!mapped)
		return TALLY_ENDING(NO_FILE);
	Tally__Ending ending = has_registers ? follow_rules(&walk)
					     : follow_chain(&walk, 1, false, TALLY_ENDING(NO_RULE));

	if (ending != TALLY_ENDING(ROOT) && frames->depth == 1 && !walk.stack.size)
		return TALLY_ENDING(MISSING);
	return walk.rule.kind == RULE_ROOT && !walk.sp_doubtful && !walk.guessed
		       ? ending
		       : confirm_calls(&walk, ending);
}
