#include "agent/capture/drain.h"

#include <stdatomic.h>

#include "agent/capture/apportion.h"
#include "agent/capture/host.h"
#include "agent/capture/merge.h"
#include "agent/capture/retune.h"
#include "agent/capture/sampling.h"

/*
 * Rings that fill slowly are still emptied this often, so that a process which was running before
 * the capture is looked up while it lives. The first rounds come sooner, for the same reason.
 * Waking is most of what an idle host pays, so there the rounds slow to the pace of the tending.
 */
#define ROUND_NS (250 * NS_PER_MS)
#define FIRST_ROUND_NS (4 * NS_PER_MS)
#define TEND_NS NS_PER_S

/*
 * The kernel wakes the reader at fixed marks of each ring, however lately it was emptied, and a
 * round visits every ring, so wakes would grow with the CPUs. A clock fills its ring no faster than
 * a known rate. While there is work its rounds therefore go by time alone, and leave each ring
 * room for the drain thread to be this late, or else five sixths of it.
 */
#define SLACK_NS (380 * NS_PER_MS)
#define ROUNDS_PER_FILL 6

/* A record gets its time a moment before it can be read. */
#define IN_FLIGHT_NS (10 * NS_PER_MS)

/* A window that is overdue by a quarter of its length, within these limits, has met a stall. */
#define MIN_STALL_NS (250 * NS_PER_MS)
#define MAX_STALL_NS NS_PER_S
/* A wall clock that gains this much on the monotonic one was set, or the host was suspended. */
#define LEAP_NS NS_PER_S

#define MIN_SHARE 1e-6

struct Drain {
	const Plan *plan;
	const Scope *scope;
	Counters *counters;
	Rings *rings;
	Queue *queue;
	Merge *merge;
	Retune *retune;
	GThread *thread;
	int64_t window_ns;
	bool aligned;
	bool keeps_length; /* of its windows through a stall; counts alone are better left whole */

	int64_t round_ns;
	int64_t pace_ns; /* 0 where only the rings can tell when they need emptying */
	int64_t window_start_ns, window_start_unix_ns;
	int64_t window_end_ns, capture_end_ns, next_tend_ns;
	int64_t drained_ns; /* the end of the latest round */
	int64_t read_ns;    /* when the counters were last read */
	struct host_totals host;
	Tally__HostState unfiled; /* read, and in no window yet */
	struct cut *cut;	  /* waiting for the records before it to fit the queue */

	atomic_bool stop_wanted, cut_wanted;
	_Atomic double share;
};

/* Windows end on a grid, so that the lateness of one does not add up over the next. */
static void begin_window(Drain *drain, int64_t start_ns)
{
	int64_t length_ns = drain->window_ns, now_ns = tally_monotonic_ns();

	drain->window_start_ns = start_ns;
	/* In this order, a delay between the two clocks makes the window end late, never early. */
	drain->window_start_unix_ns = tally_unix_ns() - (now_ns - start_ns);
	if (!length_ns)
		drain->window_end_ns = INT64_MAX;
	else if (drain->aligned)
		drain->window_end_ns = start_ns + (tally_monotonic_ns() - now_ns) + length_ns -
				       drain->window_start_unix_ns % length_ns;
	else if (start_ns >= drain->window_end_ns)
		drain->window_end_ns +=
			((start_ns - drain->window_end_ns) / length_ns + 1) * length_ns;
	retune_begin_window(drain->retune, drain->window_end_ns);
}

/* A cut that lacks its times. It reads the counters unless a read already reaches to `end_ns`. */
static struct cut *new_cut(Drain *drain, int64_t end_ns)
{
	struct cut *cut =
		g_malloc0(sizeof(*cut) + (drain->plan->n_events + 1) * sizeof(struct total));

	cut->has_totals = end_ns > drain->read_ns;
	if (cut->has_totals) {
		counters_take(drain->counters, cut->totals);
		drain->read_ns = tally_monotonic_ns();

		Tally__HostState state = host_state_since(&drain->host);

		apportion_add_state(&drain->unfiled, &state);
	}
	end_ns = MIN(end_ns, drain->read_ns);
	cut->time_ns = end_ns;
	cut->start_unix_ns = drain->window_start_unix_ns;
	cut->duration_ns = end_ns - drain->window_start_ns;
	cut->part = end_ns < drain->read_ns
			    ? (double)cut->duration_ns / (drain->read_ns - drain->window_start_ns)
			    : 1;
	cut->state = apportion_state(&drain->unfiled, cut->part);
	return cut;
}

