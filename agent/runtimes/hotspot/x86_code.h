/* What the JVM's x86-64 code around one address says about the frame there. */
#pragma once

#include "agent/runtimes/hotspot/blob.h"

#define CODE_BEFORE_BYTES 16
#define CODE_AFTER_BYTES 64

struct nearby_code {
	uint8_t before[CODE_BEFORE_BYTES], at[CODE_AFTER_BYTES];
};

/* How much of its frame a function has, at an instruction where it was interrupted. */
enum frame_state {
	STATE_BARE,	 /* only the return address */
	STATE_FP_PUSHED, /* the caller's frame pointer too */
	STATE_ALLOCATED, /* its whole size, but the caller's frame pointer is not saved yet */
	STATE_COMPLETE,
	STATE_UNSIZED, /* a stub whose size is not recorded */
};

enum frame_state x86_frame_state(const struct blob *blob, uint64_t pc,
				 const struct nearby_code *code);
/* Whether a call ends at `pc`. `*target` is 0 if the code does not show where it went. */
bool x86_follows_call(uint64_t pc, const struct nearby_code *code, uint64_t *target);
