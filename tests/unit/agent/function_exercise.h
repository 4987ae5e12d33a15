/* Runs the readers of Ruby's and PHP's objects over bytes that stand for a process's memory. */
#pragma once

#include "agent/runtimes/php/layout.h"
#include "agent/runtimes/ruby/layout.h"
#include "tests/unit/agent/fake_memory.h"

/* What a frame would be called, and the hash that goes into its key. */
struct exercised {
	char name[1024];
	uint64_t hash;
	uint32_t line;
};

/* These abort if a result is malformed. A `sequence` of 0 stands for a C function. */
struct exercised php_exercise(struct fake_memory memory, const struct php_layout *layout,
			      uint64_t function, uint64_t opline);
struct exercised ruby_exercise(struct fake_memory memory, const struct ruby_target *target,
			       uint64_t sequence, uint64_t environment, uint64_t pc);
