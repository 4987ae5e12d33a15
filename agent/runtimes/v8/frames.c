/*
 * The native walk asks this runtime to step through each frame of V8's code. Afterwards the cookies
 * of all that is cached for those frames are checked in one read, and each frame is replaced with
 * the functions that run in it. Builtins and stubs stay native frames.
 */
#include "agent/runtimes/v8/frames.h"

#include "agent/files/memory.h"
#include "agent/runtimes/v8/step.h"

/* A frame's ID has these below its function's serial number. Its address is the function. */
enum { IS_INLINED = 1, LINE_SHIFT = 1, SERIAL_SHIFT = 24 };

struct js_process {
	struct v8 *v8;
	bool is_readable;
	GArray *stepped; /* a struct stepped for each step of the walk that is being made */
};

/* A frame of V8's code. */
struct stepped {
	struct code_point point;
	bool is_generated;
	bool has_slots; /* it is whole, and laid out as a function's */
	struct js_frame slots;
};

static void free_process(void *state)
{
	struct js_process *js = state;

	v8_free(js->v8);
	g_array_unref(js->stepped);
	g_free(js);
}

static bool has_code(const struct runtime_context *context, const struct record *sample,
		     uint64_t address)
{
	struct process_runtime *runtime = &context->process->runtime;
	struct js_process *js = runtime->state;

	if (!js) {
		runtime->state = js = g_new0(struct js_process, 1);
		runtime->free_state = free_process;
		js->v8 = v8_new((pid_t)context->process->pid, context->state,
				&((const struct v8_file *)runtime->file)->layout);
		js->stepped = g_array_new(false, false, sizeof(struct stepped));
	}
	if (js->v8->sample_ns != (int64_t)sample->time_ns)
		v8_begin_sample(js->v8, (int64_t)sample->time_ns);
	js->is_readable = js->is_readable || memory_read(js->v8->pid, address, &(char){ 0 }, 1);
	return true;
}

static enum step step(const struct runtime_context *context, const struct frame_step *step)
{
	const struct process *process = context->process;
	struct js_process *js = process->runtime.state;
	struct stepped stepped = { step->point, mapping_is_generated(maps_find(
							process->maps, step->point.address)) };
	bool has_frame;
	enum step result = v8_step(js->v8, process, step, &has_frame);

	stepped.has_slots = has_frame && js_frame_read(step->stack, step->now->value[REGISTER_FP],
						       &stepped.slots);
	if (result == STEP_TAKEN)
		g_array_append_val(js->stepped, stepped);
	return result;
}

static void check_cookies(const struct js_process *js)
{
	g_autoptr(GPtrArray) due = g_ptr_array_new();

	for (unsigned i = 0; i < js->stepped->len; i++) {
		const struct stepped *stepped = &g_array_index(js->stepped, struct stepped, i);
		const struct js_site *site = js_site_cached(js->v8, stepped->point.address);
		struct bytecode *bytecode = bytecode_cached(js->v8, stepped->slots.bytecode);

		if (site && site->code)
			cookie_add_if_due(&site->code->cookie, js->v8->sample_ns, due);
		if (bytecode)
			cookie_add_if_due(&bytecode->cookie, js->v8->sample_ns, due);
	}
	cookies_check(js->v8->pid, (struct cookie **)due->pdata, due->len);
}

static void append_function(struct frames *frames, const struct js_function *function,
			    uint32_t line, bool inlined)
{
	frames_append(frames,
		      (struct frame){ FRAME_RUNTIME, RUNTIME_V8, .address = (uintptr_t)function,
				      .id = (uint64_t)function->serial << SERIAL_SHIFT |
					    line << LINE_SHIFT | (inlined ? IS_INLINED : 0) });
}

static void append_unnamed(struct frames *frames)
{
	frames_append(frames, (struct frame){ FRAME_RUNTIME, RUNTIME_V8 });
	frames->gap = TALLY_RUNTIME_GAP(FAILED);
}

/* Code that was first read after the sample may have taken the place of the sample's own. */
static bool was_there(struct v8 *v8, struct js_code *code, const struct stepped *stepped)
{
	if (v8->sample_ns > code->found_ns || !stepped->has_slots ||
	    stepped->slots.closure == code->last_closure)
		return true;
	if (closure_contradicts(v8, &stepped->slots, code->shared))
		return false;
	code->last_closure = stepped->slots.closure;
	return true;
}

static void append_optimised(struct v8 *v8, const struct js_site *site,
			     const struct stepped *stepped, struct frames *frames)
{
	if (!site->depth || !was_there(v8, site->code, stepped)) {
		append_unnamed(frames);
		return;
	}
	for (unsigned i = 0; i < site->depth; i++)
		append_function(frames, site->scopes[i].function, site->scopes[i].line,
				i + 1 < site->depth);
}

