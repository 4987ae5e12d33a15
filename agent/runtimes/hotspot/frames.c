/*
 * The native walk asks this runtime to step through each frame of generated code. Afterwards the
 * cookies of all that the walk relied on are checked in one read, and each of those frames is
 * replaced with the methods that run in it.
 */
#include "agent/runtimes/hotspot/frames.h"

#include "agent/runtimes/hotspot/step.h"
#include "agent/runtimes/hotspot/version.h"
#include "tally/base/units.h"

#define RETRY_NS NS_PER_S

/* A frame's ID has these below a serial number. Its address is the method, or the stub's name. */
enum { IS_STUB = 1, IS_INLINED = 2, LINE_SHIFT = 2, SERIAL_SHIFT = 18 };

struct java_process {
	struct jvm *jvm; /* NULL until it has been read */
	int64_t retry_ns;
	bool has_begun; /* the walk of a sample has met generated code */
	GArray *walked; /* the jvm_frame of each step of that walk */
};

static void free_process(void *state)
{
	struct java_process *java = state;

	jvm_free(java->jvm);
	g_array_unref(java->walked);
	g_free(java);
}

static struct jvm *read_jvm(const struct process *process)
{
	const struct hotspot_file *file = (const struct hotspot_file *)process->runtime.file;
	uint64_t symbols[JVM_SYMBOLS];
	struct jvm_layout layout;

	for (size_t i = 0; i < JVM_SYMBOLS; i++)
		symbols[i] = file->symbols[i] + process->runtime.bias;
	return jvm_layout_read((pid_t)process->pid, file->version, symbols, &layout)
		       ? jvm_new((pid_t)process->pid, &layout)
		       : NULL;
}

static bool has_code(const struct runtime_context *context, const struct record *sample,
		     uint64_t address)
{
	struct process_runtime *runtime = &context->process->runtime;
	struct java_process *java = runtime->state;

	if (!java) {
		runtime->state = java = g_new0(struct java_process, 1);
		runtime->free_state = free_process;
		java->walked = g_array_new(false, true, sizeof(struct jvm_frame));
	}
	if (!java->jvm && tally_monotonic_ns() >= java->retry_ns) {
		java->jvm = read_jvm(context->process);
		java->retry_ns = tally_monotonic_ns() + RETRY_NS;
	}
	if (java->jvm && !java->has_begun)
		jvm_begin_sample(java->jvm, (int64_t)sample->time_ns);
	java->has_begun = true;
	return java->jvm && jvm_heap_at(java->jvm, address);
}

static struct jvm_frame *add_walked(struct java_process *java)
{
	g_array_set_size(java->walked, java->walked->len + 1);
	return &g_array_index(java->walked, struct jvm_frame, java->walked->len - 1);
}

static enum step step(const struct runtime_context *context, const struct frame_step *frame_step)
{
	struct java_process *java = context->process->runtime.state;

	return jvm_step(java->jvm, frame_step, add_walked(java));
}

static bool is_generated(const struct jvm *jvm, const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE && frame->mapping && jvm_heap_at(jvm, frame->address);
}

/* No step is made from the last frame that fits, nor from one that frame pointers led to. */
static void add_unwalked(struct java_process *java, const struct frames *frames)
{
	size_t count = 0;

	for (const struct frame *frame = frames->at; frame < frames->at + frames->depth; frame++)
		if (is_generated(java->jvm, frame) && count++ == java->walked->len)
			add_walked(java)->site = site_at(
				java->jvm, frame->address + frame->returned, frame->returned);
}

static void add_method_if_due(const struct jvm *jvm, uint64_t address, GPtrArray *due)
{
	struct method *method = address ? method_cached(jvm, address) : NULL;

	if (method)
		cookie_add_if_due(&method->cookie, jvm->sample_ns, due);
}

static void check_cookies(const struct java_process *java)
{
	g_autoptr(GPtrArray) due = g_ptr_array_new();

	for (unsigned i = 0; i < java->walked->len; i++) {
		const struct jvm_frame *frame = &g_array_index(java->walked, struct jvm_frame, i);
		const struct site *site = frame->site;

		if (!site)
			break;
		cookie_add_if_due(&site->blob->cookie, java->jvm->sample_ns, due);
		add_method_if_due(java->jvm, frame->method, due);
		for (const struct scope *scope = site->scopes; scope < site->scopes + site->depth;
		     scope++)
			if (!scope->method)
				add_method_if_due(java->jvm, scope->method_address, due);
	}
	cookies_check(java->jvm->pid, (struct cookie **)due->pdata, due->len);
}

static struct frame frame_of(const void *named, uint64_t id)
{
	return (struct frame){ FRAME_RUNTIME, RUNTIME_HOTSPOT, .address = (uintptr_t)named,
			       .id = id };
}

