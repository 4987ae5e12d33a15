#include "agent/uplink/uplink.h"

#include "agent/uplink/attempt.h"
#include "agent/uplink/backoff.h"
#include "tally/base/log.h"

/* For a disk that hangs: past the first, batches are queued as stubs, and past the second not. */
#define INBOX_STUB_BYTES (8 * MIB)
#define INBOX_DROP_BYTES (12 * MIB)
#define FIRST_RETRY_NS (500 * NS_PER_MS)
#define LONGEST_RETRY_NS (30 * NS_PER_S)
#define LAST_ATTEMPT_NS (7 * NS_PER_S)
/* A request that is refused is halved, and each that gets through lets the next be larger. */
#define MAX_PARCEL_BYTES (1 * MIB)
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
	int64_t retry_ns;	      /* the backoff's end, which uplink_hurry() overrides */
	int64_t aside_retry_ns;	      /* the same for batches that are set aside */
	int64_t allowed_ns;	      /* Retry-After's, which nothing does */
	uint64_t stalls;	      /* failures that left nothing else to try */
	bool failing, stopping;
	struct uplink_status status;

	/* The sender's own. */
	struct backoff backoff, aside_backoff;
	struct tally_log_limit refusals, failures, stuck;
	size_t parcel_bytes;
	bool try_newest;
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
		bool failing = uplink->failing;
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

/* `aside` says that the batch had been set aside before. Those have a backoff of their own. */
static void schedule_next(Uplink *uplink, const Attempt *attempt, bool aside)
{
	struct backoff *backoff = aside ? &uplink->aside_backoff : &uplink->backoff;
	int64_t now_ns = tally_monotonic_ns(), retry_after_ns = attempt->refusal.retry_after_ns;

	uplink->allowed_ns = now_ns + retry_after_ns;
	if (attempt->result == ATTEMPT_SETTLED) {
		/* What was set aside during an outage should not wait for much longer. */
		if (uplink->failing)
			uplink->aside_retry_ns = 0;
		uplink->failing = false;
		uplink->backoff.failures = backoff->failures = 0;
	} else if (aside) {
		uplink->aside_retry_ns = now_ns + backoff_next(backoff, retry_after_ns);
		uplink->stalls += uplink->status.spool.oldest >= uplink->mark;
	} else if (attempt->result == ATTEMPT_FAILED) {
		uplink->retry_ns = now_ns + backoff_next(backoff, retry_after_ns);
		uplink->failing = true;
		uplink->stalls++;
	}
}

static void shape_next_parcel(Uplink *uplink, const Attempt *attempt)
{
	bool suspected = attempt_suspects_parcel(attempt);

	if (attempt->reply)
		uplink->parcel_bytes = MIN(uplink->parcel_bytes * 5 / 4, MAX_PARCEL_BYTES);
	else if (suspected && attempt->parcel->parts->len > 1)
		uplink->parcel_bytes = attempt->parcel->body->len / 2;
	/*
	 * A long backlog may be refused batch by batch while new batches would get through, as when
	 * it is under a name that the token does not allow. So the two ends take turns.
	 */
	uplink->try_newest = attempt->result == ATTEMPT_FAILED && (suspected || attempt->reply) &&
			     !uplink->try_newest;
}

static void count_attempt(struct uplink_status *status, const Attempt *attempt)
{
	status->stored += attempt->stored;
	status->duplicates += attempt->duplicates;
	status->refused += attempt->refused;
	status->failures += attempt->problem != NULL;
	if (attempt->reply) {
		status->sent_bytes += attempt->parcel->body->len;
		status->contact_unix_ns = attempt->answered_unix_ns;
		status->skew_ns = attempt->skew_ns;
	}
	if (attempt->problem)
		g_strlcpy(status->problem, attempt->problem->message, sizeof(status->problem));
	else if (attempt->result == ATTEMPT_SETTLED && !status->spool.set_aside)
		status->problem[0] = '\0';
}

static void log_attempt(Uplink *uplink, const Attempt *attempt)
{
	if (attempt->refused)
		tally_warn_limited(&uplink->refusals, "a batch was refused for good: %s",
				   attempt->refusal_reason);
	if (!uplink->status.problem[0]) {
		bool was_stuck = tally_log_limit_reset(&uplink->stuck);

		if (tally_log_limit_reset(&uplink->failures) || was_stuck)
			g_message("the collector takes batches again");
	}
	if (!attempt->problem || uplink->stopping)
		return;
	if (uplink->failing && attempt->result == ATTEMPT_FAILED)
		tally_warn_limited(&uplink->failures, "batches wait in the spool: %s",
				   attempt->problem->message);
	else
		tally_warn_limited(&uplink->stuck, "a batch is kept whole in the spool: %s",
				   attempt->problem->message);
}

