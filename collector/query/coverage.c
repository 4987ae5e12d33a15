#include "collector/query/coverage.h"

/* An upload and its retries, on top of the window itself and the window that jitter may add. */
#define UPLOAD_GRACE_NS (5 * NS_PER_S)
/* No agent flushes more often. It keeps a run of one brief window from owing thousands. */
#define MIN_WINDOW_NS (100 * NS_PER_MS)
#define DEFAULT_WINDOW_NS (10 * NS_PER_S)

static uint64_t add_capped(uint64_t total, u128 more)
{
	return MIN(total + more, INT64_MAX);
}

void run_add_facts(struct run *run, const struct tally_facts *facts)
{
	int64_t start_ns = facts->low[LOW_START_NS], end_ns = facts->high[HIGH_END_NS];

	if (!run->windows || start_ns < run->low_start_ns)
		run->low_start_ns = start_ns;
	if (!run->windows || facts->low[LOW_WINDOW] < run->low_window)
		run->low_window = facts->low[LOW_WINDOW];
	run->high_window = MAX(run->high_window, facts->high[HIGH_WINDOW]);
	run->high_end_ns = MAX(run->high_end_ns, end_ns);
	run->windows = add_capped(run->windows, facts->sum[SUM_WINDOWS]);
	run->covered_ns = add_capped(run->covered_ns, facts->sum[SUM_COVERED_NS]);
	/* Facts are read after spans, and may be newer. */
	run->last_end_ns = MAX(run->last_end_ns, end_ns);
	run->ended |= facts->sum[SUM_ENDS] != 0;
}

static int64_t window_of(const struct run *run)
{
	return MAX(run->window_ns, MIN_WINDOW_NS);
}

/* A first window is cut short to align the rest, so alone it does not tell how long they are. */
static int64_t next_window_of(const struct run *run)
{
	bool alone = run->last_end_ns - run->first_start_ns <= run->window_ns;

	return MAX(window_of(run), alone ? DEFAULT_WINDOW_NS : 0);
}

int64_t coverage_patience_ns(int64_t window_ns)
{
	return 2 * window_ns + UPLOAD_GRACE_NS;
}

int64_t run_patience_ns(const struct run *run)
{
	return coverage_patience_ns(next_window_of(run));
}

/* Windows that start before this should have come. */
static int64_t due_ns(const struct run *run, const struct run_clock *clock)
{
	return clock->now_ns - run_patience_ns(run);
}

enum host_state run_state(const struct run *run, const struct run_clock *clock)
{
	if (clock->retired)
		return HOST_RETIRED;
	if (run->last_end_ns < clock->now_ns - clock->expiry_ns)
		return HOST_EXPIRED;
	if (run->ended || run->restart_ns)
		return HOST_STOPPED;
	return run->last_end_ns < due_ns(run, clock) ? HOST_SILENT : HOST_LIVE;
}

/* How much of [start, end) lies in the range. */
static int64_t within(const struct run_clock *clock, int64_t start_ns, int64_t end_ns)
{
	return MAX(MIN(end_ns, clock->to_ns) - MAX(start_ns, clock->from_ns), 0);
}

static uint64_t windows_in(const struct run *run, int64_t ns)
{
	return (ns + next_window_of(run) - 1) / next_window_of(run);
}

/* Numbers tell the holes between the windows that came. At the range's edges only time can. */
static uint64_t count_holes(const struct run *run, const struct run_clock *clock)
{
	uint64_t numbered = run->high_window - run->low_window + 1, holes;
	int64_t window_ns = window_of(run);

	if (run->partial)
		return 0;
	if (!run->windows)
		return within(clock, run->first_start_ns, run->last_end_ns) / window_ns;

	holes = numbered - MIN(run->windows, numbered);
	if (run->first_start_ns < clock->from_ns)
		holes += within(clock, clock->from_ns, run->low_start_ns) / window_ns;
	else
		holes +=
			MIN(run->low_window - 1,
			    (uint64_t)within(clock, clock->from_ns, run->low_start_ns) / window_ns);
	if (run->last_end_ns > run->high_end_ns)
		holes += (within(clock, run->high_end_ns, run->last_end_ns) + window_ns / 2) /
			 window_ns;
	return holes;
}

/* Where the time that an unfinished run still owes comes to an end. */
static int64_t owed_until_ns(const struct run *run, const struct run_clock *clock)
{
	if (run->ended)
		return run->last_end_ns;
	if (run->abandoned)
		return MAX(MIN(run->restart_ns, run->last_end_ns + window_of(run)),
			   run->last_end_ns + 1);
	/* However soon it came back, the window that was open is gone. */
	if (run->restart_ns)
		return run->last_end_ns +
		       CLAMP(run->restart_ns - run->last_end_ns, 1, clock->expiry_ns);
	return run_state(run, clock) == HOST_SILENT ? due_ns(run, clock) : run->last_end_ns;
}

int64_t run_misfiled_ns(const struct run *run, const struct run_clock *clock, int64_t skew_ns)
{
	return within(clock, run->first_start_ns - skew_ns, run->last_end_ns - skew_ns);
}

void run_cover(const struct run *run, const struct run_clock *clock, struct coverage *coverage)
{
	int64_t owed_ns = within(clock, run->last_end_ns, owed_until_ns(run, clock));
	uint64_t holes = count_holes(run, clock);
	u128 holes_ns = MIN((u128)holes * window_of(run), (u128)(clock->to_ns - clock->from_ns));

	coverage->covered_ns = add_capped(coverage->covered_ns, run->covered_ns);
	coverage->missing_ns = add_capped(coverage->missing_ns, holes_ns + owed_ns);
	coverage->batches_missing =
		add_capped(coverage->batches_missing, holes + windows_in(run, owed_ns));
	if (run->ended && run->restart_ns && !run->abandoned)
		coverage->stopped_ns = add_capped(coverage->stopped_ns,
						  within(clock, run->last_end_ns, run->restart_ns));
	coverage->silent |= owed_ns && run_state(run, clock) == HOST_SILENT;
}
