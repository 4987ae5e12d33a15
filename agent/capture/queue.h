/*
 * The queue from the drain thread to the worker, bounded in bytes. It has two halves: one is filled
 * while the other is worked through, so the only lock that the drain thread can meet is held for a
 * swap. Pages are touched only as far as a backlog reaches.
 */
#pragma once

#include "agent/perf/record.h"

typedef struct Queue Queue;

enum item_kind {
	ITEM_RECORD,
	ITEM_SHED, /* a sample without its stack */
	ITEM_TIME, /* no earlier record will follow */
	ITEM_CUT,  /* the same, and the window ends here */
};

struct item {
	enum item_kind kind;
	unsigned event;
	size_t size; /* with what its record points to, which follows it */
	struct cut *cut;
	double chance;	      /* that thinning had of keeping this sample */
	uint64_t period_ns;   /* of a dithered clock, when this sample was taken; else 0 */
	struct record record; /* only its time, for the last two kinds */
};

Queue *queue_new(size_t half_bytes);
void queue_free(Queue *queue);

/* The drain thread pushes between these two. */
void queue_begin(Queue *queue);
void queue_end(Queue *queue);
/* Whether queue_push() would take the item. If not, that counts as a push that failed. */
bool queue_has_room(Queue *queue, const struct item *item);
/* Copies the item, and of a stack only the bytes that are real. False if there is no room. */
bool queue_push(Queue *queue, const struct item *item);

/* The worker's. Waits for items, and lets go of those taken before. True if a push had failed. */
bool queue_take(Queue *queue);
/* The next of the items taken, or NULL. */
const struct item *queue_next(Queue *queue);