static void append_bytecode(struct v8 *v8, uint64_t word, const struct js_frame *slots,
			    struct frames *frames)
{
	const struct bytecode *bytecode = bytecode_at(v8, word, slots);

	if (bytecode)
		append_function(frames, bytecode->function, bytecode_line(v8, bytecode, slots),
				false);
	else
		append_unnamed(frames);
}

/*
 * A builtin's frame can hold an old pointer just where the interpreter's has its bytecode. So an
 * address is the interpreter's only once a frame has proved it.
 */
static bool is_interpreted(struct v8 *v8, struct js_site *site, const struct stepped *stepped)
{
	if (!stepped->has_slots)
		return false;
	if (!stepped->point.returned)
		return !site->code && !closure_is_builtin(v8, stepped->slots.closure);
	if (!site->role && closure_is_builtin(v8, stepped->slots.closure))
		site->role = ROLE_BUILTIN;
	else if (!site->role && closure_owns_bytecode(v8, &stepped->slots))
		site->role = ROLE_INTERPRETER;
	return site->role == ROLE_INTERPRETER;
}

/* `may_be_handler` says that the frame inside this one is a builtin that had no frame. */
static void replace_frame(struct v8 *v8, const struct frame *frame, const struct stepped *stepped,
			  bool may_be_handler, struct frames *frames)
{
	struct js_site *site = js_site_at(v8, frame->address, stepped->is_generated);

	if (js_site_kind(site) == CODE_OPTIMISED) {
		append_optimised(v8, site, stepped, frames);
	} else if (js_site_kind(site) == CODE_BASELINE) {
		/* The frame's own word is of the sample's time, and the code may be newer. */
		append_bytecode(v8, stepped->slots.bytecode ?: site->code->bytecode,
				&stepped->slots, frames);
	} else if (is_interpreted(v8, site, stepped)) {
		/* The time of a bytecode's handler is the function's own. */
		frames->depth -= may_be_handler;
		append_bytecode(v8, stepped->slots.bytecode, &stepped->slots, frames);
	} else if (stepped->has_slots && stepped->point.returned && !site->code && !site->role) {
		append_unnamed(frames);
	} else {
		frames_append(frames, *frame);
	}
}

static void replace_frames(const struct js_process *js, struct frames *frames)
{
	const struct stepped *first = (const struct stepped *)js->stepped->data;
	size_t depth = frames->depth, next = 0;
	g_autofree struct frame *native = g_memdup2(frames->at, depth * sizeof(*native));

	frames->depth = 0;
	for (size_t i = 0; i < depth; i++) {
		if (next == js->stepped->len || native[i].kind != FRAME_NATIVE ||
		    native[i].address != first[next].point.address) {
			frames_append(frames, native[i]);
			continue;
		}
		bool may_be_handler = next == 1 && !first->point.returned && !first->has_slots &&
				      frames->at[frames->depth - 1].kind == FRAME_NATIVE;

		replace_frame(js->v8, &native[i], &first[next++], may_be_handler, frames);
	}
}

/* Frame pointers lead on past the copy, but cannot name what they pass. */
static void cut_at_end_of_copy(struct frames *frames)
{
	for (size_t i = 1; i < frames->depth; i++) {
		if (frames->sp[i - 1] && !frames->sp[i]) {
			frames->depth = i - 1;
			frames->ending = TALLY_ENDING(COPY_END);
		}
	}
}

static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	struct js_process *js = context->process->runtime.state;

	if (!js || !js->stepped->len)
		return;
	if (js->is_readable) {
		cut_at_end_of_copy(frames);
		check_cookies(js);
		replace_frames(js, frames);
	} else {
		frames->gap = TALLY_RUNTIME_GAP(UNREADABLE);
	}
	g_array_set_size(js->stepped, 0);
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	const struct js_function *function = GSIZE_TO_POINTER(frame->address);

	description->function = (struct tally_function){ TALLY_FILE(JS), "", "[js]", 0, "" };
	if (!function)
		return true;
	if (*function->script->path)
		description->function.file = basename(function->script->path);
	description->function.name = function->name;
	description->function.source_file = function->script->path;
	description->function.start_line = function->first_line;
	description->line = (frame->id & ((1U << SERIAL_SHIFT) - 1)) >> LINE_SHIFT;
	description->inlined = frame->id & IS_INLINED;
	return true;
}

static void *new_state(Walkers *walkers)
{
	return pages_new();
}

const struct runtime v8_runtime = { add_frames,	 describe, v8_recognise,
				    new_state,	 g_free,   .has_code = has_code,
				    .step = step };
