#include "agent/stacks/kernel_stack.h"

#include "agent/unwind/walk.h"

#define MAX_RECORDED_OBJECTS 1024
#define RECORDED_KERNEL "[kernel.kallsyms]"

/* The kernel or a module, where it lay when a file was recorded. */
struct recorded {
	uint64_t start, end;
	uint64_t base;	  /* what its offsets count from */
	uint64_t running; /* where that is in the running kernel, if it is the same one; or 0 */
	char name[64];
};

struct KernelStack {
	Kernel *kernel;
	GArray *recorded; /* NULL for live records */
};

static const char *const without_user_stack[] = { "do_exit", "load_elf_binary", NULL };

KernelStack *kernel_stack_new(Kernel *kernel, bool live)
{
	KernelStack *stack = g_new(KernelStack, 1);

	stack->kernel = kernel;
	stack->recorded = live ? NULL : g_array_new(false, false, sizeof(struct recorded));
	return stack;
}

void kernel_stack_free(KernelStack *stack)
{
	g_clear_pointer(&stack->recorded, g_array_unref);
	g_free(stack);
}

static void add_recorded(KernelStack *stack, const struct record_mmap *map)
{
	struct recorded object = { map->start, map->start + MIN(map->length, ~map->start),
				   map->start };
	g_autofree char *name = g_path_get_basename(map->path);
	char id[TALLY_ELF_ID_SIZE];

	g_strlcpy(object.name, name, sizeof(object.name));
	/* The path ends in the name of a symbol, and the offset is that symbol's address. */
	if (g_str_has_prefix(map->path, RECORDED_KERNEL)) {
		tally_elf_id_format(map->build_id, map->build_id_length, id);
		g_strlcpy(object.name, "[kernel]", sizeof(object.name));
		object.base = map->file_offset;
		object.running =
			kernel_anchor(stack->kernel, id, map->path + strlen(RECORDED_KERNEL));
	}
	g_array_append_val(stack->recorded, object);
}

void kernel_stack_apply(KernelStack *stack, const struct record *record)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = kernel_lock(stack->kernel);

	if (stack->recorded) {
		if (record->type == PERF_RECORD_MMAP2 &&
		    stack->recorded->len < MAX_RECORDED_OBJECTS)
			add_recorded(stack, &record->mmap);
	} else if (record->type == PERF_RECORD_KSYMBOL && record->ksymbol.removed) {
		kernel_remove_generated(stack->kernel, record->ksymbol.address);
	} else if (record->type == PERF_RECORD_KSYMBOL) {
		kernel_add_generated(stack->kernel, record->ksymbol.address, record->ksymbol.length,
				     record->ksymbol.name);
	}
}

static void find_recorded(KernelStack *stack, uint64_t address, struct kernel_frame *frame)
{
	const struct recorded *object = NULL;

	/* From the last, since an old perf gives the kernel a range that takes in its modules. */
	for (guint i = stack->recorded->len; !object && i-- > 0;) {
		object = &g_array_index(stack->recorded, struct recorded, i);
		if (address < object->start || address >= object->end)
			object = NULL;
	}
	if (object && object->running) {
		kernel_find(stack->kernel, address - object->base + object->running, frame);
		if (strcmp(frame->function.file, object->name) == 0)
			return;
	}
	frame->lasting = true;
	frame->offset =
		object && object->base && address >= object->base ? address - object->base : 0;
	frame->function = (struct tally_function){ TALLY_FILE(KERNEL), "",
						   object ? object->name : "[kernel]", 0, "" };
}

static void find(KernelStack *stack, uint64_t address, struct kernel_frame *frame)
{
	if (stack->recorded)
		find_recorded(stack, address, frame);
	else
		kernel_find(stack->kernel, address, frame);
}

uint32_t kernel_stack_add_location(KernelStack *stack, uint64_t address, uint64_t key,
				   TallyBuilder *builder)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = kernel_lock(stack->kernel);
	struct kernel_frame frame;

	find(stack, address, &frame);
	return tally_builder_add_location(builder, frame.lasting ? key : 0, &frame.function,
					  frame.offset);
}

void kernel_stack_add_frames(const struct record *sample, struct frames *frames)
{
	size_t length;
	const uint64_t *chain = walk_chain(&sample->sample, PERF_CONTEXT_KERNEL, &length);

	if (!length && (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL) {
		chain = &sample->sample.ip;
		length = 1;
	}
	for (size_t i = 0; i < MIN(length, TALLY_MAX_STACK_DEPTH / 2); i++)
		frames->at[frames->depth++] = (struct frame){ .kind = FRAME_KERNEL,
							      .returned = i > 0,
							      .address = chain[i] - (i > 0) };
}

bool kernel_stack_is_one_function(KernelStack *stack, uint64_t address, uint64_t other)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = kernel_lock(stack->kernel);
	struct kernel_frame frame;

	find(stack, address, &frame);

	g_autofree char *file = g_strdup(frame.function.file);
	uint64_t start = frame.function.start;

	find(stack, other, &frame);
	return frame.function.start == start && g_strcmp0(frame.function.file, file) == 0;
}

bool kernel_stack_is_in_exit_or_exec(KernelStack *stack, const struct frames *frames)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = kernel_lock(stack->kernel);
	struct kernel_frame frame;

	for (size_t i = frames->depth; i-- > 0;) {
		find(stack, frames->at[i].address, &frame);
		if (g_strv_contains(without_user_stack, frame.function.name))
			return true;
	}
	return false;
}
