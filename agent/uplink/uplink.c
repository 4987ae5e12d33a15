#include "agent/uplink/uplink.h"

#include "agent/uplink/backoff.h"
#include "agent/uplink/upload.h"
#include "tally/base/log.h"

/* For a disk that hangs: past the first, batches are queued as stubs, and past the second not. */
#define INBOX_STUB_BYTES (8 * MIB)
#define INBOX_DROP_BYTES (12 * MIB)
#define FIRST_RETRY_NS (500 * NS_PER_MS)
#define LONGEST_RETRY_NS (30 * NS_PER_S)
#define FAREWELL_NS (8 * NS_PER_S)
#define NEVER INT64_MAX

struct Uplink {
	Client *client;
	GThread *writer, *sender;

	GMutex spool_lock; /* held over disk I/O, and taken before `lock` */
	Spool *spool;

	GMutex lock; /* the rest */
	GCond changed;
	GQueue inbox; /* of packed batches. The head stays until it is in the spool */
	size_t inbox_bytes;
	uint64_t mark; /* the number that the spool will give to the next batch that is queued */
	uint64_t inbox_stubbed, inbox_dropped;
	int64_t inbox_due_ns, due_ns; /* when to send, on the monotonic clock */
	int64_t retry_ns;	      /* the backoff's end, which a farewell overrides */
	int64_t allowed_ns;	      /* Retry-After's, which nothing does */
	bool stopping;
	struct uplink_status status;

	/* The sender's own. */
	struct backoff backoff;
	struct tally_log_limit refusals, failures;
	unsigned suspects; /* segments to send singly, to find the one that spoils a request */
};

static void wait_until(Uplink *uplink, int64_t monotonic_ns)
{
	if (monotonic_ns == NEVER)
		g_cond_wait(&uplink->changed, &uplink->lock);
	else
		g_cond_wait_until(&uplink->changed, &uplink->lock, monotonic_ns / NS_PER_US + 1);
}

static Spool *lock_spool(Uplink *uplink)
{
	g_mutex_lock(&uplink->spool_lock);
	return uplink->spool;
}

/* Leaves a copy of the spool's figures, so that asking for them never waits for the disk. */
static void unlock_spool(Uplink *uplink)
{
	g_mutex_lock(&uplink->lock);
	uplink->status.spool = spool_status(uplink->spool);
	g_mutex_unlock(&uplink->lock);
	g_mutex_unlock(&uplink->spool_lock);
}

static void *write_batches(void *context)
{
	Uplink *uplink = context;

	g_mutex_lock(&uplink->lock);
	while (uplink->inbox.length || !uplink->stopping) {
		if (!uplink->inbox.length) {
			wait_until(uplink, NEVER);
			continue;
		}

		g_autoptr(GBytes) packed = g_queue_peek_head(&uplink->inbox);
		bool failing = uplink->status.problem[0];
		g_mutex_unlock(&uplink->lock);

		g_autoptr(GBytes) frame = tally_upload_encode(packed);
		spool_add(lock_spool(uplink), frame);
		if (failing)
			spool_sync(uplink->spool);
		unlock_spool(uplink);

		g_mutex_lock(&uplink->lock);
		g_queue_pop_head(&uplink->inbox);
		uplink->inbox_bytes -= g_bytes_get_size(packed);
		uplink->due_ns = MIN(uplink->due_ns, uplink->inbox_due_ns);
		if (!uplink->inbox.length)
			uplink->inbox_due_ns = NEVER;
		g_cond_broadcast(&uplink->changed);
	}
	g_mutex_unlock(&uplink->lock);
	return NULL;
}

static void note_refusal(Uplink *uplink, unsigned batches, const char *reason)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);

	uplink->status.refused += batches;
	tally_warn_limited(&uplink->refusals, "a batch was refused for good: %s", reason);
}

/* False if the collector wants the part again. */
static bool settle_part(Uplink *uplink, const struct parcel_part *part,
			Tally__Receipt *const *receipts, GError **error)
{
	unsigned stored = 0, duplicates = 0, refused = 0;
	g_autofree char *reason = NULL;

	for (unsigned i = 0; i < part->batches; i++) {
		Tally__Outcome outcome = receipts[i]->outcome;

		stored += outcome == TALLY_OUTCOME(STORED);
		duplicates += outcome == TALLY_OUTCOME(DUPLICATE);
		refused += outcome == TALLY_OUTCOME(REJECTED);
		if (!reason && receipts[i]->reason.len)
			reason = g_strndup(tally_str(receipts[i]->reason), receipts[i]->reason.len);
	}

	bool settled = stored + duplicates + refused == part->batches;
	if (settled) {
		(refused ? spool_refuse : spool_remove)(lock_spool(uplink), part->id);
		unlock_spool(uplink);
	}
	if (settled && refused)
		note_refusal(uplink, refused, reason ?: "no reason was given");

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	uplink->status.stored += stored;
	uplink->status.duplicates += duplicates;
	return settled ||
	       tally_fail(error, TALLY_ERROR_OVERLOADED, "the collector deferred a batch: %s",
			  reason ?: "no reason was given");
}

