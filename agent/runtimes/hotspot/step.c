#include "agent/runtimes/hotspot/step.h"

#include "tally/base/units.h"

/* The slots of an interpreted frame, in bytes below its frame pointer. */
enum { CALLER_SP_SLOT = 8, LAST_SP_SLOT = 16, METHOD_SLOT = 24, BYTECODE_SLOT = 64 };
/* While the interpreter builds or drops a frame, these hold the values of its slots. */
enum { RAX = 0, RBX = 3, R13 = 13 };

#define WORD 8
#define MAX_STUB_FRAME_BYTES (2 * KIB)
#define MAX_STUB_BYTES (8 * KIB)

static uint64_t value_of(const struct frame_step *step, unsigned number)
{
	return registers_has(step->now, number) ? step->now->value[number] : 0;
}

static uint64_t word_at(const struct frame_step *step, uint64_t address)
{
	uint64_t word = 0;

	stack_copy_read(step->stack, address, &word);
	return word;
}

/* A return address in other code is left for the walk to check. */
static enum step go_to(struct jvm *jvm, const struct frame_step *step, uint64_t pc, uint64_t sp,
		       uint64_t fp)
{
	if (jvm_heap_at(jvm, pc) && !site_at(jvm, pc, true))
		return STEP_IMPOSSIBLE;
	registers_set(step->caller, REGISTER_RETURN, pc);
	registers_set(step->caller, REGISTER_SP, sp);
	registers_set(step->caller, REGISTER_FP, fp);
	return STEP_TAKEN;
}

/* `end` is just above the return address. Java code is only ever called by generated code. */
static enum step leave_frame(struct jvm *jvm, const struct frame_step *step, uint64_t end,
			     bool fp_is_saved, bool is_java)
{
	uint64_t pc;

	if (end <= value_of(step, REGISTER_SP))
		return STEP_IMPOSSIBLE;
	if (!stack_copy_read(step->stack, end - WORD, &pc))
		return STEP_PAST_COPY;
	if (is_java && !jvm_heap_at(jvm, pc))
		return STEP_IMPOSSIBLE;
	return go_to(jvm, step, pc, end,
		     fp_is_saved ? word_at(step, end - 2 * WORD) : value_of(step, REGISTER_FP));
}

/* Whether `pc` follows a call to somewhere from `first` to `last`. */
static bool returns_from(struct jvm *jvm, uint64_t pc, uint64_t first, uint64_t last)
{
	const struct site *site = jvm_heap_at(jvm, pc) ? site_at(jvm, pc, true) : NULL;

	return site && site->call_target >= first && site->call_target <= last;
}

/*
 * Most such stubs keep a frame pointer, some have no frame, and those that hash or encrypt save the
 * frame pointer and then use it for data. Nothing says which, so the call itself is looked for.
 */
static enum step leave_unsized(struct jvm *jvm, const struct frame_step *step,
			       const struct blob *blob)
{
	uint64_t sp = value_of(step, REGISTER_SP), fp = value_of(step, REGISTER_FP);
	uint64_t pc = step->point.address;

	if (step->point.returned ||
	    (fp - sp < MAX_STUB_FRAME_BYTES &&
	     returns_from(jvm, word_at(step, fp + WORD), blob->start, blob->end)))
		return leave_frame(jvm, step, fp + 2 * WORD, true, false);
	/* A dispatch stub has no frame, and the call to it may have been patched since. */
	for (uint64_t at = sp;
	     g_str_has_prefix(blob->name->text, "StubRoutines") && at < sp + MAX_STUB_FRAME_BYTES;
	     at += WORD)
		if (returns_from(jvm, word_at(step, at), pc - MAX_STUB_BYTES, pc))
			return leave_frame(jvm, step, at + WORD, at > sp, true);
	return leave_frame(jvm, step, sp + WORD, false, false);
}

/*
 * A call from compiled code moves the stack pointer to add arguments, so the frame has the old one.
 */
static enum step leave_interpreted(struct jvm *jvm, const struct frame_step *step,
				   struct jvm_frame *frame)
{
	uint64_t sp = value_of(step, REGISTER_SP), fp = value_of(step, REGISTER_FP);
	bool interrupted = !step->point.returned;