static struct cut *cut_now(Drain *drain, bool last)
{
	if (last)
		counters_disable(drain->counters);

	struct cut *cut = new_cut(drain, INT64_MAX);

	begin_window(drain, cut->time_ns);
	cut->last = last;
	if (last)
		cut->time_ns = UINT64_MAX;
	return cut;
}

static bool has_stalled(const Drain *drain, int64_t now_ns)
{
	int64_t late_ns = CLAMP(drain->window_ns / 4, MIN_STALL_NS, MAX_STALL_NS);

	return drain->keeps_length &&
	       (drain->window_end_ns < drain->read_ns || drain->window_end_ns <= now_ns - late_ns);
}

/* Ends the window where it should have ended, so that samples are filed at their own time. */
static struct cut *cut_overdue(Drain *drain)
{
	struct cut *cut = new_cut(drain, drain->window_end_ns);

	drain->window_start_ns += cut->duration_ns;
	drain->window_start_unix_ns += cut->duration_ns;
	drain->window_end_ns += drain->window_ns;
	retune_begin_window(drain->retune, drain->window_end_ns);
	return cut;
}

static bool has_leapt(const Drain *drain)
{
	int64_t by_wall_ns = tally_unix_ns() - drain->window_start_unix_ns;

	return drain->keeps_length &&
	       by_wall_ns - (tally_monotonic_ns() - drain->window_start_ns) >= LEAP_NS;
}

/* The leap came after the latest round. What follows that round is filed at the new time. */
static struct cut *cut_at_leap(Drain *drain)
{
	int64_t end_ns = MAX(drain->drained_ns, drain->window_start_ns);
	struct cut *cut = end_ns > drain->window_start_ns ? new_cut(drain, end_ns) : NULL;

	begin_window(drain, end_ns);
	return cut;
}

/* The end of the open window, or NULL if it goes on. */
static struct cut *next_cut(Drain *drain, int64_t now_ns)
{
	bool over = drain->stop_wanted || now_ns >= drain->capture_end_ns;
	struct cut *cut = has_leapt(drain) ? cut_at_leap(drain) : NULL;

	if (cut)
		return cut;
	if (has_stalled(drain, now_ns))
		return cut_overdue(drain);
	if (!over)
		retune_run(drain->retune, now_ns);
	if (atomic_exchange(&drain->cut_wanted, false) || over || now_ns >= drain->window_end_ns)
		return cut_now(drain, over);
	return NULL;
}

static void run_round(Drain *drain, int64_t now_ns)
{
	struct cut *cut = drain->cut;
	uint64_t limit_ns = cut ? cut->time_ns : (uint64_t)now_ns;
	struct item end = { .kind = cut ? ITEM_CUT : ITEM_TIME,
			    .cut = cut,
			    .record.time_ns =
				    cut && cut->last ? limit_ns : limit_ns - IN_FLIGHT_NS };

	drain->drained_ns = MIN(limit_ns, (uint64_t)now_ns);
	if (!cut && !drain->plan->n_sampling)
		return;
	queue_begin(drain->queue);
	if (merge_until(drain->merge, limit_ns, drain->share) && queue_push(drain->queue, &end))
		drain->cut = NULL;
	queue_end(drain->queue);
}

static int64_t next_due_ns(const Drain *drain)
{
	int64_t retune_ns = retune_due_ns(drain->retune);

	return MIN(retune_ns, MIN(drain->window_end_ns, drain->capture_end_ns));
}

