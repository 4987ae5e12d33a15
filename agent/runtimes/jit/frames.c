#include "agent/runtimes/jit/frames.h"

/* A frame in generated code is the function on the latest line of the JIT map that covers it. */
static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	JitMap *map = NULL;

	for (struct frame *frame = frames->at; frame < frames->at + frames->depth; frame++) {
		if (frame->kind != FRAME_NATIVE || !frame->mapping ||
		    !mapping_is_generated(frame->mapping))
			continue;
		if (!map && !(map = processes_jit_map(context->processes, context->process)))
			return;
		frame->id = jit_map_find(map, frame->address);
		if (frame->id) {
			frame->kind = FRAME_RUNTIME;
			frame->runtime = RUNTIME_JIT_MAP;
		}
	}
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	description->function =
		(struct tally_function){ TALLY_FILE(JIT), "", "[jit]", 0, description->name };
	return jit_map_read_name(jit_last_map(context->process->jit), frame->id, frame->address,
				 description->name);
}

/* CPython's trampoline is `sub $8, %rsp; call *%rcx; add $8, %rsp; ret`. */
void jit_find_rule(Processes *processes, struct process *process, struct code_point point,
		   struct rule *rule)
{
	if (MACHINE != EM_X86_64 || !point.returned)
		return;
	/* Naming each sample's frames keeps an open map up to date. */
	const JitMap *map = (process->jit ? jit_last_map(process->jit) : NULL)
				    ?: processes_jit_map(processes, process);

	if (!map || !jit_map_has_trampoline(map, point.address))
		return;
	*rule = rule_simple(REGISTER_SP, 16);
	rule_set_slot(rule, SLOT_RETURN, -8);
	rule->inferred = true;
}

const struct runtime jit_runtime = { add_frames, describe };
