#include "agent/uplink/upload.h"

#include "agent/uplink/backoff.h"

#define PATIENCE_NS (30 * NS_PER_S)
#define PART_BYTES (1 * MIB)
#define PART_BATCHES 128
#define ATTEMPTS 5
/* So many single batches refused in a row, and not for their size, mean that all will be. */
#define MAX_REFUSALS 3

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

enum upload_fault upload_fault(const struct client_refusal *refusal)
{
	unsigned status = refusal->status;

	if (!refusal->connected || refusal->retry_after_ns || status == 401 || status == 429)
		return UPLOAD_FAULT_ELSEWHERE;
	/* A proxy may turn a body down with any status or page, or by hanging up. */
	if (!refusal->by_collector)
		return UPLOAD_FAULT_SUSPECTED;
	if (status == 400 || status == 413)
		return UPLOAD_FAULT_FINAL;
	return status == 403 || status == 422 || status == 500 ? UPLOAD_FAULT_SUSPECTED
							       : UPLOAD_FAULT_ELSEWHERE;
}

/* The state of upload_frames(). */
struct sending {
	Client *client;
	GPtrArray *frames;
	unsigned next;	   /* the frames before this one were refused */
	size_t max_bytes;  /* of a request with several */
	unsigned refusals; /* in a row */
	struct backoff backoff;
	GError *problem; /* the first that left a frame behind */
};

/* Joins the frames for the next request, and sets `count` to their number. */
static GBytes *next_body(const struct sending *sending, unsigned *count)
{
	GByteArray *body = g_byte_array_new();

	for (*count = 0; sending->next + *count < sending->frames->len && *count < PART_BATCHES;
	     ++*count) {
		size_t size;
		const void *frame =
			g_bytes_get_data(sending->frames->pdata[sending->next + *count], &size);

		if (*count && body->len + size > sending->max_bytes)
			break;
		g_byte_array_append(body, frame, size);
	}
	return g_byte_array_free_to_bytes(body);
}

static void note_problem(struct sending *sending, const GError *problem)
{
	sending->problem = sending->problem ?: g_error_copy(problem);
}

/* Fails at the first batch that the collector wants again later. */
static bool take_receipts(struct sending *sending, const Tally__UploadReply *reply, GError **error)
{
	for (size_t i = 0; i < reply->n_receipts; i++) {
		const Tally__Receipt *receipt = reply->receipts[i];
		g_autoptr(GError) problem = NULL;

		if (receipt->outcome == TALLY_OUTCOME(STORED) ||
		    receipt->outcome == TALLY_OUTCOME(DUPLICATE)) {
			g_ptr_array_remove_index(sending->frames, sending->next);
			sending->refusals = sending->backoff.failures = 0;
			continue;
		}

		bool rejected = receipt->outcome == TALLY_OUTCOME(REJECTED);

		tally_error_set(&problem, rejected ? TALLY_ERROR_FAILED : TALLY_ERROR_UNAVAILABLE,
				"the collector did not take a batch: %.*s",
				(int)receipt->reason.len, tally_str(receipt->reason));
		if (!rejected) {
			g_propagate_error(error, g_steal_pointer(&problem));
			return false;
		}
		note_problem(sending, problem);
		sending->next++;
	}
	return true;
}

/* Makes one request. False if it is useless to go on. */
static bool send_next(struct sending *sending)
{
	struct client_refusal refusal;
	unsigned count;
	g_autoptr(GBytes) body = next_body(sending, &count);
	g_autoptr(GError) problem = NULL;
	g_autoptr(Tally__UploadReply) reply =
		upload_post(sending->client, body, count, &refusal, &problem);

	if (reply && take_receipts(sending, reply, &problem))
		return true;

	bool suspected = !reply && upload_fault(&refusal) != UPLOAD_FAULT_ELSEWHERE;
	bool transient = problem->code == TALLY_ERROR_UNAVAILABLE || refusal.status == 429 ||
			 refusal.status >= 500;

	if (suspected && count > 1)
		sending->max_bytes = g_bytes_get_size(body) / 2;
	if (transient) {
		int64_t wait_ns = backoff_next(&sending->backoff, refusal.retry_after_ns);

		if (sending->backoff.failures < ATTEMPTS && wait_ns <= PATIENCE_NS) {
			g_usleep(wait_ns / NS_PER_US);
			return true;
		}
	} else if (suspected && count > 1) {
		return true;
	}
	note_problem(sending, problem);
	sending->next++;
	sending->refusals += refusal.status != 413;
	return suspected && sending->refusals < MAX_REFUSALS;
}

bool upload_frames(Client *client, GPtrArray *frames, bool *hopeless, GError **error)
{
	struct sending sending = { client, frames, .max_bytes = PART_BYTES,
				   .backoff = { 200 * NS_PER_MS, 2 * NS_PER_S } };

	*hopeless = false;
	while (!*hopeless && sending.next < frames->len)
		*hopeless = !send_next(&sending);
	if (sending.problem)
		g_propagate_error(error, sending.problem);
	return !frames->len;
}
