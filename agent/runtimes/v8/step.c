#include "agent/runtimes/v8/step.h"

/* In the place of a context, a stub's frame has twice a small number. */
#define MAX_FRAME_MARKER 256
/* A builtin with no frame may have pushed this many words. */
#define MAX_PUSHED_WORDS 8

bool js_frame_read(const struct stack_copy *stack, uint64_t fp, struct js_frame *frame)
{
	*frame = (struct js_frame){ 0 };
	if (!stack_copy_read(stack, fp - 8, &frame->context) || frame->context < MAX_FRAME_MARKER ||
	    !stack_copy_read(stack, fp - 16, &frame->closure))
		return false;
	stack_copy_read(stack, fp - 32, &frame->bytecode);
	stack_copy_read(stack, fp - 40, &frame->bytecode_offset);
	frame->feedback[0] = frame->bytecode_offset;
	stack_copy_read(stack, fp - 48, &frame->feedback[1]);
	return v8_is_object(frame->closure);
}

static bool may_be_v8s(const struct process *process, const struct mapping *mapping)
{
	return mapping &&
	       (mapping_is_generated(mapping) || mapping->binary == process->runtime.binary);
}

/* Whether the word may be a return address into a JavaScript function. */
static bool returns_to_script(struct v8 *v8, const struct process *process, uint64_t word)
{
	const struct mapping *mapping = maps_find(process->maps, word);
	const struct js_site *site = NULL;

	if (may_be_v8s(process, mapping))
		site = mapping_is_generated(mapping) ? js_site_at(v8, word - 1, true)
						     : js_site_cached(v8, word - 1);
	return site && (js_site_kind(site) != CODE_OTHER || site->role == ROLE_INTERPRETER);
}

/*
 * Where an interrupted function has its return address, if rbp is still its caller's; else 0.
 * A frame's unused slots hold old return addresses, so the words alone cannot tell.
 */
static uint64_t find_frameless_return(struct v8 *v8, const struct process *process,
				      const struct frame_step *step)
{
	uint64_t sp = step->now->value[REGISTER_SP], fp = step->now->value[REGISTER_FP], word;
	const struct js_site *site =
		js_site_at(v8, step->point.address,
			   mapping_is_generated(maps_find(process->maps, step->point.address)));
	struct js_frame frame;

	if (js_site_kind(site) != CODE_OTHER) {
		uint64_t slot = sp + 8 * (uint64_t)site->pushed_words;

		return site->may_lack_frame && stack_copy_read(step->stack, slot, &word) &&
				       may_be_v8s(process, maps_find(process->maps, word))
			       ? slot
			       : 0;
	}
	/* If rbp is a stub's or a builtin's, it hardly matters whether that is this one. */
	if (site->code || !js_frame_read(step->stack, fp, &frame) ||
	    closure_is_builtin(v8, frame.closure))
		return 0;
	for (uint64_t slot = sp; slot < MIN(sp + 8 * MAX_PUSHED_WORDS, fp - 16); slot += 8)
		if (stack_copy_read(step->stack, slot, &word) &&
		    returns_to_script(v8, process, word))
			return slot;
	return 0;
}

enum step v8_step(struct v8 *v8, const struct process *process, const struct frame_step *step,
		  bool *has_frame)
{
	uint64_t fp = step->now->value[REGISTER_FP], slot = 0, address;

	*has_frame = false;
	if (!registers_has(step->now, REGISTER_FP) || fp % 8)
		return STEP_IMPOSSIBLE;
	if (!step->point.returned)
		slot = find_frameless_return(v8, process, step);
	*has_frame = !slot;
	if (!slot) {
		slot = fp + 8;
		if (!stack_copy_read(step->stack, fp, &fp))
			return fp < step->now->value[REGISTER_SP] ? STEP_IMPOSSIBLE
								  : STEP_PAST_COPY;
	}
	if (!stack_copy_read(step->stack, slot, &address))
		return STEP_PAST_COPY;
	registers_set(step->caller, REGISTER_RETURN, address);
	registers_set(step->caller, REGISTER_SP, slot + 8);
	registers_set(step->caller, REGISTER_FP, fp);
	return STEP_TAKEN;
}
