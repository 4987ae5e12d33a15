/* Finds what came after a run, among the sources of its agent. */
#pragma once

#include "collector/query/coverage.h"
#include "collector/query/source_list.h"

typedef struct Restarts Restarts;

/* Borrows the sources, which are all of one agent. */
Restarts *restarts_new(struct source_info *const *sources, size_t n_sources);
void restarts_free(Restarts *restarts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Restarts, restarts_free)

/*
 * Sets the run's `restart_ns`, `abandoned` and `ended` from the first source to follow `last`,
 * which is the run's latest. That may have any name or labels. It takes logarithmic time.
 */
void restarts_find(const Restarts *restarts, const struct source_info *last, struct run *run);
