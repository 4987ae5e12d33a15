/* The kernel side of a sample's stack. */
#pragma once

#include "agent/process/user_stack.h"
#include "agent/symbols/kernel.h"

/* One for each resolver. It borrows `kernel`, which its caller must keep other threads from. */
typedef struct KernelStack KernelStack;

KernelStack *kernel_stack_new(Kernel *kernel, bool live);
void kernel_stack_free(KernelStack *stack);

/* Follows KSYMBOL, and the MMAP2 records by which perf.data places a kernel and its modules. */
void kernel_stack_apply(KernelStack *stack, const struct record *record);
void kernel_stack_add(KernelStack *stack, const struct record *sample, TallyBuilder *builder,
		      struct locations *locations);
/* Whether the task was in the kernel, giving up its memory or replacing it. */
bool kernel_stack_is_in_exit_or_exec(KernelStack *stack, const struct record *sample);
