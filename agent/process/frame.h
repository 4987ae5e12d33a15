/* A sample's stack between its two stages: acquired from a sample, but not yet named. */
#pragma once

#include "agent/process/maps.h"

enum frame_kind {
	FRAME_KERNEL,
	FRAME_GUEST,   /* somewhere in a virtual machine */
	FRAME_NATIVE,  /* machine code of the process */
	FRAME_RUNTIME, /* a function that a language runtime knows by `id`: see runtime.h */
	FRAME_GAP,     /* native frames that are missing between a runtime's */
};

#define FRAME_ID_BITS 56

struct frame {
	uint8_t kind;
	uint8_t runtime; /* an enum runtime_id */
	bool returned;	 /* `address` is a return address less 1, which lies inside the call */
	uint64_t address;
	const struct mapping *mapping; /* of a native address; NULL if nothing is known there */
	uint64_t id; /* never reused by its runtime for another function or line */
};

/* Its mappings are borrowed until the next record. */
struct frames {
	Tally__Ending ending;  /* why there are no more */
	Tally__RuntimeGap gap; /* why its runtime's are missing */
	size_t depth;
	struct frame at[TALLY_MAX_STACK_DEPTH]; /* innermost first */
	/*
	 * Each frame's stack pointer, or 0, as a runtime gets them. Only its processes have these.
	 */
	uint64_t sp[TALLY_MAX_STACK_DEPTH];
};

static inline void frames_append(struct frames *frames, struct frame frame)
{
	if (frames->depth < TALLY_MAX_STACK_DEPTH)
		frames->at[frames->depth++] = frame;
	else
		frames->ending = TALLY_ENDING(DEPTH);
}
