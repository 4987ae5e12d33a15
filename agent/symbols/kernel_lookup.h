/*
 * Asks the running kernel about one symbol at a time, through BPF. Reading /proc/kallsyms takes
 * 50 ms or more and its names take megabytes, of which a profile needs one in a hundred.
 */
#pragma once

#include "agent/symbols/name_list.h"

typedef struct KernelLookup KernelLookup;

struct kernel_symbol {
	uint64_t start, length;
	char name[NAME_LIST_NAME_SIZE];
	char module[64]; /* "" for the kernel's own code, and for BPF programs */
};

/* The addresses of `_text`, `_stext` and `_etext`. */
struct kernel_bounds {
	uint64_t text, start, end;
};

/*
 * NULL before Linux 5.16, or without CAP_BPF and CAP_PERFMON. Also NULL where the kernel hides its
 * addresses from this process, which it decides as it does for /proc/kallsyms. One thread at a
 * time.
 */
KernelLookup *kernel_lookup_new(struct kernel_bounds *bounds);
void kernel_lookup_free(KernelLookup *lookup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelLookup, kernel_lookup_free)

/* False if no symbol covers `address`. */
bool kernel_lookup_find(KernelLookup *lookup, uint64_t address, struct kernel_symbol *symbol);
