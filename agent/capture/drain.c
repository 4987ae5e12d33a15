#include "agent/capture/drain.h"

#include <stdatomic.h>

#include "agent/capture/host.h"
#include "agent/capture/merge.h"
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

struct Drain {
	const Plan *plan;
	Counters *counters;
	Rings *rings;
	Queue *queue;
	Merge *merge;
	GThread *thread;
	int64_t window_ns;
	bool aligned;

	int64_t round_ns;
	int64_t pace_ns; /* 0 where only the rings can tell when they need emptying */
	int64_t window_start_ns, window_start_unix_ns;
	int64_t window_end_ns, capture_end_ns, next_tend_ns;
	struct host_totals host;
	struct cut *cut; /* waiting for the records before it to fit the queue */

	atomic_bool stop_wanted, cut_wanted;
	_Atomic double share;
};

/* Windows end on a grid, so that the lateness of one does not add up over the next. */
static void begin_window(Drain *drain, int64_t now_ns)
{
	int64_t length_ns = drain->window_ns;

	drain->window_start_ns = now_ns;
	drain->window_start_unix_ns = tally_unix_ns();
	if (!length_ns)
		drain->window_end_ns = INT64_MAX;
	else if (drain->aligned)
		drain->window_end_ns =
			tally_monotonic_ns() + length_ns - drain->window_start_unix_ns % length_ns;
	else if (now_ns >= drain->window_end_ns)
		drain->window_end_ns +=
			((now_ns - drain->window_end_ns) / length_ns + 1) * length_ns;
}

static struct cut *make_cut(Drain *drain, bool last)
{
	struct cut *cut =
		g_malloc(sizeof(*cut) + (drain->plan->n_events + 1) * sizeof(struct total));

	if (last)
		counters_disable(drain->counters);
	counters_take(drain->counters, cut->totals);

	int64_t now_ns = tally_monotonic_ns();

	cut->last = last;
	cut->time_ns = last ? UINT64_MAX : (uint64_t)now_ns;
	cut->start_unix_ns = drain->window_start_unix_ns;
	cut->duration_ns = now_ns - drain->window_start_ns;
	begin_window(drain, now_ns);
	cut->state = host_state_since(&drain->host);
	return cut;
}

static void run_round(Drain *drain, int64_t now_ns)
{
	struct cut *cut = drain->cut;
	uint64_t limit_ns = cut ? cut->time_ns : (uint64_t)now_ns;
	struct item end = { .kind = cut ? ITEM_CUT : ITEM_TIME,
			    .cut = cut,
			    .record.time_ns =
				    cut && cut->last ? limit_ns : limit_ns - IN_FLIGHT_NS };

	if (!cut && !drain->plan->n_sampling)
		return;
	queue_begin(drain->queue);
	if (merge_until(drain->merge, limit_ns, drain->share) && queue_push(drain->queue, &end))
		drain->cut = NULL;
	queue_end(drain->queue);
}

/* True once the target has ended. */
static bool wait_for_round(Drain *drain)
{
	int64_t due_ns = MIN(drain->window_end_ns, drain->capture_end_ns) - tally_monotonic_ns();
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
		bool over = drain->stop_wanted || now_ns >= drain->capture_end_ns;

		if (!ending && now_ns >= drain->next_tend_ns) {
			counters_tend(drain->counters);
			drain->next_tend_ns = now_ns + TEND_NS;
		}
		if (!drain->cut && (atomic_exchange(&drain->cut_wanted, false) || over ||
				    now_ns >= drain->window_end_ns)) {
			drain->cut = make_cut(drain, over);
			ending = over;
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
			  .counters = counters,
			  .rings = counters_sample_rings(counters),
			  .queue = queue,
			  .window_ns = spec->window_ns,
			  .aligned = spec->aligned,
			  .round_ns = plan->n_sampling ? FIRST_ROUND_NS : TEND_NS,
			  .host = host_totals_now(),
			  .share = 1 };
	drain->merge = merge_new(drain->rings, plan->rows, queue);
	drain->pace_ns = choose_pace_ns(drain);
	if (scope->exit_fd >= 0)
		rings_watch(drain->rings, scope->exit_fd);

	int64_t now_ns = tally_monotonic_ns();

	drain->window_end_ns = now_ns;
	drain->next_tend_ns = now_ns + TEND_NS;
	drain->capture_end_ns =
		spec->duration_ns ? now_ns + MIN(spec->duration_ns, INT64_MAX / 2) : INT64_MAX;
	begin_window(drain, now_ns);
	counters_enable(counters);
	drain->thread = g_thread_new("tally-drain", run, drain);
	return drain;
}

void drain_free(Drain *drain)
{
	if (!drain)
		return;
	g_thread_join(drain->thread);
	merge_free(drain->merge);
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
	drain->share = CLAMP(share, 0, 1);
}
