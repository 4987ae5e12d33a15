/*
 * What was learnt of a record as soon as it was seen, kept until its turn comes. It is also all
 * that is known of a process's future, which /proc already shows. Any thread.
 */
#pragma once

#include "agent/process/binary.h"

typedef struct Lookahead Lookahead;

struct prepared {
	uint32_t type;
	uint64_t time_ns;
	uint64_t start, end; /* of a mapping */
	Binary *binary;
	char *cgroup_path;     /* at an exec */
	struct access *access; /* at a mapping with no file, whose names are in a JIT map */
};

Lookahead *lookahead_new(Binaries *binaries);
void lookahead_free(Lookahead *lookahead);

void lookahead_add(Lookahead *lookahead, const struct record *record);
/* Hands over the record's own, or is NULL if it had none. */
struct prepared *lookahead_take(Lookahead *lookahead, const struct record *record);
void prepared_free(struct prepared *prepared);

/*
 * The address ranges of `pid` that change after `time_ns`, as pairs of uint64_t. NULL if it execs
 * by then or the pid is given to another, so that nothing in /proc can be believed.
 */
GArray *lookahead_changes(Lookahead *lookahead, uint32_t pid, uint64_t time_ns);
/* Drops those of records that never came up. */
void lookahead_trim(Lookahead *lookahead, uint64_t before_ns);
