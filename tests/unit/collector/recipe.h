/* Batches with known content, for the tests of the store. */
#pragma once

#include "tally/wire/batch.h"

/* Says what batch to make. Equal recipes give equal batches. */
struct recipe {
	unsigned host; /* host-N, with an agent and a run of its own; odd ones are in zone b */
	unsigned sequence;
	int64_t start_ns;
	unsigned rows;
	bool stub, last;
	bool released; /* with only what release 1 could say */
	bool imported;
	const char *capture; /* NULL for "default" */
	uint64_t period;     /* 0 for 100 */
	unsigned run;
	unsigned vocabulary; /* how many functions its stacks draw on; 0 for a dozen */
	const char *unit;    /* of page-faults, which is then a level; NULL for a count */
	unsigned cgroups;    /* how many more have six counters each */
	bool services;	     /* its samples have service_name in place of cgroup */
};

/*
 * It counts context-switches, samples cpu-clock and page-faults, and samples cpu-clock again.
 * Its first two events are also counted by label set. The label `role` is the host's own on every
 * third host from host-2 on, and that of its samples on the others.
 */
TallyBatch *recipe_bake(const struct recipe *recipe);
