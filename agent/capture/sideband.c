#include "agent/capture/sideband.h"

#include <stdatomic.h>

#include "tally/base/units.h"

/* Past this, records stay in the rings, where the kernel counts whatever is lost. */
#define HELD_MAX_BYTES (4 * MIB)

/* A burst is served record by record. A host that never stops forking is served at a set pace. */
#define BURST_WAKES 256
#define PACE_NS (20 * NS_PER_MS)

/*
 * Opening a file takes longer than mapping it, so the rings would fill during a long run of opens.
 */
#define RECORDS_BETWEEN_READS 16

/* To stop listening for moves between cgroups takes the kernel a while, which a brief run skips. */
#define LISTEN_AFTER_NS (500 * NS_PER_MS)

struct held {
	struct record record;
	size_t size;
	uint64_t bytes[];
};

struct Sideband {
	Rings *rings, *drain;
	const struct perf_event_attr *attr;
	Resolver *resolver;
	Lookahead *lookahead;
	GThread *thread;
	atomic_bool stopping;
	atomic_size_t held_bytes;

	GMutex lock; /* of the rings and what follows; never held while a file is read */
	GPtrArray *unprepared, *fresh;
	GPtrArray *in_hand; /* used with no lock, by the thread that is preparing */
	bool preparing;	    /* one thread at a time does that */
	bool awaited;	    /* a signal is a system call, even if nobody waits for it */
	GCond prepared;

	/* The worker's. */
	GPtrArray *ordered;
	unsigned next;
	struct held *lent;
};

static void hold(Sideband *sideband, const struct ring *ring, size_t size)
{
	struct held *held = g_malloc(sizeof(*held) + size);

	memmove(held->bytes, ring_record(ring, held->bytes), size);
	if (!record_parse(sideband->attr, held->bytes, size, &held->record)) {
		g_free(held);
		return;
	}
	held->size = sizeof(*held) + size;
	sideband->held_bytes += held->size;
	lookahead_add(sideband->lookahead, &held->record);
	g_ptr_array_add(sideband->unprepared, held);
}

static void read_rings(void *context)
{
	Sideband *sideband = context;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sideband->lock);

	for (unsigned i = 0; i < rings_count(sideband->rings); i++) {
		struct ring *ring = &rings_at(sideband->rings, i)->ring;
		const struct perf_event_header *header;

		ring_refresh(ring);
		while (sideband->held_bytes < HELD_MAX_BYTES && (header = ring_peek(ring))) {
			hold(sideband, ring, header->size);
			ring_consume(ring);
		}
	}
}

/*
 * When it returns, every record that had been written before the call is in `fresh`. True if later
 * ones have been taken out of the rings meanwhile, and wait for another call.
 */
static bool prepare_records(Sideband *sideband)
{
	read_rings(sideband);
	g_mutex_lock(&sideband->lock);
	while (sideband->preparing) {
		sideband->awaited = true;
		g_cond_wait(&sideband->prepared, &sideband->lock);
	}
	sideband->preparing = true;
	GPtrArray *taken = sideband->unprepared;
	struct held **records = (struct held **)taken->pdata;

	sideband->unprepared = sideband->in_hand;
	sideband->in_hand = taken;
	g_mutex_unlock(&sideband->lock);

	for (size_t i = 0; i < taken->len; i++) {
		if (records[i]->record.type != PERF_RECORD_LOST)
			resolver_prepare(sideband->resolver, &records[i]->record);
		if ((i + 1) % RECORDS_BETWEEN_READS == 0)
			read_rings(sideband);
	}

	g_mutex_lock(&sideband->lock);
	g_ptr_array_extend(sideband->fresh, taken, NULL, NULL);
	g_ptr_array_set_size(taken, 0);
	sideband->preparing = false;
	if (sideband->awaited)
		g_cond_broadcast(&sideband->prepared);
	sideband->awaited = false;

	bool more = sideband->unprepared->len;

	g_mutex_unlock(&sideband->lock);
	return more;
}

/* A bucket of BURST_WAKES that gains one for each PACE_NS. It is empty until `*empty_until_ns`. */
static void keep_pace(int64_t *empty_until_ns)
{
	int64_t now_ns = tally_monotonic_ns();

	*empty_until_ns = MAX(*empty_until_ns, now_ns - BURST_WAKES * PACE_NS) + PACE_NS;
	if (*empty_until_ns > now_ns)
		g_usleep((*empty_until_ns - now_ns) / NS_PER_US);
}

