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

/* What a failed upload says about the batches in it. */
enum upload_fault {
	UPLOAD_FAULT_ELSEWHERE, /* nothing: the collector is away or busy, or the token is wrong */
	UPLOAD_FAULT_SUSPECTED, /* others may get through, and so may these once it is mended */
	UPLOAD_FAULT_FINAL,	/* the collector itself will never take one of them */
};

enum upload_fault upload_fault(const struct client_refusal *refusal);

/*
 * For commands that have no spool: sends batches, each as tally_upload_encode() gives it, retrying
 * for a few seconds. Removes from `frames` those that the collector now holds, and is true if that
 * is all. Otherwise `hopeless` says whether it is useless to send others.
 */
bool upload_frames(Client *client, GPtrArray *frames, bool *hopeless, GError **error);
