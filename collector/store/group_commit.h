/*
 * Group commit. Threads that arrive while a commit is under way wait, and the first of them then
 * commits for all, so the cost of reaching the disk is shared and nobody waits for a timer.
 */
#pragma once

#include "tally/base/error.h"

typedef struct GroupCommit GroupCommit;

/* Commits the requests of several threads, all or none. One call at a time. */
typedef bool (*group_commit_fn)(void *context, void *const *requests, size_t n_requests,
				GError **error);

GroupCommit *group_commit_new(group_commit_fn commit, void *context);
void group_commit_free(GroupCommit *group_commit);

/* Returns once the commit that had `request` is over, with its result. */
bool group_commit_join(GroupCommit *group_commit, void *request, GError **error);
