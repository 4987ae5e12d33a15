#include "agent/runtimes/ruby/frames.h"

#include "agent/runtimes/interpreter/frames.h"
#include "agent/runtimes/ruby/version.h"

/* YJIT saves three registers as it is entered, and up to a dozen more around a call. */
#define YJIT_SAVED_WORDS 3
#define YJIT_MAX_WORDS 16

G_STATIC_ASSERT(sizeof(struct ruby_target) <= WALK_DETAIL_WORDS * sizeof(uint64_t));

static void aim(const struct runtime_file *file, uint64_t bias, struct walk_target *walk_target)
{
	struct ruby_target target = ((const struct ruby_file *)file)->target;

	target.context_index += bias;
	target.symbols += bias;
	memcpy(walk_target->details, &target, sizeof(target));
}

/*
 * As in the backtraces of Ruby 3.4: "block in Array#each". Functions are merged by name, so code
 * outside a named class goes by its file too.
 */
char *ruby_name(const struct function_texts *texts)
{
	const char *in = g_strrstr(texts->name, " in "), *method = in ? in + 4 : texts->name;
	bool has_owner =
		*texts->owner && *method != '<' && g_unichar_isupper(g_utf8_get_char(texts->owner));

	if (!*texts->name || (!has_owner && !*texts->path))
		return g_strdup(texts->name);
	if (!has_owner)
		return g_strdup_printf("%s (%s)", texts->name, basename(texts->path));
	return g_strdup_printf("%.*s%s%c%s", (int)(method - texts->name), texts->name, texts->owner,
			       texts->note->is_singleton ? '.' : '#', method);
}

static void take_note(void *codes, const struct note_header *note, size_t size)
{
	functions_take_note(codes, note, size, ruby_name);
}

/* The names of C functions lie in files, which a forked worker may not have touched. */
static void complete(Codes *codes, void *unread, const struct process_runtime *runtime, pid_t tid)
{
	functions_complete_note(codes, unread, tid, ruby_name);
}

static bool has_code(const struct runtime_context *context, const struct record *sample,
		     uint64_t address)
{
	return true;
}

/*
 * All of YJIT's code runs in one frame, which holds only saved registers. So the first word that
 * points into Ruby's own code is its return address.
 */
static enum step step(const struct runtime_context *context, const struct frame_step *step)
{
	const struct process *process = context->process;
	uint64_t sp = step->now->value[REGISTER_SP], word;

	for (unsigned i = step->point.returned ? YJIT_SAVED_WORDS : 0; i < YJIT_MAX_WORDS; i++) {
		if (!stack_copy_read(step->stack, sp + 8 * i, &word))
			return STEP_PAST_COPY;
		const struct mapping *mapping = maps_find(process->maps, word);

		if (!mapping || mapping->binary != process->runtime.binary)
			continue;
		registers_set(step->caller, REGISTER_RETURN, word);
		registers_set(step->caller, REGISTER_SP, sp + 8 * i + 8);
		if (registers_has(step->now, REGISTER_FP))
			registers_set(step->caller, REGISTER_FP, step->now->value[REGISTER_FP]);
		/* Where it keeps a frame pointer, it has saved its caller's. */
		if (step->now->value[REGISTER_FP] == sp + 8 * i - 8 &&
		    stack_copy_read(step->stack, sp + 8 * i - 8, &word))
			registers_set(step->caller, REGISTER_FP, word);
		return STEP_TAKEN;
	}
	return STEP_IMPOSSIBLE;
}

static const struct interpreter ruby = { TALLY_FILE(RUBY), "[ruby]", complete };

const struct runtime ruby_runtime = {
	.add_frames = interpreter_add_frames,
	.describe = interpreter_describe,
	.recognise = ruby_recognise,
	.new_state = interpreter_new_state,
	.free_state = interpreter_free_state,
	.aim = aim,
	.take_note = take_note,
	.interpreter = &ruby,
	.command = "ruby",
	.has_code = has_code,
	.step = step,
};
