/*
 * Group commit. Threads that arrive while a commit is under way wait, and the first of them then
 * commits for all, so the cost of reaching the disk is shared and nobody waits for a timer.
 */
#pragma once

#include "tally/base/error.h"

typedef struct Convoy Convoy;

/* Commits the loads of several threads, all or none. One call at a time. */
typedef bool (*convoy_commit_fn)(void *context, void *const *loads, size_t n_loads, GError **error);

Convoy *convoy_new(convoy_commit_fn commit, void *context);
void convoy_free(Convoy *convoy);

/* Returns once the commit that had `load` is over, with its result. */
bool convoy_join(Convoy *convoy, void *load, GError **error);