static bool settle_parcel(Uplink *uplink, const Parcel *parcel, const Tally__UploadReply *reply,
			  GError **error)
{
	Tally__Receipt *const *receipts = reply->receipts;
	bool all = true;

	for (unsigned i = 0; i < parcel->parts->len; i++) {
		const struct parcel_part *part =
			&g_array_index(parcel->parts, struct parcel_part, i);

		all &= settle_part(uplink, part, receipts, all ? error : NULL);
		receipts += part->batches;
	}

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	uplink->status.sent_bytes += parcel->body->len;
	uplink->status.contact_unix_ns = tally_unix_ns();
	uplink->status.skew_ns =
		(int64_t)((uint64_t)uplink->status.contact_unix_ns - reply->collector_unix_ns);
	return all;
}

/*
 * Whether the body itself is at fault. A wrong token or address is not, nor is a 400 from some
 * other server, or the 422 of a collector that is too old: those get mended, and the batches must
 * still be here then.
 */
static bool body_refused(const struct client_refusal *refusal)
{
	return refusal->status == 413 || (refusal->by_collector && refusal->status == 400);
}

/* Whether it might be, as when a filter on the way dislikes some bytes of one batch. */
static bool body_doubted(const struct client_refusal *refusal)
{
	unsigned status = refusal->status;

	return status == 400 || status == 403 || status == 422 || status == 500;
}

/* Narrows a fault down to one segment, and hands that to `verdict`. False while it cannot. */
static bool blame(Uplink *uplink, const Parcel *parcel, void (*verdict)(Spool *, struct segment_id))
{
	if (parcel->parts->len > 1) {
		uplink->suspects = parcel->parts->len;
		return false;
	}
	verdict(lock_spool(uplink), g_array_index(parcel->parts, struct parcel_part, 0).id);
	unlock_spool(uplink);
	return true;
}

static bool send_parcel(Uplink *uplink, const Parcel *parcel, struct client_refusal *refusal,
			GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new_static(parcel->body->data, parcel->body->len);
	g_autoptr(GError) problem = NULL;
	g_autoptr(Tally__UploadReply) reply =
		upload_post(uplink->client, body, parcel->batches, refusal, &problem);

	if (!reply && !body_refused(refusal)) {
		if (body_doubted(refusal))
			blame(uplink, parcel, spool_set_aside);
		g_propagate_error(error, g_steal_pointer(&problem));
		return false;
	}
	uplink->suspects -= uplink->suspects > 0;
	if (reply)
		return settle_parcel(uplink, parcel, reply, error);
	if (blame(uplink, parcel, spool_refuse))
		note_refusal(uplink, parcel->batches, problem->message);
	return true;
}

static void note_attempt(Uplink *uplink, const GError *error, int64_t retry_after_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	int64_t now_ns = tally_monotonic_ns();

	if (error) {
		if (!uplink->stopping)
			tally_warn_limited(&uplink->failures, "batches wait in the spool: %s",
					   error->message);
		uplink->status.failures++;
		uplink->retry_ns = now_ns + backoff_next(&uplink->backoff, retry_after_ns);
		uplink->allowed_ns = now_ns + retry_after_ns;
	} else {
		if (tally_log_limit_reset(&uplink->failures))
			g_message("the collector takes batches again");
		uplink->backoff.failures = 0;
	}
	g_strlcpy(uplink->status.problem, error ? error->message : "",
		  sizeof(uplink->status.problem));
}

static void send_oldest(Uplink *uplink)
{
	g_autoptr(Parcel) parcel =
		spool_parcel(lock_spool(uplink), uplink->suspects ? 1 : UINT_MAX);
	bool unreadable = !parcel && spool_status(uplink->spool).bytes;
	struct client_refusal refusal = { 0 };
	g_autoptr(GError) error = NULL;

	unlock_spool(uplink);
	if (unreadable)
		tally_error_set(&error, TALLY_ERROR_OVERLOADED,
				"no descriptor is free to read the spool");
	else if (!parcel)
		return;
	else
		send_parcel(uplink, parcel, &refusal, &error);
	note_attempt(uplink, error, refusal.retry_after_ns);
	/* Only now, so that a healthy agent never forces a write on its host's disk. */
	if (error) {
		spool_sync(lock_spool(uplink));
		unlock_spool(uplink);
	}
}

