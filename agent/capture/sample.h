/* Samples and events as a window takes them, whatever their source. */
#pragma once

#include "agent/labels/task.h"
#include "tally/wire/builder.h"

struct window_event {
	const char *name;
	unsigned group;
	uint64_t flags;	  /* of TALLY_FLAG() */
	const char *unit; /* of its counts and weights */
	Tally__Aggregation aggregation;
};

enum sample_intent {
	SAMPLE_WANTED,
	SAMPLE_EXCLUDED, /* of time that was not asked for, such as a CPU's idle time */
	SAMPLE_SHED,	 /* given up to stay within a budget; those that are kept stand for it */
};

/* What a sample weighs in one event. */
struct sample_weight {
	unsigned event;
	uint64_t weight;
};

struct sample {
	struct task_id task;
	int cpu; /* -1 where unknown */
	enum sample_intent intent;
	/* Its chance of escaping thinning, by which its weights are divided; 0 without thinning. */
	double chance;
	/* A sample counts in several events if their counters were read as it was taken. */
	const struct sample_weight *weights;
	size_t n_weights;
	uint64_t repeats; /* further samples just like it, which its weights include */
	/*
	 * Adds its stack to `builder`, and returns the node. That is the costly part of a sample,
	 * so it is called only for one that is kept.
	 */
	uint32_t (*add_stack)(void *context, TallyBuilder *builder, Tally__Ending *ending);
	void *context;
	/* NULL, or where add_stack() leaves the reason why the stack lacks its runtime's frames. */
	const Tally__RuntimeGap *gap;
};