static void send_next(Uplink *uplink, bool aside)
{
	Spool *spool = lock_spool(uplink);
	g_auto(Attempt) attempt = {
		.parcel = aside		       ? spool_parcel_set_aside(spool)
			  : uplink->try_newest ? spool_parcel_newest(spool)
					       : spool_parcel(spool, uplink->parcel_bytes),
	};
	struct spool_status left = spool_status(spool);

	unlock_spool(uplink);
	if (attempt.parcel) {
		attempt_send(&attempt, uplink->client);
		attempt_settle(&attempt, lock_spool(uplink));
		unlock_spool(uplink);
	} else if (aside ? left.set_aside : left.oldest < left.next) {
		tally_error_set(&attempt.problem, TALLY_ERROR_OVERLOADED,
				"the spool cannot be read for now");
	} else {
		return;
	}
	if (!aside)
		shape_next_parcel(uplink, &attempt);
	g_mutex_lock(&uplink->lock);
	schedule_next(uplink, &attempt, aside);
	count_attempt(&uplink->status, &attempt);
	log_attempt(uplink, &attempt);
	g_mutex_unlock(&uplink->lock);
	/* Only now, so that a healthy agent never forces a write on its host's disk. */
	if (attempt.problem) {
		spool_sync(lock_spool(uplink));
		unlock_spool(uplink);
	}
}

static int64_t aside_due_ns(const Uplink *uplink)
{
	return uplink->status.spool.set_aside ? uplink->aside_retry_ns : NEVER;
}

static int64_t next_attempt_ns(const Uplink *uplink)
{
	int64_t paused_until_ns = MAX(uplink->retry_ns, uplink->allowed_ns);
	int64_t due_ns = MIN(uplink->due_ns, aside_due_ns(uplink));

	return MAX(paused_until_ns, due_ns);
}

static void *send_batches(void *context)
{
	Uplink *uplink = context;

	g_mutex_lock(&uplink->lock);
	while (!uplink->stopping) {
		int64_t now_ns = tally_monotonic_ns();
		bool aside = uplink->due_ns > now_ns;

		if (next_attempt_ns(uplink) > now_ns) {
			wait_until(uplink, next_attempt_ns(uplink));
			continue;
		}
		if (!aside)
			uplink->due_ns = NEVER;
		g_mutex_unlock(&uplink->lock);
		send_next(uplink, aside);
		g_mutex_lock(&uplink->lock);
		if (uplink->status.spool.oldest < uplink->status.spool.next)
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
	uplink->parcel_bytes = MAX_PARCEL_BYTES;
	uplink->backoff = uplink->aside_backoff =
		(struct backoff){ FIRST_RETRY_NS, LONGEST_RETRY_NS };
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

static bool is_drained(const Uplink *uplink, uint64_t from, uint64_t to)
{
	const struct spool_status *spool = &uplink->status.spool;

	return spool->oldest >= to && (!spool->set_aside || spool->newest_set_aside < from);
}

bool uplink_drain(Uplink *uplink, uint64_t from, uint64_t to, int64_t patience_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);
	int64_t deadline_ns = tally_monotonic_ns() + patience_ns;
	uint64_t stalls = uplink->stalls;

	while (!is_drained(uplink, from, to) && uplink->stalls == stalls &&
	       tally_monotonic_ns() < deadline_ns &&
	       MAX(uplink->retry_ns, uplink->allowed_ns) < deadline_ns &&
	       (uplink->status.spool.oldest < to || aside_due_ns(uplink) < deadline_ns))
		wait_until(uplink, deadline_ns);
	return is_drained(uplink, from, to);
}

void uplink_hurry(Uplink *uplink)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&uplink->lock);

	uplink->due_ns = uplink->inbox_due_ns = uplink->retry_ns = uplink->aside_retry_ns = 0;
	g_cond_broadcast(&uplink->changed);
}

void uplink_stop(Uplink *uplink)
{
	if (!uplink)
		return;

	/* Twice, since the first failure may be that of a request which was already under way. */
	int64_t deadline_ns = tally_monotonic_ns() + LAST_ATTEMPT_NS;
	for (int attempt = 0; attempt < 2; attempt++) {
		uplink_hurry(uplink);
		uplink_drain(uplink, 0, uplink_mark(uplink), deadline_ns - tally_monotonic_ns());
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
