/* A pprof file may name functions, such as its allocator's, that a stack is to end before. */
#pragma once

#include "proto/profile/import.h"

typedef struct PprofPruner PprofPruner;

/* The file's drop_frames and keep_frames. The second may be "". */
PprofPruner *pprof_pruner_new(const char *drop, const char *keep, GError **error);
void pprof_pruner_free(PprofPruner *pruner);
/* The frames' names must be the file's own strings, since it remembers them by address. */
bool pprof_prune(PprofPruner *pruner, struct imported_stack *stack, GError **error);