static void *send_batches(void *context)
{
	Uplink *uplink = context;

	g_mutex_lock(&uplink->lock);
	while (!uplink->stopping) {
		int64_t start_ns = MAX(uplink->due_ns, MAX(uplink->retry_ns, uplink->allowed_ns));

		if (start_ns > tally_monotonic_ns()) {
			wait_until(uplink, start_ns);
			continue;
		}
		uplink->due_ns = NEVER;
		g_mutex_unlock(&uplink->lock);
		send_oldest(uplink);
		g_mutex_lock(&uplink->lock);
		if (uplink->status.spool.bytes)
			uplink->due_ns = 0;
		g_cond_broadcast(&uplink->changed);
	}
	g_mutex_unlock(&uplink->lock);
	return NULL;
}

Uplink *uplink_start(const struct client_options *collector, const char *spool_directory,
		     uint64_t spool_bytes, GError **error)
{
	g_autoptr(Client) client = client_new(collector, error);
	Spool *spool = client ? spool_open(spool_directory, spool_bytes, error) : NULL;

	if (!spool)
		return NULL;

	Uplink *uplink = g_new0(Uplink, 1);
	uplink->client = g_steal_pointer(&client);
	uplink->spool = spool;
	uplink->status.spool = spool_status(spool);
	uplink->mark = uplink->status.spool.next;
	uplink->inbox_due_ns = NEVER;
	uplink->backoff = (struct backoff){ FIRST_RETRY_NS, LONGEST_RETRY_NS };
	g_mutex_init(&uplink->spool_lock);
	g_mutex_init(&uplink->lock);
	g_cond_init(&uplink->changed);
	uplink->writer = g_thread_new("tally-spool", write_batches, uplink);
	uplink->sender = g_thread_new("tally-send", send_batches, uplink);
	return uplink;
}

void uplink_put(Uplink *uplink, const Tally__Batch *batch, int64_t spread_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	bool crowded = uplink->inbox_bytes > INBOX_STUB_BYTES;

	if (uplink->inbox_bytes > INBOX_DROP_BYTES && uplink->inbox.length > 1) {
		uplink->inbox_dropped++;
		return;
	}

	GBytes *packed = crowded ? tally_batch_pack_stub(batch) : tally_batch_pack(batch);
	int64_t due_ns = tally_monotonic_ns() + (int64_t)(g_random_double() * (double)spread_ns);
	g_queue_push_tail(&uplink->inbox, packed);
	uplink->mark++;
	uplink->inbox_bytes += g_bytes_get_size(packed);
	uplink->inbox_stubbed += crowded;
	uplink->inbox_due_ns = MIN(uplink->inbox_due_ns, due_ns);
	g_cond_broadcast(&uplink->changed);
}

uint64_t uplink_mark(Uplink *uplink)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);

	return uplink->mark;
}

bool uplink_drain(Uplink *uplink, uint64_t mark, int64_t patience_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	int64_t deadline_ns = tally_monotonic_ns() + patience_ns;
	uint64_t failures = uplink->status.failures;

	while (uplink->status.spool.oldest < mark && uplink->status.failures == failures &&
	       tally_monotonic_ns() < deadline_ns &&
	       MAX(uplink->retry_ns, uplink->allowed_ns) < deadline_ns)
		wait_until(uplink, deadline_ns);
	return uplink->status.spool.oldest >= mark;
}

void uplink_hurry(Uplink *uplink)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);

	uplink->due_ns = uplink->inbox_due_ns = uplink->retry_ns = 0;
	g_cond_broadcast(&uplink->changed);
}

void uplink_stop(Uplink *uplink)
{
	if (!uplink)
		return;

	/* Twice, since the first failure may be that of a request which was already under way. */
	int64_t deadline_ns = tally_monotonic_ns() + FAREWELL_NS;
	for (int attempt = 0; attempt < 2; attempt++) {
		uplink_hurry(uplink);
		uplink_drain(uplink, uplink_mark(uplink), deadline_ns - tally_monotonic_ns());
	}

	g_mutex_lock(&uplink->lock);
	uplink->stopping = true;
	g_cond_broadcast(&uplink->changed);
	g_mutex_unlock(&uplink->lock);
	client_interrupt(uplink->client);
	g_thread_join(uplink->writer);
	g_thread_join(uplink->sender);

	if (uplink->status.spool.batches)
		g_message("batches left in the spool for the next run: %s",
			  tally_digits(uplink->status.spool.batches).text);
	spool_close(uplink->spool);
	client_free(uplink->client);
	g_cond_clear(&uplink->changed);
	g_mutex_clear(&uplink->lock);
	g_mutex_clear(&uplink->spool_lock);
	g_free(uplink);
}

void uplink_set_spool_limit(Uplink *uplink, uint64_t spool_bytes)
{
	spool_set_limit(lock_spool(uplink), spool_bytes);
	unlock_spool(uplink);
}

const char *uplink_url(const Uplink *uplink)
{
	return client_url(uplink->client);
}

struct uplink_status uplink_status(Uplink *uplink)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	struct uplink_status status = uplink->status;

	status.spool.held_bytes += uplink->inbox_bytes;
	status.spool.stubbed += uplink->inbox_stubbed;
	status.spool.dropped += uplink->inbox_dropped;
	return status;
}
