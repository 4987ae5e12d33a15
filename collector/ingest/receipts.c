#include "collector/ingest/receipts.h"

#include "collector/ingest/meter.h"
#include "tally/base/message.h"

#define PROTOBUF_TYPE "application/x-protobuf"
#define MAX_LINKS 64

/* A capture that the upload has data of. */
struct link {
	char *capture;
	char *event; /* its first with samples; NULL if it only counts */
	int64_t from_ns, to_ns;
};

struct Receipts {
	GArray *batches; /* Tally__Receipt */
	struct link links[MAX_LINKS];
	size_t n_links;
};

Receipts *receipts_new(void)
{
	Receipts *receipts = g_new0(Receipts, 1);

	receipts->batches = g_array_new(false, false, sizeof(Tally__Receipt));
	return receipts;
}

void receipts_free(Receipts *receipts)
{
	for (size_t i = 0; i < receipts->batches->len; i++)
		g_free(g_array_index(receipts->batches, Tally__Receipt, i).reason.data);
	g_array_unref(receipts->batches);
	for (size_t i = 0; i < receipts->n_links; i++) {
		g_free(receipts->links[i].capture);
		g_free(receipts->links[i].event);
	}
	g_free(receipts);
}

static void add_to_link(Receipts *receipts, const Tally__Batch *message)
{
	const char *capture = tally_str(message->capture);
	int64_t end_ns = message->start_unix_ns + MAX((int64_t)message->duration_ns, 1);
	size_t at = 0;

	while (at < receipts->n_links && !g_str_equal(receipts->links[at].capture, capture))
		at++;
	if (at == MAX_LINKS)
		return;
	if (at == receipts->n_links)
		receipts->links[receipts->n_links++] =
			(struct link){ g_strdup(capture), .from_ns = INT64_MAX };

	struct link *link = &receipts->links[at];

	link->from_ns = MIN(link->from_ns, message->start_unix_ns);
	link->to_ns = MAX(link->to_ns, end_ns);
	for (size_t i = 0; i < message->n_readings && !link->event; i++)
		if (message->readings[i]->flags & TALLY_FLAG(SAMPLED))
			link->event = g_strdup(tally_str(message->readings[i]->event));
}

void receipts_add(Receipts *receipts, struct store_item *item)
{
	Tally__Receipt receipt = TALLY__RECEIPT__INIT;

	receipt.outcome = item->outcome;
	receipt.reason = tally_bytes(g_steal_pointer(&item->reason));
	g_array_append_val(receipts->batches, receipt);
	if (item->outcome == TALLY_OUTCOME(STORED) || item->outcome == TALLY_OUTCOME(DUPLICATE))
		add_to_link(receipts, item->batch->message);
}

size_t receipts_count(const Receipts *receipts, Tally__Outcome outcome, const char **reason)
{
	size_t count = 0;

	for (size_t i = 0; i < receipts->batches->len; i++) {
		const Tally__Receipt *receipt =
			&g_array_index(receipts->batches, Tally__Receipt, i);

		if (receipt->outcome == outcome && !count++)
			*reason = tally_str(receipt->reason);
	}
	return count;
}

bool receipts_check(const Receipts *receipts, GError **error)
{
	for (size_t i = 0; i < receipts->batches->len; i++) {
		const Tally__Receipt *receipt =
			&g_array_index(receipts->batches, Tally__Receipt, i);
		bool rejected = receipt->outcome == TALLY_OUTCOME(REJECTED);

		if (rejected || receipt->outcome == TALLY_OUTCOME(RETRY))
			return tally_fail(
				error, rejected ? TALLY_ERROR_INVALID : TALLY_ERROR_UNAVAILABLE,
				"the profile was not stored: %s", tally_str(receipt->reason));
	}
	return true;
}

static GBytes *as_protobuf(const Receipts *receipts)
{
	g_autofree Tally__Receipt **each = g_new(Tally__Receipt *, receipts->batches->len);
	Tally__UploadReply reply = TALLY__UPLOAD_REPLY__INIT;

	for (size_t i = 0; i < receipts->batches->len; i++)
		each[i] = &g_array_index(receipts->batches, Tally__Receipt, i);
	reply.receipts = each;
	reply.n_receipts = receipts->batches->len;
	reply.collector_unix_ns = tally_unix_ns();
	return tally_message_pack(&reply.base, SIZE_MAX);
}

static json_t *link_json(const struct link *link, const char *base_url)
{
	g_autofree char *range = g_strdup_printf(
		"capture=%s&from=%" G_GINT64_FORMAT "&to=%" G_GINT64_FORMAT, link->capture,
		link->from_ns / NS_PER_S, (link->to_ns + NS_PER_S - 1) / NS_PER_S);
	g_autofree char *counters = g_strdup_printf("%s/v1/counters?%s", base_url, range);
	g_autofree char *profile = NULL;

	if (link->event) {
		g_autofree char *event = g_uri_escape_string(link->event, ":", false);

		profile = g_strdup_printf("%s/v1/profile?%s&event=%s", base_url, range, event);
	}
	return json_pack("{s:o, s:o, s:o}", "capture", tally_json_text(link->capture), "profile",
			 tally_json_text(profile), "counters", tally_json_text(counters));
}

static json_t *as_json(const Receipts *receipts, const char *base_url)
{
	json_t *reply = json_object(), *batches = json_array(), *captures = json_array();
	json_int_t totals[METER_OUTCOMES] = { 0 };

	for (size_t i = 0; i < receipts->batches->len; i++) {
		const Tally__Receipt *receipt =
			&g_array_index(receipts->batches, Tally__Receipt, i);
		json_t *entry = json_pack("{s:s}", "outcome", meter_outcome_name(receipt->outcome));

		if (receipt->reason.len)
			json_object_set_new(entry, "reason",
					    tally_json_text(tally_str(receipt->reason)));
		json_array_append_new(batches, entry);
		totals[receipt->outcome]++;
	}
	for (size_t i = 0; i < receipts->n_links; i++)
		json_array_append_new(captures, link_json(&receipts->links[i], base_url));
	/* Most uploads are of one capture, so the first also stands at the top. */
	if (receipts->n_links)
		json_object_update(reply, json_array_get(captures, 0));
	for (unsigned i = 0; i < METER_OUTCOMES; i++)
		json_object_set_new(reply, meter_outcome_name(i), json_integer(totals[i]));
	json_object_set_new(reply, "collector_time", tally_json_time(tally_unix_ns()));
	json_object_set_new(reply, "captures", captures);
	json_object_set_new(reply, "batches", batches);
	return reply;
}

void receipts_reply(const Receipts *receipts, TallyRequest *request)
{
	const char *accept = tally_request_header(request, "accept");

	if (accept && strcasestr(accept, PROTOBUF_TYPE))
		tally_reply(request, 200, PROTOBUF_TYPE, as_protobuf(receipts));
	else
		tally_reply_json(request, 200, as_json(receipts, tally_request_base_url(request)));
}
