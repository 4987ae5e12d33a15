/* The processes of one capture, as they were at the time of the latest record. One thread. */
#pragma once

#include "agent/process/early_records.h"
#include "agent/process/jit.h"
#include "agent/process/maps.h"

typedef struct Processes Processes;

struct process {
	uint32_t pid;
	Maps *maps;
	bool maps_timed_out;  /* so some may be missing */
	uint64_t overflow_pc; /* a frame in a file for which there was no room, or 0 */
	struct process_runtime runtime;

	/* The table's own. */
	unsigned generation; /* of trust in its maps; 0 if they were never known */
	bool exited;
	uint64_t seen_ns, read_ns, compared_ns;
	Jit *jit, *inherited_jit;
	GList link;
};

/* `early` is NULL for records from a file. */
Processes *processes_new(Binaries *binaries, EarlyRecords *early);
void processes_free(Processes *processes);

/* Follows MMAP2, COMM, FORK and EXIT. */
void processes_apply(Processes *processes, const struct record *record);
void processes_distrust(Processes *processes);
/*
 * Every record up to `time_ns` has come. True if any code has been let go of since the last call.
 */
bool processes_forget_exited(Processes *processes, uint64_t time_ns);
void processes_trim(Processes *processes);

/* The sampled process, borrowed until the next record. */
struct process *processes_sampled(Processes *processes, const struct record *sample);
/*
 * Reads its maps again, now and then, if they lack `pc`, since no record tells of mremap. It does
 * so for `overflow_pc` too, so that a file that was left out gets its place once it is busy. It
 * also notices code at `pc` that is a copy of a file's.
 */
void processes_expect_code(Processes *processes, struct process *process,
			   const struct record *sample, uint64_t pc);
/*
 * The kernel's copy of a stack stops at the first page that was never touched, as inside a large
 * local array. This reads the pages from there on, now and then, so that later copies are whole.
 * A read maps the kernel's one page of zeros, and so costs the process no memory.
 */
void processes_fill_stack(Processes *processes, const struct record *sample, uint64_t sp);
/* Lets go of its runtime, which is sought again when it is next needed. */
void process_forget_runtime(struct process *process);
/* Its JIT map, as it is now; or NULL. */
JitMap *processes_jit_map(Processes *processes, struct process *process);
/* That of the parent that it was forked from, as it was then; or NULL. */
JitMap *process_inherited_jit_map(struct process *process);
