/*
 * Finds a few of the kernel's fields in its BTF, the description of its types. libbpf can do that,
 * but it reads and copies all 6 MB, which would cost more than the rest of the agent's start. From
 * Linux 6.16 the file can be mapped. Before that, the types that are needed come early in it, so
 * this reads only as far as it must.
 */
#pragma once

#include "agent/bpf/protocol.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* Fills in the offsets. False if the file is not BTF, or lacks one of the fields. */
bool kernel_layout_read(int fd, struct kernel_layout *layout);
