/* Names the running kernel's code, as modules and BPF programs come and go. */
#pragma once

#include "agent/symbols/kallsyms.h"

typedef struct Kernel Kernel;

struct kernel_frame {
	struct tally_function function; /* its strings last until the next call */
	uint64_t offset;
	bool lasting; /* the address will mean the same for the rest of the window */
	char name[NAME_LIST_NAME_SIZE];
};

/* Nothing is read until a name is needed. */
Kernel *kernel_new(void);
void kernel_free(Kernel *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kernel, kernel_free)

/* Threads that share it hold this around each call below, and while they use what it gave. */
GMutexLocker *kernel_lock(Kernel *kernel);

/* Reads the symbols now, unless they are known and the modules have not changed. */
void kernel_refresh(Kernel *kernel);

/* Follows PERF_RECORD_KSYMBOL. */
void kernel_add_generated(Kernel *kernel, uint64_t address, uint32_t length, const char *name);
void kernel_remove_generated(Kernel *kernel, uint64_t address);

/* An address that cannot be placed is a nameless frame at 0, which gives nothing away. */
void kernel_find(Kernel *kernel, uint64_t address, struct kernel_frame *frame);
/* Where `_text` or `_stext` is, if the running kernel has this build ID. Otherwise 0. */
uint64_t kernel_anchor(Kernel *kernel, const char *id, const char *symbol);
