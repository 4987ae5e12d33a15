/* Runs the readers of CPython's objects over bytes that stand for a process's memory. */
#pragma once

#include "agent/runtimes/python/note.h"
#include "tests/unit/agent/fake_memory.h"

/* The note of the code at `address`, for g_free(); NULL if no code is there. */
struct python_note *python_read_note(struct fake_memory memory, const struct python_target *target,
				     uint64_t address, uint64_t globals);
/* Names that code and finds its lines, if it is code, and aborts if a result is malformed. */
void python_exercise(struct fake_memory memory, const struct python_target *target,
		     uint64_t address, uint64_t globals);
