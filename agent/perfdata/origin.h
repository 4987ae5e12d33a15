/* Whether a perf.data file is from this host, and so which files here may name its frames. */
#pragma once

#include "agent/perfdata/file.h"

struct origin {
	bool same_host, same_arch;
	int64_t written_ns;
};

/* The pipe form has no build IDs. If it is from this very boot, it gains the kernel's own. */
struct origin origin_of(PerfFile *file, int64_t written_ns);
/* Gives a mapping its recorded build ID, and takes away an inode that would prove nothing. */
void origin_identify(const struct origin *origin, const PerfFile *file, struct record_mmap *map);
