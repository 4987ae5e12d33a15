#include "agent/runtimes/python/frames.h"

#include "agent/runtimes/interpreter/frames.h"
#include "agent/runtimes/python/lines.h"
#include "agent/runtimes/python/notes.h"
#include "agent/runtimes/python/version.h"

G_STATIC_ASSERT(sizeof(struct python_target) <= WALK_DETAIL_WORDS * sizeof(uint64_t));

static struct python_target target_in(const struct runtime_file *file, uint64_t bias)
{
	struct python_target target = ((const struct python_file *)file)->target;

	target.runtime_state += bias;
	target.code_type += bias;
	return target;
}

static void aim(const struct runtime_file *file, uint64_t bias, struct walk_target *walk_target)
{
	struct python_target target = target_in(file, bias);

	memcpy(walk_target->details, &target, sizeof(target));
}

static void complete(Codes *codes, void *unread, const struct process_runtime *runtime, pid_t tid)
{
	struct python_target target = target_in(runtime->file, runtime->bias);

	python_complete_note(codes, unread, &target, tid);
}

static uint32_t find_line(const struct code *code, uint32_t position)
{
	struct line_table lines = { code->lines, code->lines_size, code->lines_format };

	return lines_find(&lines, code->first_line, position);
}

static const struct interpreter python = { TALLY_FILE(PYTHON), "[python]", complete, find_line };

const struct runtime python_runtime = {
	.add_frames = interpreter_add_frames,
	.describe = interpreter_describe,
	.recognise = python_recognise,
	.new_state = interpreter_new_state,
	.free_state = interpreter_free_state,
	.aim = aim,
	.take_note = python_take_note,
	.interpreter = &python,
	.command = "python",
};
