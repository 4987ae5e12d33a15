/* Posting batches to a collector, and reading its receipts. */
#pragma once

#include "agent/uplink/client.h"
#include "tally/wire/batch.h"

static inline void upload_reply_free(Tally__UploadReply *reply)
{
	tally__upload_reply__free_unpacked(reply, NULL);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally__UploadReply, upload_reply_free)

/* One attempt. The reply has exactly one receipt for each of the `n_batches` in `body`. */
Tally__UploadReply *upload_post(Client *client, GBytes *body, size_t n_batches,
				struct client_refusal *refusal, GError **error);

/*
 * For commands that have no spool: delivers a recording of any size, retrying for a few seconds.
 * True once the collector holds every batch. Sending one twice is harmless.
 */
bool upload_recording(Client *client, GBytes *recording, GError **error);
