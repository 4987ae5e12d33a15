/* Gives a waiting thread's stack the form of a perf sample, which is what the resolver takes. */
#pragma once

#include "agent/perf/record.h"
#include "agent/wallclock/protocol.h"

/* `record` points into the rest, and into the sighting. */
struct sighted_sample {
	struct record record;
	uint64_t registers[LOOK_REGISTERS];
	uint64_t chain[1 + LOOK_KERNEL_FRAMES];
	bool woke;
};

/* Where the stack pointer is among a sighting's registers. */
unsigned sighting_sp_register(void);

static inline bool sighting_has_stack(const struct sighting *sighting)
{
	return sighting->size > sizeof(*sighting);
}

/* For a sighting that has a stack, of which `asked_bytes` were wanted. */
void sighting_to_sample(const struct sighting *sighting, size_t asked_bytes,
			struct sighted_sample *sample);
