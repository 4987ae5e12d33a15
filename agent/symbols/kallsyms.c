/*
 * The file gives no sizes, so a function ends where the next symbol begins, or with its object's
 * code. It cannot be read at an offset either, so the names are kept.
 */
#include "agent/symbols/kallsyms.h"

#define MAX_KALLSYMS_BYTES (6 * MIB)
#define PAGE_BYTES 4096

struct function {
	uint32_t offset, name;
};

struct Kallsyms {
	GPtrArray *objects;
	NameList *names;
	size_t n_functions;
	uint64_t text;
	struct kallsyms_object *latest; /* a module's symbols come together */
};

static void free_object(void *pointer)
{
	struct kallsyms_object *object = pointer;

	g_free(object->name);
	g_array_unref(object->functions);
	g_free(object);
}

static void add_object(Kallsyms *kallsyms, const char *name, uint64_t base, uint64_t size)
{
	struct kallsyms_object *object = g_new0(struct kallsyms_object, 1);

	object->name = g_strdup(name);
	object->base = base;
	object->end = base + size;
	object->functions = g_array_new(false, false, sizeof(struct function));
	g_ptr_array_add(kallsyms->objects, object);
}

/* A line is "NAME SIZE USERS DEPENDENTS STATE ADDRESS". */
static void add_modules(Kallsyms *kallsyms, const char *modules)
{
	g_auto(GStrv) lines = g_strsplit(modules, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, " ", 7);

		if (g_strv_length(fields) >= 6)
			add_object(kallsyms, fields[0], g_ascii_strtoull(fields[5], NULL, 16),
				   g_ascii_strtoull(fields[1], NULL, 10));
	}
}

struct kallsyms_object *kallsyms_object(const Kallsyms *kallsyms, size_t index)
{
	return index < kallsyms->objects->len ? kallsyms->objects->pdata[index] : NULL;
}

struct kallsyms_object *kallsyms_module(Kallsyms *kallsyms, const char *name)
{
	for (size_t i = 1; !kallsyms->latest || strcmp(kallsyms->latest->name, name) != 0; i++)
		if (!(kallsyms->latest = kallsyms_object(kallsyms, i)))
			break;
	return kallsyms->latest;
}

bool kallsyms_is_padding(const char *name)
{
	return name[0] == '$' || (name[0] == '_' && (g_str_has_prefix(name, "__pfx_") ||
						     g_str_has_prefix(name, "__cfi_")));
}

static void add_function(Kallsyms *kallsyms, struct kallsyms_object *object, uint64_t address,
			 const char *name)
{
	GArray *functions = object->functions;
	struct function function = { .offset = (uint32_t)(address - object->base) };

	if (!object->base || address < object->base || address >= object->end ||
	    function.offset != address - object->base || kallsyms_is_padding(name))
		return;
	/* The kernel lists first the alias that it prefers. */
	if (functions->len &&
	    g_array_index(functions, struct function, functions->len - 1).offset == function.offset)
		return;
	/* With symbols left out, those before them would seem to cover their code. */
	if (name_list_bytes(kallsyms->names) + kallsyms->n_functions * sizeof(function) >
	    MAX_KALLSYMS_BYTES) {
		object->end = object == kallsyms_object(kallsyms, 0) ? address : object->base;
		return;
	}
	function.name = name_list_add(kallsyms->names, name);
	g_array_append_val(functions, function);
	kallsyms->n_functions++;
}

static void add_kernel_symbol(Kallsyms *kallsyms, uint64_t address, const char *name)
{
	struct kallsyms_object *kernel = kallsyms_object(kallsyms, 0);

	if (name[0] == '_' && strcmp(name, "_text") == 0) {
		kallsyms->text = address;
	} else if (name[0] == '_' && strcmp(name, "_stext") == 0) {
		kernel->base = address;
		kernel->end = UINT64_MAX;
	} else if (name[0] == '_' && strcmp(name, "_etext") == 0) {
		kernel->end = MIN(kernel->end, address);
	} else {
		add_function(kallsyms, kernel, address, name);
	}
}

/* A line is "ADDRESS TYPE NAME", and then "\t[MODULE]" unless it is the kernel's own. */
static void parse_line(Kallsyms *kallsyms, char *line, kallsyms_generated generated, void *context)
{
	uint64_t address = 0;

	for (; g_ascii_isxdigit(*line); line++)
		address = address << 4 | (*line <= '9' ? *line - '0' : (*line & 7) + 9);
	if (!address || line[0] != ' ' || !line[1] || !strchr("tTwW", line[1]) || line[2] != ' ')
		return;
	char *name = line + 3, *end = name + strcspn(name, "\t\n");
	char *module = end[0] == '\t' && end[1] == '[' ? end + 2 : NULL;

	*end = '\0';
	if (!module) {
		add_kernel_symbol(kallsyms, address, name);
		return;
	}
	*strchrnul(module, ']') = '\0';
	if (strcmp(module, "bpf") == 0 || g_str_has_prefix(module, "__builtin__"))
		generated(context, address, name);
	else if (kallsyms_module(kallsyms, module))
		add_function(kallsyms, kallsyms->latest, address, name);
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

/* A module's size counts its data, which may lie elsewhere, with another's code in between. */
static void finish_module(struct kallsyms_object *module)
{
	GArray *functions = module->functions;

	g_array_sort(functions, compare_functions);
	uint64_t last =
		functions->len
			? g_array_index(functions, struct function, functions->len - 1).offset
			: 0;

	module->end = MIN(module->end, ((module->base + last) | (PAGE_BYTES - 1)) + 1);
}

Kallsyms *kallsyms_new(const char *modules)
{
	Kallsyms *kallsyms = g_new0(Kallsyms, 1);

	kallsyms->objects = g_ptr_array_new_with_free_func(free_object);
	kallsyms->names = name_list_new();
	add_object(kallsyms, "[kernel]", 0, 0);
	add_modules(kallsyms, modules);
	return kallsyms;
}

Kallsyms *kallsyms_read(FILE *file, const char *modules, kallsyms_generated generated,
			void *context)
{
	Kallsyms *kallsyms = kallsyms_new(modules);
	char line[2 * NAME_LIST_NAME_SIZE];

	while (file && fgets(line, sizeof(line), file))
		parse_line(kallsyms, line, generated, context);
	for (size_t i = 1; i < kallsyms->objects->len; i++)
		finish_module(kallsyms_object(kallsyms, i));
	return kallsyms;
}

void kallsyms_free(Kallsyms *kallsyms)
{
	if (!kallsyms)
		return;
	g_ptr_array_unref(kallsyms->objects);
	name_list_free(kallsyms->names);
	g_free(kallsyms);
}

uint64_t kallsyms_text(const Kallsyms *kallsyms)
{
	return kallsyms->text;
}

const struct kallsyms_object *kallsyms_find(const Kallsyms *kallsyms, uint64_t address,
					    uint64_t *start, char name[NAME_LIST_NAME_SIZE])
{
	const struct kallsyms_object *object;

	for (size_t i = 0; (object = kallsyms_object(kallsyms, i)); i++)
		if (object->base && address >= object->base && address < object->end)
			break;
	if (!object)
		return NULL;
	const struct function *function = (const void *)object->functions->data;

	*start = address - object->base;
	name[0] = '\0';
	for (size_t count = object->functions->len; count > 1; count -= count / 2)
		if (function[count / 2].offset <= *start)
			function += count / 2;
	if (object->functions->len && function->offset <= *start) {
		*start = function->offset;
		name_list_get(kallsyms->names, function->name, name);
	}
	return object;
}
