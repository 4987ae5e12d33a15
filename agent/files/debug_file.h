/* Finds the symbols that were split off a file, where GDB would look for them on this host. */
#pragma once

#include "agent/files/file.h"

/* Sets `*file` to the debug file that belongs to `elf`, which is at `path`; or to NULL. */
enum read_result debug_file_open(TallyElf *elf, const char *path, const struct access *access,
				 File **file);

/* MiniDebugInfo: the small compressed file inside `elf`. NULL if it is over `max_bytes`. */
TallyElf *debug_file_embedded(const TallyElf *elf, size_t max_bytes);
