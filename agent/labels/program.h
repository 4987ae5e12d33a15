/*
 * What a process has run since an exec: its executable and its environment. A child shares its
 * parent's until it execs. Counted by references; one thread.
 */
#pragma once

#include "agent/labels/lookahead.h"

/* Each of the first three is NULL until it is known, and is then never changed. */
typedef struct Program {
	char *exe, *build_id;
	struct environment *environment;
	uint64_t exe_address;

	bool saw_exec;
	bool saw_mapping; /* of its executable */
	Change *exec;	  /* while the lookahead may yet give the environment */
} Program;

/* Of a process whose exec was not seen. */
Program *program_new(void);
/* `exec` is NULL for a record from a file. */
Program *program_new_at_exec(Change *exec);
Program *program_ref(Program *program);
/* Takes NULL. */
void program_unref(Program *program);

/* Takes the executable from a mapping of a process called `comm`, if that is certainly it. */
void program_add_mapping(Program *program, const struct record_mmap *map, const char *comm);
/*
 * Takes what the lookahead has read. `last` must be true before its process's next exec is taken.
 */
void program_collect(Program *program, Lookahead *lookahead, bool last);
/* Reads what is still unknown from /proc, through a thread that runs it at the worker's time. */
void program_read(Program *program, Lookahead *lookahead, uint32_t pid, uint32_t tid);
