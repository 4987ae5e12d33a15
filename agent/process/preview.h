/*
 * What was learnt of a record as soon as it was seen, kept until its turn comes. It is also all
 * that is known of a process's future, which /proc already shows. Any thread.
 */
#pragma once

#include "agent/process/binary.h"

typedef struct Previews Previews;

struct preview {
	uint32_t type;
	uint64_t time_ns;
	uint64_t start, end; /* of a mapping */
	Binary *binary;
	char *cgroup_path;     /* at an exec */
	struct access *access; /* at a mapping with no file, whose names are in a JIT map */
};

Previews *previews_new(Binaries *binaries);
void previews_free(Previews *previews);

void previews_add(Previews *previews, const struct record *record);
/* Hands over the record's own, or is NULL if it had none. */
struct preview *previews_take(Previews *previews, const struct record *record);
void preview_free(struct preview *preview);

/*
 * The address ranges of `pid` that change after `time_ns`, as pairs of uint64_t. NULL if it execs
 * by then or the pid is given to another, so that nothing in /proc can be believed.
 */
GArray *previews_changes(Previews *previews, uint32_t pid, uint64_t time_ns);
/* Drops those of records that never came up. */
void previews_trim(Previews *previews, uint64_t before_ns);
