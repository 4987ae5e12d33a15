/*
 * Names come from the kernel, an address at a time, where it can be asked. Elsewhere all of
 * /proc/kallsyms is read and kept.
 */
#include "agent/symbols/kernel.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/symbols/kernel_lookup.h"
#include "tally/base/file.h"

#define MAX_GENERATED 4096
#define MAX_ANSWERS 4096
#define MAX_PROGRAM_FUNCTIONS 256
/* For code that was made before the agent started, where it may not ask for the length. */
#define ASSUMED_LENGTH 4096
#define MODULES_CHECK_US (2 * G_USEC_PER_SEC)

struct code {
	uint64_t start, length;
	const struct kallsyms_object *object; /* NULL if the kernel generated it as it ran */
	char name[];
};

struct Kernel {
	GMutex lock;
	KernelLookup *lookup; /* NULL where the file is read */
	struct kernel_bounds bounds;
	Kallsyms *symbols; /* with a lookup, it has no functions */
	char *modules;	   /* their names and addresses when the symbols were read */
	int64_t checked_us;
	GTree *generated; /* of code, by its start */
	GTree *answers;	  /* the same, for the functions that the lookup has found */
	GTree *recent;	  /* its other answers, which hold only until the next refresh */
};

static int compare_addresses(const void *left, const void *right, void *unused)
{
	return (left > right) - (left < right);
}

static void *key_of(uint64_t address)
{
	return GSIZE_TO_POINTER(address);
}

static void empty_tree(GTree **tree)
{
	g_clear_pointer(tree, g_tree_unref);
	*tree = g_tree_new_full(compare_addresses, NULL, NULL, g_free);
}

Kernel *kernel_new(void)
{
	Kernel *kernel = g_new0(Kernel, 1);

	g_mutex_init(&kernel->lock);
	empty_tree(&kernel->generated);
	empty_tree(&kernel->answers);
	empty_tree(&kernel->recent);
	return kernel;
}

void kernel_free(Kernel *kernel)
{
	if (!kernel)
		return;
	kallsyms_free(kernel->symbols);
	g_free(kernel->modules);
	g_tree_unref(kernel->generated);
	g_tree_unref(kernel->answers);
	g_tree_unref(kernel->recent);
	kernel_lookup_free(kernel->lookup);
	g_mutex_clear(&kernel->lock);
	g_free(kernel);
}

GMutexLocker *kernel_lock(Kernel *kernel)
{
	return g_mutex_locker_new(&kernel->lock);
}

static struct code *add_code(GTree *tree, const struct code *head, const char *name)
{
	size_t size = strnlen(name, NAME_LIST_NAME_SIZE - 1) + 1;
	struct code *code = g_malloc(sizeof(*code) + size);

	*code = *head;
	g_strlcpy(code->name, name, size);
	g_tree_insert(tree, key_of(code->start), code);
	return code;
}

static const struct code *find_code(GTree *tree, uint64_t address)
{
	GTreeNode *after = g_tree_upper_bound(tree, key_of(address));
	GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(tree);
	const struct code *code = node ? g_tree_node_value(node) : NULL;

	return code && address - code->start < code->length ? code : NULL;
}

void kernel_add_generated(Kernel *kernel, uint64_t address, uint32_t length, const char *name)
{
	kernel_remove_generated(kernel, address);
	if (g_tree_nnodes(kernel->generated) < MAX_GENERATED)
		add_code(kernel->generated, &(struct code){ address, length }, name);
}

void kernel_remove_generated(Kernel *kernel, uint64_t address)
{
	g_tree_remove(kernel->generated, key_of(address));
}

static void add_listed(void *context, uint64_t address, const char *name)
{
	Kernel *kernel = context;

	if (!g_tree_lookup(kernel->generated, key_of(address)))
		kernel_add_generated(kernel, address, ASSUMED_LENGTH, name);
}

