#include "agent/runtimes/jit/frames.h"

/* A frame in generated code is the function on the latest line of the JIT map that covers it. */
static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	JitMap *map = NULL, *inherited = NULL;

	for (struct frame *frame = frames->at; frame < frames->at + frames->depth; frame++) {
		if (frame->kind != FRAME_NATIVE || !frame->mapping ||
		    !mapping_is_generated(frame->mapping))
			continue;
		if (!map && !inherited) {
			map = processes_jit_map(context->processes, context->process);
			inherited = process_inherited_jit_map(context->process);
			/* To read one map, the other may have had to go. */
			map = map ? jit_last_map(context->process->jit) : NULL;
		}
		if (!map && !inherited)
			return;
		frame->id = (map ? jit_map_find(map, frame->address) : 0)
				    ?: inherited ? jit_map_find(inherited, frame->address)
						 : 0;
		if (frame->id) {
			frame->kind = FRAME_RUNTIME;
			frame->runtime = RUNTIME_JIT_MAP;
		}
	}
}

static bool read_name(const Jit *jit, const struct frame *frame, char *name)
{
	return jit && jit_last_map(jit) &&
	       jit_map_read_name(jit_last_map(jit), frame->id, frame->address, name);
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	description->function =
		(struct tally_function){ TALLY_FILE(JIT), "", "[jit]", 0, description->name };
	return read_name(context->process->jit, frame, description->name) ||
	       read_name(context->process->inherited_jit, frame, description->name);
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
