/*
 * Takes batches from captures and gets them to the collector, at least once each.
 *
 * One thread compresses and spools, and another sends, so a capture waits for neither the disk nor
 * the network, and a slow collector does not keep batches off the disk. Any thread may call.
 */
#pragma once

#include "agent/uplink/client.h"
#include "agent/uplink/spool.h"

typedef struct Uplink Uplink;

Uplink *uplink_start(const struct client_options *collector, const char *spool_directory,
		     uint64_t spool_bytes, GError **error);
/* Tries for a few seconds to send what is left, and leaves the rest in the spool. */
void uplink_stop(Uplink *uplink);

/* Queues a stamped batch, to be sent at a random moment within `spread_ns`. Does not wait. */
void uplink_put(Uplink *uplink, const Tally__Batch *batch, int64_t spread_ns);
/* A place in the queue: after the batches queued so far, and before all later ones. */
uint64_t uplink_mark(Uplink *uplink);
/* Whether no batch between two marks is left, after waiting until sending fails or time is up. */
bool uplink_drain(Uplink *uplink, uint64_t from, uint64_t to, int64_t patience_ns);
/* Sends what waits now, whatever its spread and the backoff, but not before a Retry-After. */
void uplink_hurry(Uplink *uplink);
void uplink_set_spool_limit(Uplink *uplink, uint64_t spool_bytes);
const char *uplink_url(const Uplink *uplink);

struct uplink_status {
	struct spool_status spool;
	uint64_t stored, duplicates, refused; /* batches */
	uint64_t failures;		      /* requests */
	uint64_t sent_bytes;
	int64_t contact_unix_ns; /* of the last receipts; 0 before any */
	int64_t skew_ns;	 /* this clock less the collector's, as of then */
	char problem[512];	 /* why batches wait, or "" */
};

struct uplink_status uplink_status(Uplink *uplink);
