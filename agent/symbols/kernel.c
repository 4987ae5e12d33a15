#include "agent/symbols/kernel.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tally/base/file.h"

#define MAX_GENERATED 4096
#define MAX_PROGRAM_FUNCTIONS 256
/* For code that was made before the agent started, where it may not ask for the length. */
#define ASSUMED_LENGTH 4096
#define MODULES_CHECK_US (2 * G_USEC_PER_SEC)

struct generated {
	uint64_t length;
	char name[];
};

struct Kernel {
	GMutex lock;
	Kallsyms *symbols;
	char *modules; /* their names and addresses when the symbols were read */
	int64_t checked_us;
	GTree *generated; /* by address */
};

static int compare_addresses(const void *left, const void *right, void *unused)
{
	return (left > right) - (left < right);
}

static void *key_of(uint64_t address)
{
	return GSIZE_TO_POINTER(address);
}

Kernel *kernel_new(void)
{
	Kernel *kernel = g_new0(Kernel, 1);

	g_mutex_init(&kernel->lock);
	kernel->generated = g_tree_new_full(compare_addresses, NULL, NULL, g_free);
	return kernel;
}

void kernel_free(Kernel *kernel)
{
	if (!kernel)
		return;
	kallsyms_free(kernel->symbols);
	g_free(kernel->modules);
	g_tree_unref(kernel->generated);
	g_mutex_clear(&kernel->lock);
	g_free(kernel);
}

GMutexLocker *kernel_lock(Kernel *kernel)
{
	return g_mutex_locker_new(&kernel->lock);
}

void kernel_add_generated(Kernel *kernel, uint64_t address, uint32_t length, const char *name)
{
	size_t size = strnlen(name, NAME_LIST_NAME_SIZE - 1) + 1;

	kernel_remove_generated(kernel, address);
	if (g_tree_nnodes(kernel->generated) == MAX_GENERATED)
		return;
	struct generated *code = g_malloc(sizeof(*code) + size);

	code->length = length;
	g_strlcpy(code->name, name, size);
	g_tree_insert(kernel->generated, key_of(address), code);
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
		struct generated *code = g_tree_lookup(kernel->generated, key_of(addresses[i]));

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

static void read_symbols(Kernel *kernel, const char *modules)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	struct kallsyms_object *object;
	char buffer[8 * KIB];

	/* stdio would ask for a quarter of what the kernel can give at once. */
	if (file)
		setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	kallsyms_free(kernel->symbols);
	kernel->symbols = kallsyms_read(file, modules, add_listed, kernel);
	if (file)
		fclose(file);
	read_id("/sys/kernel/notes", kallsyms_object(kernel->symbols, 0)->id);
	for (size_t i = 1; (object = kallsyms_object(kernel->symbols, i)); i++) {
		g_autofree char *path =
			g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", object->name);

		read_id(path, object->id);
	}
	if (g_tree_nnodes(kernel->generated))
		measure_programs(kernel);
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

/* No record tells of a module's loading, and reading the symbols takes 50 ms or more. */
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
	g_free(kernel->modules);
	kernel->modules = steady;
	kernel->checked_us = g_get_monotonic_time();
}

static const struct generated *find_generated(const Kernel *kernel, uint64_t address)
{
	GTreeNode *after = g_tree_upper_bound(kernel->generated, key_of(address));
	GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(kernel->generated);
	const struct generated *code = node ? g_tree_node_value(node) : NULL;

	return code && address - (uintptr_t)g_tree_node_key(node) < code->length ? code : NULL;
}

void kernel_find(Kernel *kernel, uint64_t address, struct kernel_frame *frame)
{
	const struct kallsyms_object *core =
		kernel->symbols ? kallsyms_object(kernel->symbols, 0) : NULL;
	uint64_t start = 0;

	if (!core || (core->base && (address < core->base || address >= core->end)))
		kernel_refresh(kernel);
	const struct kallsyms_object *object =
		kallsyms_find(kernel->symbols, address, &start, frame->name);
	const struct generated *code = object ? NULL : find_generated(kernel, address);

	frame->lasting = object;
	frame->offset = object ? address - object->base : 0;
	frame->function = (struct tally_function){
		.kind = TALLY_FILE(KERNEL),
		.build_id = object ? object->id : "",
		.file = object ? object->name
			: code ? "[bpf]"
			       : "[kernel]",
		.start = start,
		.name = object ? frame->name
			: code ? code->name
			       : "",
	};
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
	return strcmp(symbol, "_text") == 0 ? kallsyms_text(kernel->symbols) : 0;
}