static void measure_program(Kernel *kernel, int fd)
{
	uint64_t addresses[MAX_PROGRAM_FUNCTIONS] = { 0 };
	uint32_t lengths[MAX_PROGRAM_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_PROGRAM_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)addresses,
				      .nr_jited_func_lens = MAX_PROGRAM_FUNCTIONS,
				      .jited_func_lens = (uintptr_t)lengths };
	union bpf_attr ask = { .info = { fd, sizeof(info), (uintptr_t)&info } };

	if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &ask, sizeof(ask.info)) != 0)
		return;
	for (size_t i = 0; i < MAX_PROGRAM_FUNCTIONS && lengths[i]; i++) {
		struct code *code = g_tree_lookup(kernel->generated, key_of(addresses[i]));

		if (code)
			code->length = lengths[i];
	}
}

/* Seccomp filters lie among BPF programs and have no symbol, so a program's length matters. */
static void measure_programs(Kernel *kernel)
{
	const size_t size = offsetof(union bpf_attr, open_flags);
	union bpf_attr ask = { .start_id = 0 };

	for (int i = 0;
	     i < MAX_GENERATED && syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &ask, size) == 0; i++) {
		ask = (union bpf_attr){ .prog_id = ask.next_id };
		int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &ask, size);

		if (fd >= 0) {
			measure_program(kernel, fd);
			close(fd);
		}
	}
}

static void read_id(const char *path, char id[TALLY_ELF_ID_SIZE])
{
	g_autoptr(GBytes) notes = tally_file_read(path, "notes", 64 * KIB, NULL);

	if (notes)
		tally_elf_id_in_notes(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes), id);
}

static void read_file(Kernel *kernel, const char *modules)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char buffer[8 * KIB];

	/* stdio would ask for a quarter of what the kernel can give at once. */
	if (file)
		setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	kernel->symbols = kallsyms_read(file, modules, add_listed, kernel);
	if (file)
		fclose(file);
	kernel->bounds.text = kallsyms_text(kernel->symbols);
	if (g_tree_nnodes(kernel->generated))
		measure_programs(kernel);
}

static void read_symbols(Kernel *kernel, const char *modules)
{
	struct kallsyms_object *object;

	if (!kernel->symbols)
		kernel->lookup = kernel_lookup_new(&kernel->bounds);
	empty_tree(&kernel->answers);
	kallsyms_free(kernel->symbols);
	if (kernel->lookup) {
		kernel->symbols = kallsyms_new(modules);
		object = kallsyms_object(kernel->symbols, 0);
		object->base = kernel->bounds.start;
		object->end = kernel->bounds.end;
	} else {
		read_file(kernel, modules);
	}
	read_id("/sys/kernel/notes", kallsyms_object(kernel->symbols, 0)->id);
	for (size_t i = 1; (object = kallsyms_object(kernel->symbols, i)); i++) {
		g_autofree char *path =
			g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", object->name);

		read_id(path, object->id);
	}
}

/* /proc/modules without the columns that change while a module stays. */
static char *steady_part(const char *modules)
{
	GString *steady = g_string_new(NULL);
	unsigned column = 0;

	for (const char *at = modules; *at; at++) {
		column = *at == '\n' ? 0 : column + (*at == ' ');
		if (column != 2 && column != 3)
			g_string_append_c(steady, *at);
	}
	return g_string_free(steady, false);
}

/* No record tells of a module's loading, and reading the file takes 50 ms or more. */
void kernel_refresh(Kernel *kernel)
{
	int64_t now_us = g_get_monotonic_time();

	if (kernel->symbols && now_us - kernel->checked_us < MODULES_CHECK_US)
		return;
	g_autoptr(GBytes) file = tally_file_read("/proc/modules", "module list", MIB, NULL);
	const char *modules = file && g_bytes_get_size(file) ? g_bytes_get_data(file, NULL) : "";
	char *steady = steady_part(modules);

	if (g_strcmp0(steady, kernel->modules) != 0)
		read_symbols(kernel, modules);
	empty_tree(&kernel->recent);
	g_free(kernel->modules);
	kernel->modules = steady;
	kernel->checked_us = g_get_monotonic_time();
}

