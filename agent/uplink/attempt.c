#include "agent/uplink/attempt.h"

/* Clocks that differ by more than this may be why a batch is rejected. */
#define CLOCK_TOLERANCE_NS (600 * NS_PER_S)

void attempt_send(Attempt *attempt, Client *client)
{
	const Parcel *parcel = attempt->parcel;
	g_autoptr(GBytes) body = g_bytes_new_static(parcel->body->data, parcel->body->len);

	attempt->reply =
		upload_post(client, body, parcel->batches, &attempt->refusal, &attempt->problem);
	attempt->answered_unix_ns = tally_unix_ns();
	if (attempt->reply && attempt->reply->collector_unix_ns > 0)
		attempt->skew_ns = attempt->answered_unix_ns - attempt->reply->collector_unix_ns;
}

bool attempt_suspects_parcel(const Attempt *attempt)
{
	return !attempt->reply && upload_fault(&attempt->refusal) != UPLOAD_FAULT_ELSEWHERE;
}

static void refuse(Attempt *attempt, Spool *spool, struct segment_id id, unsigned batches,
		   const char *reason)
{
	spool_refuse(spool, id);
	attempt->refused += batches;
	attempt->refusal_reason = attempt->refusal_reason ?: g_strdup(reason);
}

static void settle_part(Attempt *attempt, Spool *spool, const struct parcel_part *part,
			Tally__Receipt *const *receipts)
{
	GError **problem = attempt->problem ? NULL : &attempt->problem;
	unsigned stored = 0, duplicates = 0, rejected = 0;
	g_autofree char *given = NULL;

	for (unsigned i = 0; i < part->batches; i++) {
		Tally__Outcome outcome = receipts[i]->outcome;

		stored += outcome == TALLY_OUTCOME(STORED);
		duplicates += outcome == TALLY_OUTCOME(DUPLICATE);
		rejected += outcome == TALLY_OUTCOME(REJECTED);
		if (!given && receipts[i]->reason.len)
			given = g_strndup(tally_str(receipts[i]->reason), receipts[i]->reason.len);
	}
	attempt->stored += stored;
	attempt->duplicates += duplicates;

	const char *reason = given ?: "no reason was given";
	int64_t apart_ns = ABS(attempt->skew_ns) / NS_PER_S * NS_PER_S;

	if (stored + duplicates + rejected < part->batches) {
		spool_set_aside(spool, part->id);
		tally_error_set(problem, TALLY_ERROR_OVERLOADED,
				"the collector deferred a batch: %s", reason);
	} else if (rejected && apart_ns > CLOCK_TOLERANCE_NS) {
		spool_set_aside(spool, part->id);
		tally_error_set(
			problem, TALLY_ERROR_UNAVAILABLE,
			"this host's clock is %s %s the collector's, which rejects a batch: "
			"%s\n  set the clock that is wrong",
			tally_duration_text(apart_ns).text,
			attempt->skew_ns > 0 ? "ahead of" : "behind", reason);
	} else {
		attempt->result = ATTEMPT_SETTLED;
		if (!rejected)
			spool_remove(spool, part->id);
		else if (!spool_redate(spool, part->id, CLOCK_TOLERANCE_NS))
			refuse(attempt, spool, part->id, rejected, reason);
	}
}

static void settle_refusal(Attempt *attempt, Spool *spool)
{
	const Parcel *parcel = attempt->parcel;
	struct segment_id first = g_array_index(parcel->parts, struct parcel_part, 0).id;
	unsigned status = attempt->refusal.status;

	if (parcel->parts->len > 1) {
		/* Any other failure may come from overload, which haste would make worse. */
		attempt->result = status / 100 == 4 ? ATTEMPT_SPLIT : ATTEMPT_FAILED;
	} else if (upload_fault(&attempt->refusal) == UPLOAD_FAULT_FINAL) {
		refuse(attempt, spool, first, parcel->batches, attempt->problem->message);
		attempt->result = ATTEMPT_SETTLED;
	} else {
		spool_set_aside(spool, first);
		attempt->result = status == 413 ? ATTEMPT_SET_ASIDE : ATTEMPT_FAILED;
	}
	if (attempt->result == ATTEMPT_SPLIT || attempt->result == ATTEMPT_SETTLED)
		g_clear_error(&attempt->problem);
}

void attempt_settle(Attempt *attempt, Spool *spool)
{
	const GArray *parts = attempt->parcel->parts;

	if (attempt_suspects_parcel(attempt))
		settle_refusal(attempt, spool);
	for (size_t i = 0, receipt = 0; attempt->reply && i < parts->len; i++) {
		const struct parcel_part *part = &g_array_index(parts, struct parcel_part, i);

		settle_part(attempt, spool, part, attempt->reply->receipts + receipt);
		receipt += part->batches;
	}
}

void attempt_clear(Attempt *attempt)
{
	g_clear_pointer(&attempt->parcel, parcel_free);
	g_clear_pointer(&attempt->reply, upload_reply_free);
	g_clear_pointer(&attempt->refusal_reason, g_free);
	g_clear_error(&attempt->problem);
}
