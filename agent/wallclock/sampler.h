/*
 * The thread that decides when to look, and a bounded queue of what it saw.
 *
 * Time is cut into periods, and each has one look at a random moment. So every wait is seen with a
 * chance in proportion to its length, whatever the rhythm of the work, and a sighting stands for
 * exactly one period. The period grows where looks would cost too much.
 */
#pragma once

#include "agent/wallclock/iterator.h"

typedef struct Sampler Sampler;

struct sampler_timing {
	int64_t period_ns;
	bool aligned; /* periods start at multiples of their length on the wall clock */
	/* Asks the queue's reader to come soon. It must not wait. */
	void (*wake)(void *context);
	void *context;
};

/* A thread that a look saw, or the end of a look. */
struct look_step {
	const struct sighting *sighting; /* NULL at the end */
	uint64_t time_ns;
	uint64_t start_ns, weight_ns; /* of its look */
	/* At the end: */
	bool is_whole;
	uint64_t missed_ns; /* the time before it for which no look stands */
};

/* Takes the iterator, which stays valid until sampler_free(). */
Sampler *sampler_new(Iterator *iterator);
/* If the thread is stuck in a look, it is left behind, and frees everything when it returns. */
void sampler_free(Sampler *sampler);

void sampler_start(Sampler *sampler, const struct sampler_timing *timing);
/* No look starts after this, and `wake` is not called again. */
void sampler_stop(Sampler *sampler);
/* From any thread: makes only about this share, in (0, 1], of the looks. */
void sampler_set_share(Sampler *sampler, double share);

/* The reader's. The next step, if it is no later than `limit_ns`. Borrowed until the next call. */
const struct look_step *sampler_next(Sampler *sampler, uint64_t limit_ns);
