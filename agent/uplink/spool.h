/*
 * The queue of batches that the collector has not acknowledged, oldest first.
 *
 * Past its size, the oldest batches give up their stacks and stay as stubs; only when nothing else
 * is left do the oldest stubs go. What the disk will not take waits in bounded memory under the
 * same rule. A crash can leave a batch twice, or beside its own stub, which the collector counts
 * once. One thread at a time.
 */
#pragma once

#include "agent/uplink/segment.h"

#define SPOOL_MIN_BYTES (64 * KIB)
#define SPOOL_MAX_HELD_BYTES (4 * MIB)

typedef struct Spool Spool;

Spool *spool_open(const char *directory, uint64_t max_bytes, GError **error);
/* Makes what it holds durable, as far as the disk allows. */
void spool_close(Spool *spool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spool, spool_close)

/* Adds one batch, as tally_upload_encode() gives it. It then survives the process's death. */
void spool_add(Spool *spool, GBytes *frame);
/* Makes every batch survive a power cut too. Not needed for those that are about to be sent. */
void spool_sync(Spool *spool);
void spool_set_limit(Spool *spool, uint64_t max_bytes);

struct parcel_part {
	struct segment_id id;
	unsigned batches;
};

/* A copy of the oldest segments, for one request. The spool may go on changing meanwhile. */
typedef struct Parcel {
	GByteArray *body;
	GArray *parts; /* of struct parcel_part */
	size_t batches;
} Parcel;

/*
 * The oldest segment that is not set aside, and as many more as fit in `max_bytes`, checked against
 * their checksums. NULL if there is none.
 */
Parcel *spool_parcel(Spool *spool, size_t max_bytes);
/* The newest segment that is not set aside, or NULL. */
Parcel *spool_parcel_newest(Spool *spool);
/* The one segment that was set aside least often, and of those the smallest. Or NULL. */
Parcel *spool_parcel_set_aside(Spool *spool);
void parcel_free(Parcel *parcel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Parcel, parcel_free)

/* The collector is done with the segment. */
void spool_remove(Spool *spool, struct segment_id id);
/* The collector will never take it. A whole batch leaves its stub, which it may yet take. */
void spool_refuse(Spool *spool, struct segment_id id);
/* Keeps it whole, but out of spool_parcel()'s, so that it holds up no other. */
void spool_set_aside(Spool *spool, struct segment_id id);
/*
 * If this process added the batch, and the clock has since been set by more than `tolerance_ns`,
 * dates it by the present clock and returns true.
 */
bool spool_redate(Spool *spool, struct segment_id id, int64_t tolerance_ns);

struct spool_status {
	uint64_t max_bytes, bytes; /* in whole blocks */
	uint64_t held_bytes;	   /* of those, in memory for want of disk */
	uint64_t batches;
	uint64_t stubs, set_aside; /* among those */
	uint64_t oldest;	   /* the number of the oldest segment not set aside, or `next` */
	uint64_t newest_set_aside; /* that segment's number, or 0 */
	uint64_t next;		   /* the number that the next batch gets; each adds 1 */
	/* Since it was opened: */
	uint64_t stubbed, dropped, damaged, write_failures;
};

struct spool_status spool_status(const Spool *spool);
