/* For arrays with an entry for each node of a dictionary, which are large and read at random. */
#pragma once

#include <stddef.h>

/* g_malloc0_n(), on huge pages where the kernel has them: fewer faults, and fewer TLB misses. */
void *pages_new0(size_t length, size_t size);
