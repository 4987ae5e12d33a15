/* The step from a frame of the JVM's generated code to its caller, on x86-64. */
#pragma once

#include "agent/runtimes/hotspot/site.h"
#include "agent/unwind/walk.h"

struct jvm_frame {
	struct site *site; /* NULL if the frame's address makes no sense */
	/* Of an interpreted frame. The first pointer that lies in the method's bytecode holds. */
	uint64_t method, bytecode_pointers[2];
};

/* Fills in `frame` even if there is no way on. */
enum step jvm_step(struct jvm *jvm, const struct frame_step *step, struct jvm_frame *frame);
