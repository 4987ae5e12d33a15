/* Finds the language runtime in a mapped file or a process, by the symbols that a file exports. */
#pragma once

#include "agent/process/process.h"

/* NULL if the file has none, or cannot be read now. It lives as long as the binary. Any thread. */
const struct runtime_file *detect_in_mapping(Binaries *binaries, const struct mapping *mapping,
					     uint32_t pid, uint64_t *bias);
/* Sets the process's `runtime`, to that of its first file that has one. */
void detect_in_process(Binaries *binaries, struct process *process);
