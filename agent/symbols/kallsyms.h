/* The functions of the kernel and its modules, as /proc/kallsyms listed them at one time. */
#pragma once

#include <stdio.h>

#include "agent/symbols/name_list.h"
#include "tally/elf/elf.h"

typedef struct Kallsyms Kallsyms;

/* The kernel itself, or one module. */
struct kallsyms_object {
	char *name;
	char id[TALLY_ELF_ID_SIZE]; /* the caller's to fill in */
	uint64_t base, end;
	GArray *functions;
};

/* Gets each symbol of code that the kernel made as it ran, such as a BPF program. */
typedef void (*kallsyms_generated)(void *context, uint64_t address, const char *name);

/* The objects alone, from the text of /proc/modules. The kernel's own has no place yet. */
Kallsyms *kallsyms_new(const char *modules);
/* Like kallsyms_new(), with their functions. Symbols that are hidden, as zeros, are left out. */
Kallsyms *kallsyms_read(FILE *file, const char *modules, kallsyms_generated generated,
			void *context);
void kallsyms_free(Kallsyms *kallsyms);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kallsyms, kallsyms_free)

/* The kernel comes first. NULL past the last. */
struct kallsyms_object *kallsyms_object(const Kallsyms *kallsyms, size_t index);
/* NULL if there is no such module. */
struct kallsyms_object *kallsyms_module(Kallsyms *kallsyms, const char *name);
/* The address of `_text`, by which perf.data places the kernel. Its base is `_stext`. */
uint64_t kallsyms_text(const Kallsyms *kallsyms);

/* Such a symbol starts no function, and its bytes count as part of the function before it. */
bool kallsyms_is_padding(const char *name);

/* The object that holds `address`, or NULL. `*start` is the function's offset in it. */
const struct kallsyms_object *kallsyms_find(const Kallsyms *kallsyms, uint64_t address,
					    uint64_t *start, char name[NAME_LIST_NAME_SIZE]);
