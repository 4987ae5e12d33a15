#include "agent/stacks/naming.h"

/* The top two bits of a location's key keep the kinds apart. Both are clear for native code. */
#define KERNEL_KEY (1ULL << 63)
#define RUNTIME_KEY (1ULL << 62)

static struct code_location code_of(const struct stack_sources *sources, const struct frame *frame)
{
	return (struct code_location){ sources->process->pid,
				       frame->mapping,
				       { frame->address, frame->returned } };
}

/* 0 for a frame that has nothing to be known by. */
static uint64_t key_of(const struct stack_sources *sources, const struct frame *frame)
{
	if (frame->kind == FRAME_KERNEL)
		return KERNEL_KEY | frame->address;
	if (frame->kind == FRAME_RUNTIME)
		return RUNTIME_KEY | (uint64_t)frame->runtime << FRAME_ID_BITS | frame->id;
	struct code_location code = code_of(sources, frame);

	return frame->mapping && frame->mapping->binary ? address_key(&code) : 0;
}

/* With no ELF headers there is no ELF address, and a process's own must not leave the host. */
static uint32_t add_unnamed(const struct mapping *mapping, TallyBuilder *builder)
{
	struct tally_function function = { TALLY_FILE(NONE), "", "", 0, "" };

	if (mapping) {
		function.kind = mapping_is_generated(mapping) ? TALLY_FILE(JIT) : TALLY_FILE(USER);
		function.file = mapping->binary ? mapping->binary->name : "[jit]";
	}
	return tally_builder_add_location(builder, 0, &function, 0);
}

/* The locations of a stack so far, innermost first. */
struct located {
	uint32_t *at;
	size_t count;
	bool is_cut;
};

static void push(struct located *stack, uint32_t location)
{
	if (stack->count < TALLY_MAX_STACK_DEPTH)
		stack->at[stack->count++] = location;
	else
		stack->is_cut = true;
}

/*
 * Pushes the calls that were inlined at an address, and returns the line of the function that holds
 * them. They have no start and no address, so that all copies of one share a row on the wire.
 */
static const struct go_line *push_inlined(const AddressCache *cache, const struct go_line *line,
					  struct tally_function function, TallyBuilder *builder,
					  struct located *stack)
{
	function.start = 0;
	for (; line->caller; line = address_cache_line(cache, line->caller)) {
		function.name = line->inlined_name;
		function.source_file = line->file;
		function.start_line = line->start_line;
		push(stack, tally_builder_add_line(builder, 0, &function, 0, line->line, true));
	}
	return line;
}

static uint32_t add_native(const struct stack_sources *sources, const struct frame *frame,
			   uint64_t key, TallyBuilder *builder, struct located *stack)
{
	struct code_location code = code_of(sources, frame);
	const struct address_info *info = address_cache_get(sources->addresses, &code);

	if (!info)
		return add_unnamed(frame->mapping, builder);
	const struct elf_summary *elf = frame->mapping->binary->elf;
	struct tally_function function = { .kind = TALLY_FILE(USER),
					   .build_id = elf->id,
					   .file = frame->mapping->binary->name,
					   .start = info->address - info->into_function,
					   .name = address_cache_name(sources->addresses, info),
					   .mapping = elf->code };
	const struct go_line *line = address_cache_line(sources->addresses, info->go_line);

	if (!line)
		return tally_builder_add_location(builder, key, &function, info->address);
	/* A key stands for one location. */
	if (line->caller)
		key = 0;
	line = push_inlined(sources->addresses, line, function, builder, stack);
	function.source_file = line->file;
	function.start_line = line->start_line;
	return tally_builder_add_line(builder, key, &function, info->address, line->line, false);
}

static uint32_t add_of_runtime(const struct stack_sources *sources, const struct frame *frame,
			       uint64_t key, TallyBuilder *builder)
{
	struct runtime_context context = runtime_set_context(sources->runtimes, frame->runtime,
							     sources->processes, sources->process);
	struct frame_description found;

	found.line = 0;
	found.inlined = false;
	if (!runtimes[frame->runtime]->describe(&context, frame, &found))
		return add_unnamed(frame->mapping, builder);
	return tally_builder_add_line(builder, key, &found.function, 0, found.line, found.inlined);
}

static uint32_t add_location(const struct stack_sources *sources, const struct frame *frame,
			     uint64_t key, TallyBuilder *builder, struct located *stack)
{
	static const struct tally_function guest = { TALLY_FILE(NONE), "", "", 0, "[guest]" };
	static const struct tally_function gap = { TALLY_FILE(NONE), "", "", 0,
						   "[native frames missing]" };

	switch (frame->kind) {
	case FRAME_KERNEL:
		return kernel_stack_add_location(sources->kernel, frame->address, key, builder);
	case FRAME_GUEST:
		return tally_builder_add_location(builder, 0, &guest, 0);
	case FRAME_GAP:
		return tally_builder_add_location(builder, 0, &gap, 0);
	case FRAME_RUNTIME:
		return add_of_runtime(sources, frame, key, builder);
	default:
		return add_native(sources, frame, key, builder, stack);
	}
}

/* Where the kernel's symbols are hidden all its frames are alike, and one says as much. */
static bool repeats_hidden_kernel(const struct frame *frame)
{
	return frame->kind == FRAME_KERNEL &&
	       frame->address + frame->returned != frame[-1].address + frame[-1].returned;
}

size_t name_frames(const struct stack_sources *sources, struct frames *frames,
		   TallyBuilder *builder, uint32_t *locations)
{
	uint64_t keys[TALLY_MAX_STACK_DEPTH];
	size_t depth = frames->depth;
	struct located stack = { locations };

	for (size_t i = 0; i < depth; i++) {
		keys[i] = key_of(sources, &frames->at[i]);
		tally_builder_expect_location(builder, keys[i]);
	}
	for (size_t i = 0; i < depth; i++) {
		const struct frame *frame = &frames->at[i];
		uint32_t location =
			keys[i] ? tally_builder_find_location(builder, keys[i]) : TALLY_NO_LOCATION;

		if (location == TALLY_NO_LOCATION)
			location = add_location(sources, frame, keys[i], builder, &stack);
		if (!i || location != locations[stack.count - 1] || !repeats_hidden_kernel(frame))
			push(&stack, location);
	}
	if (stack.is_cut)
		frames->ending = TALLY_ENDING(DEPTH);
	return stack.count;
}
