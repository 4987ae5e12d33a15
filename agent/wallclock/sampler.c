#include "agent/wallclock/sampler.h"

#include <math.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tally/base/thread.h"
#include "tally/base/units.h"

/* Past this a look waits for the reader, who is woken at a quarter of it. */
#define QUEUE_BYTES (4 * MIB)
/* Looks take at most this share of one core, and come at least this often in spite of that. */
#define MAX_CORE_SHARE 0.05
#define LONGEST_STRETCH_NS (10 * NS_PER_S)
#define SHORTEST_PERIOD_NS (200 * NS_PER_US)
/* The weight of the latest look in the mean cost. */
#define COST_GAIN 0.25
/* A late look stands for the periods that it missed, up to this. The rest is lost. */
#define MAX_LATE_NS NS_PER_S
#define STOP_PATIENCE_US G_USEC_PER_SEC
#define SHORTEST_SLICE_NS (100 * NS_PER_US)

struct chunk {
	struct look_step step;
	size_t size; /* 0 for the end of a look */
	uint64_t sightings[];
};

/* Counted by references: its owner has one, and its thread another. */
struct Sampler {
	Iterator *iterator;
	struct sampler_timing timing;
	GThread *thread;
	_Atomic double share;
	struct look_step look; /* the thread's */

	GMutex lock;
	GCond changed;
	GQueue chunks;
	size_t bytes;
	bool stopping, has_ended;

	/* The reader's. */
	struct chunk *in_hand;
	size_t at;
	struct look_step step;
};

Sampler *sampler_new(Iterator *iterator)
{
	Sampler *sampler = g_atomic_rc_box_new0(Sampler);

	sampler->iterator = iterator;
	sampler->share = 1;
	g_mutex_init(&sampler->lock);
	g_cond_init(&sampler->changed);
	return sampler;
}

static void clear(void *pointer)
{
	Sampler *sampler = pointer;

	iterator_free(sampler->iterator);
	g_queue_clear_full(&sampler->chunks, g_free);
	g_free(sampler->in_hand);
	g_cond_clear(&sampler->changed);
	g_mutex_clear(&sampler->lock);
}

static bool push(void *context, const void *sightings, size_t size)
{
	Sampler *sampler = context;
	struct chunk *chunk = g_malloc(sizeof(*chunk) + size);

	*chunk = (struct chunk){ sampler->look, size };
	memcpy(chunk->sightings, sightings, size);

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->lock);

	g_queue_push_tail(&sampler->chunks, chunk);
	sampler->bytes += sizeof(*chunk) + size;
	if (sampler->bytes > QUEUE_BYTES / 4 && !sampler->stopping)
		sampler->timing.wake(sampler->timing.context);
	while (sampler->bytes > QUEUE_BYTES && !sampler->stopping)
		g_cond_wait(&sampler->changed, &sampler->lock);
	return !sampler->stopping;
}

/* False if it is to stop. */
static bool sleep_until(Sampler *sampler, int64_t time_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->lock);

	while (!sampler->stopping &&
	       g_cond_wait_until(&sampler->changed, &sampler->lock, time_ns / NS_PER_US))
		;
	return !sampler->stopping;
}

/*
 * A look that has to wait for a CPU gets one just as another thread goes to sleep, and so sees too
 * much sleep. From Linux 6.12 a thread with a short slice need not wait. It gets no more CPU time.
 */
static void ask_for_short_slice(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = { sizeof(attr), SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
		   .runtime_ns = SHORTEST_SLICE_NS };

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attr, 0);
}

/* A multiple of the period that was asked for, so that periods keep in step with windows. */
static int64_t choose_period_ns(const Sampler *sampler, double cost_ns)
{
	int64_t asked_ns = sampler->timing.period_ns;
	double wanted_ns =
		fmax(fmax(asked_ns / sampler->share, cost_ns / MAX_CORE_SHARE), SHORTEST_PERIOD_NS);

	return asked_ns * (int64_t)ceil(fmin(wanted_ns, LONGEST_STRETCH_NS) / asked_ns);
}

