#include "agent/stacks/acquire.h"

#include "agent/process/interleave.h"
#include "agent/runtimes/jit/frames.h"
#include "agent/stacks/precise.h"
#include "agent/unwind/walk.h"

/*
 * The C library keeps no frame pointer, and musl has no unwind tables, so a walk can stop a frame
 * or two short of the entry. One that stops in these, or in the caller of `main`, has lost nothing
 * of the program's.
 */
static const char *const starters[] = {
	"__libc_start_call_main",
	"__libc_start_main",
	"libc_start_main_stage2",
	"start_thread",
	/* Go's scheduler runs on a stack of its own, and clears the frame pointer to get there. */
	"runtime.mcall",
	"runtime.clone",
	NULL,
};

struct native_walk {
	struct stack_sources *sources;
	const struct record *sample;
	const struct mapping *last;	/* the next frame is most often in the same one */
	const struct runtime *unwinder; /* NULL unless the process's runtime unwinds its own code */
	struct runtime_context context;
};

static struct code_location locate(struct native_walk *walk, struct code_point point)
{
	const struct process *process = walk->sources->process;

	if (!walk->last || point.address - walk->last->start >= walk->last->end - walk->last->start)
		walk->last = maps_find(process->maps, point.address);
	return (struct code_location){ process->pid, walk->last, point };
}

/* In its body, where its frame is whole. */
static void find_rule_of_loop(struct native_walk *walk, struct rule *rule)
{
	const struct process_runtime *runtime = &walk->sources->process->runtime;
	uint64_t body = runtime->bias + runtime->file->loop_address + runtime->file->loop_size / 2;
	struct code_location code = locate(walk, (struct code_point){ .address = body });
	const struct address_info *info = address_cache_get(walk->sources->addresses, &code);

	*rule = info && info->rule.kind == RULE_SIMPLE ? info->rule
						       : (struct rule){ .kind = RULE_NONE };
	rule->inferred = rule->kind == RULE_SIMPLE;
}

static bool may_be_runtimes_code(const struct process_runtime *runtime,
				 const struct mapping *mapping, const struct rule *rule)
{
	return mapping &&
	       (mapping_is_generated(mapping) || (runtime->file && runtime->file->has_builtins &&
						  mapping->binary == runtime->binary &&
						  (rule->kind == RULE_NONE || rule->inferred)));
}

static bool find_rule(void *context, struct code_point point, struct rule *rule)
{
	struct native_walk *walk = context;
	const struct process_runtime *runtime = &walk->sources->process->runtime;
	struct code_location code = locate(walk, point);

	if (runtime->file && interleave_is_in_loop_frame(runtime->file, code.mapping)) {
		find_rule_of_loop(walk, rule);
		return true;
	}
	const struct address_info *info = address_cache_get(walk->sources->addresses, &code);

	*rule = info ? info->rule : (struct rule){ .kind = RULE_NONE };
	if (walk->unwinder && may_be_runtimes_code(runtime, code.mapping, rule) &&
	    walk->unwinder->has_code(&walk->context, walk->sample, point.address))
		rule->kind = RULE_RUNTIME;
	if (!info && code.mapping && code.mapping->binary && code.mapping->binary->is_overflow)
		walk->sources->process->overflow_pc = point.address;
	if (rule->kind == RULE_NONE && code.mapping && mapping_is_generated(code.mapping))
		jit_find_rule(walk->sources->processes, walk->sources->process, point, rule);
	return code.mapping;
}

static bool find_entry(void *context, struct code_point point, struct cfi_entry *entry,
		       uint64_t *address)
{
	struct native_walk *walk = context;
	struct code_location code = locate(walk, point);

	return address_cache_unwind_entry(walk->sources->addresses, &code, entry, address);
}

static bool follows_call(void *context, struct code_point point)
{
	struct native_walk *walk = context;
	struct code_location code = locate(walk, point);

	return address_cache_follows_call(walk->sources->addresses, &code);
}

static enum step step_in_runtime(void *context, const struct frame_step *step)
{
	struct native_walk *walk = context;

	return walk->unwinder->step(&walk->context, step);
}

static void find_unwinder(struct native_walk *walk)
{
	struct stack_sources *sources = walk->sources;
	const struct runtime_file *file = sources->process->runtime.file;

	if (!sources->runtimes->walkers || !file->is_supported || !runtimes[file->runtime]->step)
		return;
	walk->unwinder = runtimes[file->runtime];
	walk->context = runtime_set_context(sources->runtimes, file->runtime, sources->processes,
					    sources->process);
}

static const char *name_at(struct native_walk *walk, struct code_point point)
{
	struct code_location code = locate(walk, point);
	const struct address_info *info = address_cache_get(walk->sources->addresses, &code);

	return info ? address_cache_name(walk->sources->addresses, info) : "";
}

static Tally__Ending why_unreadable(const Binary *binary)
{
	if (binary->is_overflow)
		return TALLY_ENDING(FILE_LIMIT);
	if (binary->retry_us)
		return TALLY_ENDING(FILE_TIMEOUT);
	return binary->awaits_index ? TALLY_ENDING(INDEX_LIMIT) : TALLY_ENDING(NO_FILE);
}

