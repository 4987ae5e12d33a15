/*
 * Records are applied in order of time, a moment after they happen. By then a process may have
 * gone, so its files are opened as soon as a record is seen, and kept here until the record's turn.
 * These records also tell which parts of /proc are newer than a sample. Any thread.
 */
#pragma once

#include "agent/process/binary.h"

typedef struct EarlyRecords EarlyRecords;

struct early_record {
	uint32_t type;
	uint64_t time_ns;
	uint64_t start, end; /* of a mapping */
	Binary *binary;
	struct access *access; /* at a mapping with no file, whose names are in a JIT map */
};

EarlyRecords *early_records_new(Binaries *binaries);
void early_records_free(EarlyRecords *early);

/* Returns a reference to the file that the record maps, or NULL. */
Binary *early_records_add(EarlyRecords *early, const struct record *record);
/* Hands over the record's own, or is NULL if it had none. */
struct early_record *early_records_take(EarlyRecords *early, const struct record *record);
void early_record_free(struct early_record *prepared);

/*
 * The address ranges of `pid` that change after `time_ns`, as pairs of uint64_t. NULL if it execs
 * by then or the pid is given to another, so that nothing in /proc can be believed.
 */
GArray *early_records_changes(EarlyRecords *early, uint32_t pid, uint64_t time_ns);
/* Drops those of records that never came up. */
void early_records_trim(EarlyRecords *early, uint64_t before_ns);
