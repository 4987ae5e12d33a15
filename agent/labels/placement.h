/*
 * Follows one process's cgroup through /proc, for samples whose cgroup ID does not tell: on cgroup
 * v1, and before Linux 5.7. One thread.
 */
#pragma once

#include "agent/labels/lookahead.h"

/* All zero is that of a process about which nothing is known. */
struct placement {
	struct membership seen;
	uint64_t start_ns;	 /* of its fork or exec; 0 if that was not seen */
	uint64_t confirmed_ns;	 /* when it was last read, even if that failed */
	uint64_t cgroup_id;	 /* of its latest sample */
	uint64_t next_search_ns; /* for that ID in cgroupfs, where it was not found */
	bool is_gone;		 /* that read did fail */
	Change *start;		 /* while the lookahead is still reading it */
	CgroupPath *inherited;	 /* its parent's at the fork */
	/* Shared flags: whether a child of this process, or of its parent, was seen to move. */
	bool *children_move, *siblings_move;
};

void placement_clear(struct placement *placement);
/* `parent_cgroup` may be NULL. */
void placement_inherit(struct placement *child, struct placement *parent,
		       CgroupPath *parent_cgroup);
/* At a fork or an exec, after which a process is most likely to be moved. */
void placement_start(struct placement *placement, Lookahead *lookahead, Change *start,
		     uint64_t time_ns);
/* Takes what the lookahead has read. */
void placement_collect(struct placement *placement, Lookahead *lookahead);
/* A new ID shows that it has moved, even where the ID does not say where to. */
void placement_note_id(struct placement *placement, const struct task_id *task);
/* Borrowed; NULL if it is not known. It reads /proc if the last reading is too old. */
CgroupPath *placement_find(struct placement *placement, Lookahead *lookahead,
			   const struct task_id *task);