/* The walk knows only that it could not go on. The last frames may say why, or that it was done. */
static Tally__Ending explain_ending(struct native_walk *walk, const struct walk_frames *walked,
				    Tally__Ending ending)
{
	if (ending == TALLY_ENDING(ROOT) || ending == TALLY_ENDING(DEPTH) ||
	    ending == TALLY_ENDING(MISSING) || ending == TALLY_ENDING(OTHER_STACK))
		return ending;
	const struct code_point *last = &walked->points[walked->depth - 1];

	if (g_strv_contains(starters, name_at(walk, *last)) ||
	    (walked->depth > 1 && strcmp(name_at(walk, last[-1]), "main") == 0 &&
	     strcmp(name_at(walk, *last), "main") != 0))
		return TALLY_ENDING(ROOT);
	struct code_location code = locate(walk, *last);
	const struct process *process = walk->sources->process;

	if (!code.mapping && process->maps_timed_out)
		return TALLY_ENDING(FILE_TIMEOUT);
	if (!code.mapping)
		return maps_are_full(process->maps) ? TALLY_ENDING(FILE_LIMIT) : ending;
	if (mapping_is_generated(code.mapping) ||
	    address_cache_get(walk->sources->addresses, &code))
		return ending;
	return why_unreadable(code.mapping->binary);
}

static Tally__Ending add_native_frames(struct stack_sources *sources, const struct record *sample,
				       uint64_t pc, struct frames *frames)
{
	struct native_walk walk = { sources, sample };
	const struct walk_code code = { &walk, find_rule, find_entry, follows_call,
					step_in_runtime };
	struct walk_frames walked = { .points = sources->walked,
				      .max_depth = TALLY_MAX_STACK_DEPTH - frames->depth };

	if (sources->process->runtime.file) {
		memset(frames->sp, 0, frames->depth * sizeof(*frames->sp));
		walked.sp = frames->sp + frames->depth;
		find_unwinder(&walk);
	}
	Tally__Ending ending = walk_stack(&sample->sample, pc, &code, &walked);

	for (const struct code_point *point = walked.points; point < walked.points + walked.depth;
	     point++)
		frames->at[frames->depth++] =
			(struct frame){ .kind = FRAME_NATIVE,
					.returned = point->returned,
					.address = point->address,
					.mapping = locate(&walk, *point).mapping };
	return explain_ending(&walk, &walked, ending);
}

/* The registers are then those of a program that is no longer there. */
static bool is_leaving_its_program(struct stack_sources *sources, const struct record *sample,
				   uint64_t pc, const struct frames *kernel_frames)
{
	return !sample->sample.stack_bytes &&
	       (sample->sample.stack_asked_bytes || !maps_find(sources->process->maps, pc)) &&
	       kernel_stack_is_in_exit_or_exec(sources->kernel, kernel_frames);
}

static void add_frames_of(enum runtime_id id, struct stack_sources *sources,
			  const struct record *sample, struct frames *frames)
{
	struct runtime_context context =
		runtime_set_context(sources->runtimes, id, sources->processes, sources->process);

	runtimes[id]->add_frames(&context, sample, frames);
}

static void add_language_frames(struct stack_sources *sources, const struct record *sample,
				struct frames *frames)
{
	const struct process_runtime *runtime = &sources->process->runtime;

	if (runtime->file->is_supported)
		add_frames_of(runtime->file->runtime, sources, sample, frames);
	else
		frames->gap = TALLY_RUNTIME_GAP(VERSION);
	if (!frames->gap)
		return;
	/* This is how BPF learns of a process that is older than the capture. */
	runtime_set_follow(sources->runtimes, sample, runtime->file, runtime->bias, true);
	if (!interleave_expects_frames(runtime, frames))
		frames->gap = TALLY_RUNTIME_GAP(NONE);
}

/* Adds the kernel's frames and the native ones. False if there are none of the latter. */
static bool add_machine_frames(struct stack_sources *sources, const struct record *sample,
			       unsigned mode, struct frames *frames)
{
	uint64_t pc, sp;

	/* The interrupt may have come only once the code had entered the kernel. */
	if (!sample->sample.precise || mode != PERF_RECORD_MISC_USER)
		kernel_stack_add_frames(sample, frames);
	if (!walk_user_pc(sample, &pc)) {
		if (!frames->depth || sample->sample.lacks_user_side)
			frames->ending = TALLY_ENDING(MISSING);
		return false;
	}
	if (mode == PERF_RECORD_MISC_KERNEL && is_leaving_its_program(sources, sample, pc, frames))
		return false;
	processes_expect_code(sources->processes, sources->process, sample, pc);
	frames->ending = add_native_frames(sources, sample, pc, frames);
	if (frames->ending == TALLY_ENDING(COPY_END) && walk_user_sp(&sample->sample, &sp))
		processes_fill_stack(sources->processes, sample, sp);
	return true;
}

void acquire_frames(struct stack_sources *sources, const struct record *sample,
		    struct frames *frames)
{
	unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;

	frames->depth = 0;
	frames->gap = TALLY_RUNTIME_GAP(NONE);
	frames->ending = TALLY_ENDING(NO_USER_STACK);
	/* These addresses are a virtual machine's, and would get the names of the host's code. */
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER) {
		frames->at[frames->depth++] = (struct frame){ .kind = FRAME_GUEST };
		return;
	}

	bool has_native = add_machine_frames(sources, sample, mode, frames);

	if (sample->sample.precise && (has_native || mode == PERF_RECORD_MISC_KERNEL))
		precise_set_leaf(sources, sample, frames);
	if (!has_native)
		return;
	if (sources->process->runtime.file && sources->runtimes->walkers)
		add_language_frames(sources, sample, frames);
	add_frames_of(RUNTIME_JIT_MAP, sources, sample, frames);
}
