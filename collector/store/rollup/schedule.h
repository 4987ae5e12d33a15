/*
 * Which buckets to look at, and when. It only says where rollups may be missing or stale, so losing
 * it costs time and never a wrong answer. Any thread may call anything.
 */
#pragma once

#include "collector/store/tiers.h"

typedef struct Schedule Schedule;

Schedule *schedule_new(void);
void schedule_free(Schedule *schedule);

/* A window was stored. Its buckets are due once they have ended and their batches have stopped. */
void schedule_window(Schedule *schedule, int64_t start_ns);
/* Queues the coarsest whole buckets of a range, but none that was just looked at in vain. */
void schedule_suggest(Schedule *schedule, int64_t from_ns, int64_t to_ns);
/* Queues a bucket of which a part cannot be read, whatever its manifest says. */
void schedule_rebuild(Schedule *schedule, unsigned tier, int64_t start_ns);

struct job {
	unsigned tier;
	int64_t start_ns;
	bool rebuild;
	bool after_children; /* the buckets that it is made of have had their turn */
};

/* Takes the latest bucket that is due at `now_ns`, and so any bucket after those within it. */
bool schedule_take(Schedule *schedule, int64_t now_ns, struct job *job);
/* Queues the job again, behind the buckets of the tier below. */
void schedule_children_first(Schedule *schedule, const struct job *job);
/* Each job that was taken must be ended. */
void schedule_end(Schedule *schedule, const struct job *job, bool in_vain);

/* The buckets that have ended and are queued or running. */
size_t schedule_count(Schedule *schedule);
