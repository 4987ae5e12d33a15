/*
 * The damage that readers have met and that repair has yet to look at. Any thread.
 *
 * The list is only a hint. It is bounded and is not stored, because damage that is dropped from it
 * is found again by the next reader.
 */
#pragma once

#include "collector/store/clickhouse/place.h"

enum ch_fault_kind {
	CH_BAD_ROW,    /* a row of `table` does not match its `checksum` */
	CH_LOST_BLOCK, /* a row of the block is missing or bad */
	CH_LOST_NAMES, /* the dictionary lacks an entry that the block uses */
	CH_LOST_SPAN,  /* the block's source has no span */
	CH_LOST_EVENT, /* its span lacks an event that the block has */
	CH_LOST_BATCH, /* the raw batch is missing */
	CH_FAULT_KINDS
};

/* It has no padding. */
struct ch_fault {
	uint64_t kind;
	struct ch_place place;
	const char *table; /* a static string */
	uint64_t checksum;
};

typedef struct ChFaults ChFaults;

ChFaults *ch_faults_new(void);
void ch_faults_free(ChFaults *faults);

void ch_faults_add(ChFaults *faults, struct ch_fault fault);
/* Removes up to `max` faults of one kind, and returns them as an array. */
GArray *ch_faults_take(ChFaults *faults, enum ch_fault_kind kind, size_t max);
/* Says that a repair has dealt with a fault that it took. */
void ch_faults_done(ChFaults *faults, const struct ch_fault *fault);
/*
 * If the repair succeeded, counts its faults as done. Unless they are lost blocks, reports of them
 * are then ignored for a while.
 */
void ch_faults_end_repair(ChFaults *faults, bool succeeded);
bool ch_faults_are_pending(ChFaults *faults);
/* A part that cannot be read counts as pending for as long as statements meet it. */
struct store_repairs ch_faults_count(ChFaults *faults);

/* Notes a part, in ClickHouse's sense, that the server cannot read. Logs it the first time. */
void ch_faults_add_part(ChFaults *faults, const char *table, const char *part);
/* A description of each such part. */
GStrv ch_faults_parts(ChFaults *faults);

/* Grows whenever rows may have vanished, so that what was written before is no longer assumed. */
unsigned ch_faults_losses(ChFaults *faults);
void ch_faults_add_loss(ChFaults *faults);

/*
 * Notes the fault. True if the query can go on without that data, which it is then known to lack.
 * Otherwise it fails with TALLY_ERROR_DAMAGED.
 */
bool ch_faults_skip(ChFaults *faults, struct ch_fault fault, const struct store_query *query,
		    GError **error);
/* The same for damage that has been noted already, or cannot be. `what` names the data. */
bool ch_skip_damage(const struct store_query *query, const char *what, GError **error);

char *ch_fault_describe(const struct ch_fault *fault);
