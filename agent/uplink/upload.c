#include "agent/uplink/upload.h"

#include "agent/uplink/backoff.h"

#define PATIENCE_NS (30 * NS_PER_S)
#define PART_BYTES (4 * MIB) /* before compression */
#define PART_BATCHES 256
#define ATTEMPTS 5

Tally__UploadReply *upload_post(Client *client, GBytes *body, size_t n_batches,
				struct client_refusal *refusal, GError **error)
{
	const struct client_request request = {
		.path = "/v1/batches",
		.accept = "application/x-protobuf",
		.content_type = "application/octet-stream",
		.body = body,
		.patience_ns = PATIENCE_NS,
	};
	g_autoptr(GBytes) packed = client_send(client, &request, refusal, error);

	if (!packed)
		return NULL;

	g_autoptr(Tally__UploadReply) reply = tally__upload_reply__unpack(
		NULL, g_bytes_get_size(packed), g_bytes_get_data(packed, NULL));
	if (!reply || reply->n_receipts != n_batches) {
		tally_error_set(error, TALLY_ERROR_FAILED,
				"%s gave no receipts\n  is that the address of a Tally collector?",
				client_url(client));
		return NULL;
	}
	client_note_time(client, reply->collector_unix_ns);
	return g_steal_pointer(&reply);
}

/* Fails with TALLY_ERROR_UNAVAILABLE if another attempt may do better. */
static bool check_receipts(const Tally__UploadReply *reply, GError **error)
{
	for (size_t i = 0; i < reply->n_receipts; i++) {
		const Tally__Receipt *receipt = reply->receipts[i];

		if (receipt->outcome != TALLY_OUTCOME(STORED) &&
		    receipt->outcome != TALLY_OUTCOME(DUPLICATE))
			return tally_fail(error,
					  receipt->outcome == TALLY_OUTCOME(REJECTED)
						  ? TALLY_ERROR_FAILED
						  : TALLY_ERROR_UNAVAILABLE,
					  "the collector did not take a batch: %.*s",
					  (int)receipt->reason.len, tally_str(receipt->reason));
	}
	return true;
}

static bool deliver_part(Client *client, const GByteArray *part, size_t n_batches, GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new_static(part->data, part->len);
	struct backoff backoff = { .first_ns = 200 * NS_PER_MS, .longest_ns = 2 * NS_PER_S };

	for (;;) {
		struct client_refusal refusal;
		g_autoptr(GError) problem = NULL;
		g_autoptr(Tally__UploadReply) reply =
			upload_post(client, body, n_batches, &refusal, &problem);

		if (reply && check_receipts(reply, &problem))
			return true;

		bool passing = problem->code == TALLY_ERROR_UNAVAILABLE || refusal.status == 429 ||
			       refusal.status >= 500;
		int64_t wait_ns = backoff_next(&backoff, refusal.retry_after_ns);
		if (!passing || backoff.failures == ATTEMPTS || wait_ns > PATIENCE_NS) {
			g_propagate_error(error, g_steal_pointer(&problem));
			return false;
		}
		g_usleep(wait_ns / NS_PER_US);
	}
}

bool upload_recording(Client *client, GBytes *recording, GError **error)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(recording, UINT64_MAX);

	for (;;) {
		g_autoptr(GByteArray) part = g_byte_array_new();
		GError *problem = NULL;
		size_t n_batches = 0, bytes = 0;

		while (n_batches < PART_BATCHES && bytes < PART_BYTES) {
			g_autoptr(GBytes) packed = tally_upload_next(upload, &problem);

			if (!packed)
				break;

			g_autoptr(GBytes) frame = tally_upload_encode(packed);
			g_byte_array_append(part, g_bytes_get_data(frame, NULL),
					    g_bytes_get_size(frame));
			bytes += g_bytes_get_size(packed);
			n_batches++;
		}
		if (problem) {
			g_propagate_error(error, problem);
			return false;
		}
		if (!n_batches)
			return true;
		if (!deliver_part(client, part, n_batches, error))
			return false;
	}
}
