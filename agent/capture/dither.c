/*
 * A timer's period holds for a whole window, so the samples of a batch weigh the same and the wire
 * can leave their weights out. Between windows it changes, where the kernel allows that.
 *
 * A change starts the timer again, and the progress since its last sample is never sampled. Made at
 * the end of a window, it would also put the next sample a whole period after a round time on the
 * wall clock, and hide the work that starts then. So the change is made right after a sample.
 *
 * The timer of a task or a cgroup runs only while that does, so when it will fire is not known. It
 * is changed at a random moment, and seldom enough that losing a whole period does not matter.
 */
#include "agent/capture/dither.h"

#include "tally/base/units.h"

/* A short capture has only its first period, so that one stays closer to what was asked for. */
#define FIRST_SPREAD 0.02
#define LATER_SPREAD 0.05
#define CANDIDATES 8
#define QUOTIENTS 4

/* A timer that is due has fired by this much later. */
#define FIRED_NS (200 * NS_PER_US)
/* A window that is due has ended by this much later. */
#define ENDED_NS (2 * NS_PER_MS)
/* Changes may leave at most one part in so many of the time unsampled. */
#define LOSS_PARTS 2000
/* The same for a task's timer, which on average loses half of what is allowed for. */
#define TASK_LOSS_PARTS 400

/* The periods of schedulers' ticks, of frames, and of the timers that people set. */
static const uint64_t common_periods_ns[] = {
	1 * NS_PER_MS,	 4 * NS_PER_MS,	  5 * NS_PER_MS,    10 * NS_PER_MS,
	NS_PER_S / 60,	 20 * NS_PER_MS,  50 * NS_PER_MS,   100 * NS_PER_MS,
	250 * NS_PER_MS, 500 * NS_PER_MS, 1000 * NS_PER_MS,
};

/*
 * How nearly two periods keep step. A large quotient in the continued fraction of their ratio means
 * that samples fall on the same few points of the work's cycle that many times in a row.
 */
static uint64_t resonance(uint64_t a_ns, uint64_t b_ns)
{
	uint64_t divisor = MIN(a_ns, b_ns), rest = MAX(a_ns, b_ns) % divisor, sum = 0;

	for (int i = 0; i < QUOTIENTS; i++) {
		if (!rest)
			return UINT32_MAX;

		uint64_t next = divisor % rest;

		sum += divisor / rest;
		divisor = rest;
		rest = next;
	}
	return sum;
}

/* The nominal period is itself a likely one for work, so the middle of the range is left out. */
static uint64_t draw_candidate(const struct perf_row *row, double spread)
{
	uint64_t step_ns = (uint64_t)(row->nominal_ns * g_random_double_range(spread / 3, spread));
	bool shorter = g_random_boolean() && row->nominal_ns - step_ns >= row->least_period_ns;

	return shorter ? row->nominal_ns - step_ns : row->nominal_ns + step_ns;
}

static uint64_t draw_period(const struct perf_row *row, double spread)
{
	uint64_t best_ns = 0, best_score = UINT64_MAX;

	for (int i = 0; i < CANDIDATES; i++) {
		uint64_t period_ns = draw_candidate(row, spread), score = 0;

		for (size_t j = 0; j < G_N_ELEMENTS(common_periods_ns); j++)
			score += resonance(period_ns, common_periods_ns[j]);
		if (score < best_score) {
			best_ns = period_ns;
			best_score = score;
		}
	}
	return best_ns;
}

uint64_t dither_first_period(const struct perf_row *row)
{
	return draw_period(row, FIRST_SPREAD);
}

uint64_t dither_inherited_period(const struct perf_row *row)
{
	return row->attr.sample_period + 1;
}

uint64_t dither_next_task_period(const struct perf_row *row, uint64_t counted_ns, unsigned timers)
{
	if (counted_ns / TASK_LOSS_PARTS / MAX(timers, 1) < row->nominal_ns)
		return 0;

	uint64_t period_ns = draw_period(row, LATER_SPREAD);

	return period_ns == row->attr.sample_period ? dither_inherited_period(row) : period_ns;
}

/* The time from their start to the latest sample that every timer has taken by `at_ns`. */
static int64_t sampled_ns(const struct dither *dither, int64_t at_ns)
{
	int64_t elapsed_ns = MAX(at_ns - dither->latest_start_ns - FIRED_NS, 0);

	return elapsed_ns - elapsed_ns % (int64_t)dither->period_ns;
}

int64_t dither_due_ns(const struct dither *dither, int64_t window_end_ns)
{
	return dither->latest_start_ns + sampled_ns(dither, window_end_ns) + FIRED_NS;
}

uint64_t dither_progress_ns(const struct dither *dither, int64_t now_ns)
{
	uint64_t progress_ns = now_ns - dither->earliest_start_ns - sampled_ns(dither, now_ns);

	return MIN(progress_ns, dither->period_ns);
}

uint64_t dither_next_period(const struct dither *dither, const struct perf_row *row, int64_t now_ns,
			    int64_t window_end_ns)
{
	uint64_t allowed_ns = (now_ns - dither->latest_start_ns) / LOSS_PARTS;

	if (dither_progress_ns(dither, now_ns) > allowed_ns)
		return 0;

	uint64_t period_ns = draw_period(row, LATER_SPREAD);
	bool falls_in_this_window =
		now_ns < window_end_ns && now_ns + (int64_t)period_ns - ENDED_NS < window_end_ns;

	return falls_in_this_window ? 0 : period_ns;
}