	if (fp < sp)
		return STEP_IMPOSSIBLE;
	frame->method =
		fp - METHOD_SLOT >= sp ? word_at(step, fp - METHOD_SLOT) : value_of(step, RBX);
	frame->bytecode_pointers[0] = interrupted ? value_of(step, R13) : 0;
	frame->bytecode_pointers[1] =
		fp - BYTECODE_SLOT >= sp ? word_at(step, fp - BYTECODE_SLOT) : 0;

	enum step result = leave_frame(jvm, step, fp + 2 * WORD, true, true);

	if (result == STEP_TAKEN)
		registers_set(step->caller, REGISTER_SP,
			      fp == sp ? value_of(step, R13) : word_at(step, fp - CALLER_SP_SLOT));
	return result;
}

/*
 * Between the start of a call and the building of its frame, and again as it returns, the frame
 * pointer is the caller's. An interpreted caller shows that by its last stack pointer, which is
 * set only during a call. If it is the direct caller, the time is counted as its own.
 */
static bool fp_is_innermost(struct jvm *jvm, const struct frame_step *step)
{
	uint64_t sp = value_of(step, REGISTER_SP), fp = value_of(step, REGISTER_FP);

	if (fp < sp || fp % WORD)
		return false;
	if (fp - METHOD_SLOT < sp)
		return true;
	uint64_t last_sp = word_at(step, fp - LAST_SP_SLOT);

	/* From version 22 it counts words from the frame pointer. */
	if ((int64_t)last_sp < 0)
		last_sp = fp + last_sp * WORD;
	return (!last_sp || last_sp == sp || last_sp == value_of(step, R13) ||
		last_sp == value_of(step, RBX)) &&
	       method_at(jvm, word_at(step, fp - METHOD_SLOT));
}

/*
 * Compiled code or C++ has called the interpreter, which has the return address in one of two
 * places.
 */
static enum step leave_unbuilt(struct jvm *jvm, const struct frame_step *step)
{
	uint64_t sp = value_of(step, REGISTER_SP), caller_sp = value_of(step, R13);
	uint64_t pc = jvm_heap_at(jvm, word_at(step, sp)) ? word_at(step, sp) : value_of(step, RAX);

	if (caller_sp - sp >= step->stack->size || !jvm_heap_at(jvm, pc))
		return STEP_IMPOSSIBLE;
	return go_to(jvm, step, pc, caller_sp, value_of(step, REGISTER_FP));
}

/* The JVM sends a frame whose code it has discarded to a handler, and keeps the true address. */
static struct site *find_site(struct jvm *jvm, const struct frame_step *step)
{
	bool returned = step->point.returned;
	struct site *site = site_at(jvm, step->point.address + returned, returned);

	if (!site || !site->is_deopt_handler)
		return site;
	struct site *original = site_at(
		jvm, word_at(step, value_of(step, REGISTER_SP) + site->blob->original_pc_offset),
		true);

	return original && original->blob == site->blob ? original : NULL;
}

enum step jvm_step(struct jvm *jvm, const struct frame_step *step, struct jvm_frame *frame)
{
	const struct site *site = frame->site = find_site(jvm, step);
	uint64_t sp = value_of(step, REGISTER_SP);

	if (!site)
		return STEP_IMPOSSIBLE;
	const struct blob *blob = site->blob;
	bool is_java = blob->kind != BLOB_STUB;

	if (blob->kind == BLOB_INTERPRETER)
		return step->point.returned || fp_is_innermost(jvm, step)
			       ? leave_interpreted(jvm, step, frame)
			       : leave_unbuilt(jvm, step);
	switch (site->state) {
	case STATE_BARE:
		return leave_frame(jvm, step, sp + WORD, false, is_java);
	case STATE_FP_PUSHED:
		return leave_frame(jvm, step, sp + 2 * WORD, true, is_java);
	case STATE_UNSIZED:
		return leave_unsized(jvm, step, blob);
	default:
		return leave_frame(jvm, step, sp + blob->frame_bytes, site->state == STATE_COMPLETE,
				   is_java);
	}
}