static void listen_for_moves(Sideband *sideband)
{
	int fd = lookahead_listen_for_moves(sideband->lookahead);

	if (fd >= 0)
		rings_watch(sideband->rings, fd);
}

static void *serve(void *context)
{
	Sideband *sideband = context;
	int64_t empty_until_ns = 0, next_read_ns = -1;
	int64_t listen_ns = tally_monotonic_ns() + LISTEN_AFTER_NS;

	while (!sideband->stopping) {
		keep_pace(&empty_until_ns);
		bool moved = rings_wait(
			sideband->rings,
			next_read_ns < 0 ? -1 : MAX(next_read_ns - tally_monotonic_ns(), 0));
		bool more = prepare_records(sideband);

		if (tally_monotonic_ns() > listen_ns) {
			listen_ns = INT64_MAX;
			listen_for_moves(sideband);
		}
		next_read_ns = lookahead_read(sideband->lookahead, moved);
		if (more)
			next_read_ns = 0;
		if (sideband->held_bytes > HELD_MAX_BYTES / 4)
			rings_wake(sideband->drain);
	}
	return NULL;
}

Sideband *sideband_start(Rings *rings, const struct perf_event_attr *attr, Resolver *resolver,
			 Lookahead *lookahead, Rings *drain)
{
	Sideband *sideband = g_new(Sideband, 1);

	*sideband = (Sideband){ rings,
				drain,
				attr,
				resolver,
				lookahead,
				.unprepared = g_ptr_array_new(),
				.fresh = g_ptr_array_new(),
				.in_hand = g_ptr_array_new(),
				.ordered = g_ptr_array_new() };
	g_mutex_init(&sideband->lock);
	g_cond_init(&sideband->prepared);
	lookahead_set_source(lookahead, read_rings, sideband);
	sideband->thread = g_thread_new("tally-sideband", serve, sideband);
	return sideband;
}

void sideband_free(Sideband *sideband)
{
	if (!sideband)
		return;
	sideband->stopping = true;
	rings_wake(sideband->rings);
	g_thread_join(sideband->thread);
	while (sideband_next(sideband, UINT64_MAX))
		;
	lookahead_set_source(sideband->lookahead, NULL, NULL);
	g_ptr_array_extend_and_steal(sideband->fresh, sideband->unprepared);
	g_ptr_array_set_free_func(sideband->fresh, g_free);
	g_ptr_array_unref(sideband->fresh);
	g_ptr_array_unref(sideband->in_hand);
	g_ptr_array_unref(sideband->ordered);
	g_cond_clear(&sideband->prepared);
	g_mutex_clear(&sideband->lock);
	g_free(sideband);
}

static int compare_times(const void *a, const void *b)
{
	uint64_t first = (*(struct held *const *)a)->record.time_ns;
	uint64_t second = (*(struct held *const *)b)->record.time_ns;

	return (first > second) - (first < second);
}

void sideband_catch_up(Sideband *sideband)
{
	g_ptr_array_remove_range(sideband->ordered, 0, sideband->next);
	sideband->next = 0;

	prepare_records(sideband);
	g_mutex_lock(&sideband->lock);
	g_ptr_array_extend(sideband->ordered, sideband->fresh, NULL, NULL);
	g_ptr_array_set_size(sideband->fresh, 0);
	g_mutex_unlock(&sideband->lock);

	/* The sort is stable, so one ring's records of equal time keep their order. */
	g_ptr_array_sort(sideband->ordered, compare_times);
}

const struct record *sideband_next(Sideband *sideband, uint64_t limit_ns)
{
	if (sideband->lent) {
		sideband->held_bytes -= sideband->lent->size;
		g_clear_pointer(&sideband->lent, g_free);
	}
	if (sideband->next == sideband->ordered->len)
		return NULL;

	struct held *held = sideband->ordered->pdata[sideband->next];

	if (held->record.time_ns > limit_ns)
		return NULL;
	sideband->next++;
	sideband->lent = held;
	return &held->record;
}
