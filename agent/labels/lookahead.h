/*
 * Records about tasks reach the agent at once, but samples are worked on up to a second later. The
 * lookahead uses that lead in two ways. It reads /proc for each new process while that still lives.
 * And it knows of the changes that the worker has not yet reached, and that /proc already shows.
 * Any thread.
 */
#pragma once

#include "agent/cgroup/membership.h"
#include "agent/labels/task.h"
#include "agent/perf/record.h"
#include "tally/base/units.h"

/* A reading of a process's cgroup is believed for this long, unless it is known that none moved. */
#define MAX_READING_AGE_NS (2 * NS_PER_S)

typedef struct Lookahead Lookahead;
/*
 * One change to a task and, for a fork or an exec, what was read after it. Counted by references.
 */
typedef struct Change Change;

enum change_kind { CHANGE_FORK = 1, CHANGE_EXEC = 2, CHANGE_RENAME = 4, CHANGE_EXIT = 8 };

/* With `watch_cgroups` a new process's cgroup is read several times, to catch it moving. */
Lookahead *lookahead_new(bool watch_cgroups);
void lookahead_free(Lookahead *lookahead);
/* `refresh` must give lookahead_add() every record that has been written so far. It may be NULL. */
void lookahead_set_source(Lookahead *lookahead, void (*refresh)(void *context), void *context);

/* For each record as soon as it is seen, in any order. It reads no file. */
void lookahead_add(Lookahead *lookahead, const struct record *record);
/*
 * From now on cgroups are read only around a move, if moves can be heard of. Returns a descriptor
 * to wait on for them, or -1. For the thread of lookahead_read().
 */
int lookahead_listen_for_moves(Lookahead *lookahead);
/*
 * Does the reads that are due, and returns when the next is, or -1. `moved` is whether that
 * descriptor has become readable. One thread.
 */
int64_t lookahead_read(Lookahead *lookahead, bool moved);

/* The rest is for the worker. */

/* The worker has reached this record. Returns its change, or NULL. */
Change *lookahead_take(Lookahead *lookahead, const struct record *record);
/* Whether a change of these kinds, up to `until_ns`, lies ahead of the worker for that thread. */
bool lookahead_has_change(Lookahead *lookahead, uint32_t tid, unsigned kinds, uint64_t until_ns);
/* Whether that thread is known to have exited by now, so that reading it would be in vain. */
bool lookahead_has_exited(Lookahead *lookahead, uint32_t tid);
/*
 * A reference to the environment that an exec set up, or NULL. Ask before the next exec is taken.
 */
struct environment *lookahead_environment(Lookahead *lookahead, const Change *exec);
/*
 * Reads a thread's cgroup. NULL if it has gone, or if such reads have held the worker up of late.
 */
CgroupPath *lookahead_cgroup_now(Lookahead *lookahead, uint32_t tid);
/* Whether they have. */
bool lookahead_puts_off_cgroups(const Lookahead *lookahead);
/* False if no task on the host has changed its cgroup since MAX_READING_AGE_NS before that time. */
bool lookahead_may_have_moved(const Lookahead *lookahead, uint64_t since_ns);
/* Adds the cgroups that the process has been seen in. False if no more readings will follow. */
bool lookahead_cgroups(Lookahead *lookahead, const Change *start, struct membership *membership);

/* These take NULL. */
Change *change_ref(Change *change);
void change_unref(Change *change);
