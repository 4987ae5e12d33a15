/*
 * One attempt to deliver a parcel, and what the answer means for its segments. A batch loses its
 * stacks only when the collector itself refuses it, and no wrong clock is the cause.
 */
#pragma once

#include "agent/uplink/spool.h"
#include "agent/uplink/upload.h"

/* How it went, which decides when the next is made. */
enum attempt_result {
	ATTEMPT_FAILED,
	ATTEMPT_SETTLED,   /* the collector is done with some batch */
	ATTEMPT_SPLIT,	   /* the same batches are to be sent at once, in smaller requests */
	ATTEMPT_SET_ASIDE, /* a batch has to wait, and there is no reason why others should */
};

typedef struct Attempt {
	Parcel *parcel;
	Tally__UploadReply *reply; /* or NULL */
	struct client_refusal refusal;
	int64_t answered_unix_ns, skew_ns; /* with a reply; this clock less the collector's */

	/* From attempt_settle(): */
	enum attempt_result result;
	unsigned stored, duplicates, refused; /* batches */
	char *refusal_reason;		      /* with `refused` */
	GError *problem;		      /* why a batch is left waiting, or NULL */
} Attempt;

/* Sends `parcel`. It waits for the network, and does not touch the spool. */
void attempt_send(Attempt *attempt, Client *client);
/* Removes, stubs or sets aside the parcel's segments, as the answer calls for. */
void attempt_settle(Attempt *attempt, Spool *spool);
/* Whether it failed in a way that the parcel's own content or size may have caused. */
bool attempt_suspects_parcel(const Attempt *attempt);

void attempt_clear(Attempt *attempt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attempt, attempt_clear)