/* True once the target has ended. */
static bool wait_for_round(Drain *drain)
{
	int64_t due_ns = next_due_ns(drain) - tally_monotonic_ns();
	bool working = merge_saw_work(drain->merge);

	if (drain->cut || drain->stop_wanted)
		return rings_wait(drain->rings, drain->cut ? ROUND_NS : 0);
	drain->round_ns = MIN(drain->round_ns * 2, working ? ROUND_NS : TEND_NS);

	int64_t wait_ns = CLAMP(due_ns, 0, drain->round_ns);

	return working && drain->pace_ns ? rings_rest(drain->rings, MIN(wait_ns, drain->pace_ns))
					 : rings_wait(drain->rings, wait_ns);
}

static int64_t choose_pace_ns(const Drain *drain)
{
	int64_t pace_ns = ROUND_NS;

	for (unsigned i = 0; i < rings_count(drain->rings); i++) {
		const struct event_ring *source = rings_at(drain->rings, i);
		int64_t fill_ns =
			sampling_fill_ns(&drain->plan->rows[source->event].attr, source->ring.size);

		pace_ns = MIN(pace_ns, MAX(fill_ns - SLACK_NS, fill_ns / ROUNDS_PER_FILL));
	}
	/* A wait is in whole milliseconds. */
	return pace_ns / NS_PER_MS * NS_PER_MS;
}

static void *run(void *context)
{
	Drain *drain = context;

	for (bool ending = false; !ending || drain->cut;) {
		if (wait_for_round(drain))
			drain->stop_wanted = true;

		int64_t now_ns = tally_monotonic_ns();

		if (!ending && now_ns >= drain->next_tend_ns) {
			counters_tend(drain->counters);
			if (scope_has_ended(drain->scope))
				drain->stop_wanted = true;
			drain->next_tend_ns = now_ns + TEND_NS;
		}
		if (!drain->cut) {
			bool was_due = now_ns >= next_due_ns(drain);

			drain->cut = next_cut(drain, now_ns);
			ending = drain->cut && drain->cut->last;
			/*
			 * It woke to change a period. The window's end will bring a round soon
			 * enough.
			 */
			if (was_due && !drain->cut)
				continue;
		}
		run_round(drain, now_ns);
	}
	return NULL;
}

Drain *drain_start(const struct capture_spec *spec, const Plan *plan, const Scope *scope,
		   Counters *counters, Queue *queue)
{
	Drain *drain = g_new(Drain, 1);

	*drain = (Drain){ .plan = plan,
			  .scope = scope,
			  .counters = counters,
			  .rings = counters_sample_rings(counters),
			  .queue = queue,
			  .window_ns = spec->window_ns,
			  .aligned = spec->aligned,
			  .keeps_length = spec->window_ns && (plan->n_sampling || spec->aligned),
			  .round_ns = plan->n_sampling ? FIRST_ROUND_NS : TEND_NS,
			  .host = host_totals_now(),
			  .share = 1 };
	drain->merge = merge_new(drain->rings, plan->rows, plan->n_events, queue);
	drain->pace_ns = choose_pace_ns(drain);
	/* The end of a thread, or of the last of several processes, is noticed at a tending. */
	if (scope->tasks->len == 1)
		rings_watch(drain->rings, scope_task(scope, 0)->exit_fd);

	int64_t now_ns = tally_monotonic_ns();

	drain->window_end_ns = now_ns;
	drain->next_tend_ns = now_ns + TEND_NS;
	drain->capture_end_ns =
		spec->duration_ns ? now_ns + MIN(spec->duration_ns, INT64_MAX / 2) : INT64_MAX;
	counters_enable(counters);
	drain->retune = retune_new(plan, scope, counters, drain->merge, now_ns);
	begin_window(drain, now_ns);
	drain->thread = g_thread_new("tally-drain", run, drain);
	return drain;
}

void drain_free(Drain *drain)
{
	if (!drain)
		return;
	g_thread_join(drain->thread);
	merge_free(drain->merge);
	retune_free(drain->retune);
	g_free(drain);
}

void drain_wake(Drain *drain)
{
	rings_wake(drain->rings);
}

void drain_stop(Drain *drain)
{
	drain->stop_wanted = true;
	drain_wake(drain);
}

void drain_cut_early(Drain *drain)
{
	drain->cut_wanted = true;
	drain_wake(drain);
}

void drain_set_share(Drain *drain, double share)
{
	drain->share = CLAMP(share, MIN_SHARE, 1);
}
