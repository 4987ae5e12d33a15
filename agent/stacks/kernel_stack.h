/* The kernel side of a sample's stack. */
#pragma once

#include "agent/process/frame.h"
#include "agent/symbols/kernel.h"
#include "tally/wire/builder.h"

/* One for each resolver. It borrows `kernel`, and locks it to use it. */
typedef struct KernelStack KernelStack;

KernelStack *kernel_stack_new(Kernel *kernel, bool live);
void kernel_stack_free(KernelStack *stack);

/* Follows KSYMBOL, and the MMAP2 records by which perf.data places a kernel and its modules. */
void kernel_stack_apply(KernelStack *stack, const struct record *record);
/* Appends the frames of the kernel's own call chain. */
void kernel_stack_add_frames(const struct record *sample, struct frames *frames);
/* Whether those frames show a task that is giving up its memory or replacing it. */
bool kernel_stack_is_in_exit_or_exec(KernelStack *stack, const struct frames *frames);
bool kernel_stack_is_one_function(KernelStack *stack, uint64_t address, uint64_t other);
/* Names a frame. It is added under `key` if the address will keep its meaning. */
uint32_t kernel_stack_add_location(KernelStack *stack, uint64_t address, uint64_t key,
				   TallyBuilder *builder);
