/* A language runtime, as found in a program or a library. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "tally/elf/elf.h"

/* A runtime's code is larger than this, so files with no such mapping are never looked into. */
#define RUNTIME_MIN_CODE_BYTES (1 << 20)
#define BANNER_BYTES 64

/* Never changed once it is made. Addresses are the file's own. */
struct runtime_file {
	uint8_t runtime; /* an enum runtime_id */
	bool is_supported;
	bool jit_map_goes_stale; /* so the process's is not read */
	bool has_builtins; /* its code that has no unwind table was generated, when it was built */
	char label[24];	   /* such as "python3.12" */
	/* The native function that interprets the language's code; no size if there is none. */
	uint64_t loop_address, loop_size;
	bool loop_has_helper;	    /* which it calls to run that code, and which has no symbol */
	bool jit_shares_loop_frame; /* its JIT's code is in shared memory, and has no frame of its
				       own */
	uint64_t segment_address, segment_offset; /* of its largest executable segment */
};

/* These help to recognise one. */

/* The symbol's address, or 0. */
uint64_t runtime_find_export(const TallyElf *elf, const char *name);
/* What follows the first `prefix` in its read-only data. `rest` stays as it is if there is none. */
void runtime_find_banner(const TallyElf *elf, const char *prefix, char rest[BANNER_BYTES]);
/* Whether it is built for the agent's own kind of processor. */
bool runtime_is_native(const TallyElf *elf);

/* The runtime of one process. */
struct process_runtime {
	bool is_known; /* its mappings have been searched, and have gained no large one since */
	const struct runtime_file *file; /* NULL if it has none */
	struct Binary *binary;		 /* a reference, which keeps `file` alive */
	uint64_t bias;			 /* from the file's addresses to the process's */
	/* The runtime's own. It is freed at an exec or the exit, and a fork does not inherit it. */
	void *state;
	void (*free_state)(void *state);
};