static bool holds(const struct kallsyms_object *object, uint64_t address)
{
	return object && object->base && address >= object->base && address < object->end;
}

static void place_in_object(struct kernel_frame *frame, const struct kallsyms_object *object,
			    uint64_t address, uint64_t start, const char *name)
{
	frame->lasting = true;
	frame->offset = address - object->base;
	frame->function = (struct tally_function){ TALLY_FILE(KERNEL), object->id, object->name,
						   start, name };
}

static void place_generated(struct kernel_frame *frame, const char *name)
{
	frame->function.file = "[bpf]";
	frame->function.name = name;
}

static void find_in_file(Kernel *kernel, uint64_t address, struct kernel_frame *frame)
{
	uint64_t start;
	const struct kallsyms_object *object =
		kallsyms_find(kernel->symbols, address, &start, frame->name);
	const struct code *code = object ? NULL : find_code(kernel->generated, address);

	if (object)
		place_in_object(frame, object, address, start, frame->name);
	else if (code)
		place_generated(frame, code->name);
}

static const struct code *add_answer(GTree **tree, const struct code *head, const char *name)
{
	if (g_tree_nnodes(*tree) == MAX_ANSWERS)
		empty_tree(tree);
	return add_code(*tree, head, name);
}

/* The name is "" for an address that has none. */
static const struct code *ask_kernel(Kernel *kernel, uint64_t address)
{
	struct kernel_symbol symbol;
	bool found = kernel_lookup_find(kernel->lookup, address, &symbol);

	while (found && kallsyms_is_padding(symbol.name))
		found = kernel_lookup_find(kernel->lookup, symbol.start - 1, &symbol);
	if (found) {
		const struct kallsyms_object *object =
			symbol.module[0] ? kallsyms_module(kernel->symbols, symbol.module)
					 : kallsyms_object(kernel->symbols, 0);
		struct code head = { symbol.start, symbol.length };

		if (holds(object, symbol.start)) {
			head.object = object;
			return add_answer(&kernel->answers, &head, symbol.name);
		}
		if (!symbol.module[0] && g_str_has_prefix(symbol.name, "bpf_"))
			return add_answer(&kernel->recent, &head, symbol.name);
	}
	return add_answer(&kernel->recent, &(struct code){ address, 1 }, "");
}

/* Records come before the lookup, since they also tell of programs that have gone by now. */
static void find_by_lookup(Kernel *kernel, uint64_t address, struct kernel_frame *frame)
{
	const struct code *code = find_code(kernel->generated, address);

	code = code ?: find_code(kernel->answers, address);
	code = code ?: find_code(kernel->recent, address);
	code = code ?: ask_kernel(kernel, address);
	if (code->object)
		place_in_object(frame, code->object, address, code->start - code->object->base,
				code->name);
	else if (code->name[0])
		place_generated(frame, code->name);
}

void kernel_find(Kernel *kernel, uint64_t address, struct kernel_frame *frame)
{
	const struct kallsyms_object *core =
		kernel->symbols ? kallsyms_object(kernel->symbols, 0) : NULL;

	if (!core || (core->base && !holds(core, address)))
		kernel_refresh(kernel);
	frame->lasting = false;
	frame->offset = 0;
	frame->function = (struct tally_function){ TALLY_FILE(KERNEL), "", "[kernel]", 0, "" };
	if (kernel->lookup)
		find_by_lookup(kernel, address, frame);
	else
		find_in_file(kernel, address, frame);
}

uint64_t kernel_anchor(Kernel *kernel, const char *id, const char *symbol)
{
	char running[TALLY_ELF_ID_SIZE] = "";

	read_id("/sys/kernel/notes", running);
	if (!id[0] || strcmp(id, running) != 0)
		return 0;
	kernel_refresh(kernel);
	if (strcmp(symbol, "_stext") == 0)
		return kallsyms_object(kernel->symbols, 0)->base;
	return strcmp(symbol, "_text") == 0 ? kernel->bounds.text : 0;
}