/* Looks, for the period that starts at `start_ns`. Returns the start of the next. */
static int64_t look(Sampler *sampler, int64_t start_ns, int64_t period_ns)
{
	int64_t now_ns = tally_monotonic_ns();
	int64_t late_ns = MAX(now_ns - start_ns, 0) / period_ns * period_ns;
	int64_t missed_ns = late_ns > MAX_LATE_NS ? late_ns : 0;

	sampler->look = (struct look_step){ .start_ns = now_ns,
					    .weight_ns = period_ns + late_ns - missed_ns,
					    .missed_ns = missed_ns };
	sampler->look.is_whole = iterator_look(sampler->iterator, push, sampler);
	sampler->look.time_ns = tally_monotonic_ns();
	push(sampler, "", 0);
	return start_ns + period_ns + late_ns;
}

static void *run(void *context)
{
	Sampler *sampler = context;
	int64_t began_ns = tally_monotonic_ns(), start_ns = began_ns;
	double cost_ns = 0;

	ask_for_short_slice();
	if (sampler->timing.aligned)
		start_ns -= tally_unix_ns() % sampler->timing.period_ns;
	for (bool is_first = true;;) {
		int64_t period_ns = choose_period_ns(sampler, cost_ns);
		int64_t due_ns = start_ns + (int64_t)(g_random_double() * (double)period_ns);
		int64_t before_ns = tally_thread_cpu_ns();

		if (due_ns < began_ns) {
			start_ns += period_ns;
			continue;
		}
		if (!sleep_until(sampler, due_ns))
			break;
		start_ns = look(sampler, start_ns, period_ns);
		/* The first look reads every stack, and so says nothing of the next. */
		if (!is_first)
			cost_ns +=
				COST_GAIN * ((double)(tally_thread_cpu_ns() - before_ns) - cost_ns);
		is_first = false;
	}
	g_mutex_lock(&sampler->lock);
	sampler->has_ended = true;
	g_cond_broadcast(&sampler->changed);
	g_mutex_unlock(&sampler->lock);
	g_atomic_rc_box_release_full(sampler, clear);
	return NULL;
}

void sampler_start(Sampler *sampler, const struct sampler_timing *timing)
{
	sampler->timing = *timing;
	sampler->timing.period_ns = MIN(timing->period_ns, INT64_MAX / 4);
	sampler->thread = g_thread_new("tally-look", run, g_atomic_rc_box_acquire(sampler));
}

void sampler_stop(Sampler *sampler)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->lock);

	sampler->stopping = true;
	g_cond_broadcast(&sampler->changed);
}

static bool wait_for_end(Sampler *sampler)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->lock);
	int64_t deadline_us = g_get_monotonic_time() + STOP_PATIENCE_US;

	while (!sampler->has_ended &&
	       g_cond_wait_until(&sampler->changed, &sampler->lock, deadline_us))
		;
	return sampler->has_ended;
}

void sampler_free(Sampler *sampler)
{
	sampler_stop(sampler);
	if (sampler->thread && wait_for_end(sampler))
		g_thread_join(sampler->thread);
	else if (sampler->thread)
		g_thread_unref(sampler->thread);
	g_atomic_rc_box_release_full(sampler, clear);
}

void sampler_set_share(Sampler *sampler, double share)
{
	sampler->share = share;
}

static struct chunk *pop(Sampler *sampler)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->lock);
	struct chunk *chunk = g_queue_pop_head(&sampler->chunks);

	if (sampler->bytes > QUEUE_BYTES)
		g_cond_broadcast(&sampler->changed);
	if (chunk)
		sampler->bytes -= sizeof(*chunk) + chunk->size;
	return chunk;
}

const struct look_step *sampler_next(Sampler *sampler, uint64_t limit_ns)
{
	struct look_step *step = &sampler->step;

	/* The end of a look has no bytes, and is taken as if it had one. */
	if (!sampler->in_hand || sampler->at >= MAX(sampler->in_hand->size, 1)) {
		g_free(sampler->in_hand);
		sampler->in_hand = pop(sampler);
		sampler->at = 0;
	}
	if (!sampler->in_hand)
		return NULL;
	*step = sampler->in_hand->step;
	if (sampler->in_hand->size) {
		step->sighting =
			(const void *)((const char *)sampler->in_hand->sightings + sampler->at);
		step->time_ns = step->sighting->time_ns;
	}
	if (step->time_ns > limit_ns)
		return NULL;
	sampler->at += step->sighting ? step->sighting->size : 1;
	return step;
}