static void append_method(struct frames *frames, const struct method *method, uint16_t line,
			  bool inlined)
{
	frames_append(frames, frame_of(method, method->serial << SERIAL_SHIFT | line << LINE_SHIFT |
						       (inlined ? IS_INLINED : 0)));
}

/* A bytecode pointer outside the method shows that another has taken its place since the sample. */
static bool append_interpreted(struct jvm *jvm, const struct jvm_frame *frame, bool returned,
			       struct frames *frames)
{
	const struct method *method = method_at(jvm, frame->method);
	uint64_t offset = NO_BYTECODE;

	for (size_t i = 2; method && i--;)
		if (frame->bytecode_pointers[i] - method->bytecode < method->bytecode_size)
			offset = frame->bytecode_pointers[i] - method->bytecode;
	if (!method || (returned && method->bytecode_size && offset == NO_BYTECODE))
		return false;
	append_method(frames, method, method_line(jvm, method, offset), false);
	return true;
}

static bool append_compiled(struct jvm *jvm, struct site *site, struct frames *frames)
{
	for (struct scope *scope = site->scopes; scope < site->scopes + site->depth; scope++) {
		if (scope->method)
			continue;
		if (!(scope->method = method_at(jvm, scope->method_address)))
			return false;
		scope->line = method_line(jvm, scope->method, scope->bytecode_offset);
	}
	for (unsigned i = 0; i < site->depth; i++)
		append_method(frames, site->scopes[i].method, site->scopes[i].line,
			      i + 1 < site->depth);
	return true;
}

static bool append_generated(struct jvm *jvm, const struct jvm_frame *frame, bool returned,
			     struct frames *frames)
{
	static const struct blob_name method_stub = { 0, "call stub" };

	if (!frame->site || frame->site->blob->cookie.is_stale)
		return false;
	const struct blob *blob = frame->site->blob;
	const struct blob_name *name = blob->kind == BLOB_COMPILED ? &method_stub : blob->name;

	if (frame->method)
		return append_interpreted(jvm, frame, returned, frames);
	if (frame->site->depth)
		return append_compiled(jvm, frame->site, frames);
	frames_append(frames, frame_of(name, name->serial << SERIAL_SHIFT | IS_STUB));
	return true;
}

/* False if the stack has to end at a frame of generated code that could not be understood. */
static bool replace_generated(const struct java_process *java, struct frames *frames)
{
	size_t depth = frames->depth, next = 0;
	g_autofree struct frame *native = g_memdup2(frames->at, depth * sizeof(*native));

	frames->depth = 0;
	for (const struct frame *frame = native; frame < native + depth; frame++) {
		if (!is_generated(java->jvm, frame)) {
			frames_append(frames, *frame);
		} else if (!append_generated(java->jvm,
					     &g_array_index(java->walked, struct jvm_frame, next++),
					     frame->returned, frames)) {
			/*
			 * With no name of its own it would get one from a JIT map, which is older.
			 */
			frames_append(frames, (struct frame){ FRAME_RUNTIME, RUNTIME_HOTSPOT,
							      .mapping = frame->mapping });
			frames->ending = TALLY_ENDING(BAD_FRAME);
			return false;
		}
	}
	return frames->ending != TALLY_ENDING(BAD_FRAME) ||
	       !is_generated(java->jvm, &native[depth - 1]);
}

static void add_frames(const struct runtime_context *context, const struct record *sample,
		       struct frames *frames)
{
	struct java_process *java = context->process->runtime.state;

	if (!java || !java->has_begun)
		return;
	java->has_begun = false;
	if (!java->jvm) {
		frames->gap = TALLY_RUNTIME_GAP(UNREADABLE);
		return;
	}
	add_unwalked(java, frames);
	check_cookies(java);
	if (!replace_generated(java, frames))
		frames->gap = TALLY_RUNTIME_GAP(FAILED);
	g_array_set_size(java->walked, 0);
}

static bool describe(const struct runtime_context *context, const struct frame *frame,
		     struct frame_description *description)
{
	const struct blob_name *stub = GSIZE_TO_POINTER(frame->address);
	const struct method *method = GSIZE_TO_POINTER(frame->address);

	if (!frame->id)
		return false;
	if (frame->id & IS_STUB) {
		description->function =
			(struct tally_function){ TALLY_FILE(JIT), "", "[jit]", 0, stub->text };
		return true;
	}
	const char *file = *method->file ? basename(method->file) : "[java]";

	description->function = (struct tally_function){ .kind = TALLY_FILE(JAVA),
							 .build_id = "",
							 .file = file,
							 .name = method->name,
							 .source_file = method->file,
							 .start_line = method->first_line };
	description->line = (uint16_t)(frame->id >> LINE_SHIFT);
	description->inlined = frame->id & IS_INLINED;
	return true;
}

const struct runtime hotspot_runtime = { add_frames, describe, hotspot_recognise,
					 .has_code = has_code, .step = step };
