/*
 * The files of the spool. A segment is an upload, so curl and `report` take it as it is: one whole
 * batch, or several stubs, each in a zstd frame of its own with a checksum. Its name has its place
 * in the queue and the format's version: 000000000000002a.v1.tally, 0000000000000029.v1.stubs.tally
 */
#pragma once

#include "tally/wire/batch.h"

struct segment_id {
	uint64_t number;
	bool stubs;
};

struct segment_name {
	char text[40];
};

struct segment_name segment_name(struct segment_id id);
/* False for any other file, such as a segment of a later version. */
bool segment_parse_name(const char *name, struct segment_id *id);

/* The file appears whole or not at all. With `durable` that also holds through a power cut. */
bool segment_write(int dir_fd, struct segment_id id, GBytes *content, bool durable, GError **error);
bool segment_sync(int dir_fd, struct segment_id id);
/* TALLY_ERROR_OVERLOADED if the file may well be readable later. */
GBytes *segment_read(int dir_fd, struct segment_id id, GError **error);
/* Removes what an interrupted segment_write() left. */
void segment_sweep(int dir_fd);

struct segment_census {
	unsigned batches;
	unsigned damaged; /* stretches of bytes that are not a batch */
};

/* Appends the intact frames of `content` to `out`, which may be NULL. */
struct segment_census segment_sift(GBytes *content, GByteArray *out);
/* The stub of a whole batch's segment, as a frame. NULL if it is damaged. */
GBytes *segment_stub(GBytes *content);
/*
 * A whole batch's segment, with the window moved to end at `end_unix_ns`. NULL if it is damaged, or
 * ends within `tolerance_ns` of that already.
 */
GBytes *segment_redate(GBytes *content, int64_t end_unix_ns, int64_t tolerance_ns);
