/*
 * Four terms are measured. The rest of the count is offered to pending, excluded, throttled and
 * short_lived in turn, each up to a bound that the facts justify, and what is left is unexplained.
 */
#include "proto/audit/ledger.h"

#include <math.h>

#include "proto/audit/host_time.h"

#define BIT(term) (1u << TERM_##term)

uint64_t ledger_holes(const struct tally_facts *facts)
{
	uint64_t first = facts->low[LOW_WINDOW], last = facts->high[HIGH_WINDOW];

	if (!first || last < first || facts->sum[SUM_WINDOWS] > last - first)
		return 0;
	return last - first + 1 - facts->sum[SUM_WINDOWS];
}

/* Takes as much of a positive `rest` as `bound` allows. */
static i128 take(i128 *rest, long double bound)
{
	i128 taken = *rest <= 0 ? 0 : bound >= (long double)*rest ? *rest : (i128)bound;

	*rest -= taken;
	return taken;
}

static i128 take_pending(i128 *rest, const struct tally_facts *facts)
{
	long double bound = facts->high[HIGH_PENDING_BOUND], holes = ledger_holes(facts);

	if (*rest >= 0)
		return take(rest, bound * (1 + holes) + facts->sum[SUM_CLOSED_BOUND]);

	/* A stretch that starts in mid-run samples progress that was counted before it. */
	long double starts = holes + (facts->low[LOW_WINDOW] > 1);

	/* A look stands for its whole period, of which the range may end before the end. */
	starts += !!(facts->flags & TALLY_FLAG(WALL_CLOCK));

	i128 excess = -*rest;
	i128 carried_in = starts ? take(&excess, bound * starts) : 0;

	*rest = -excess;
	return -carried_in;
}

/*
 * A clock also counts idle time that gives no samples: while it is throttled on an idle CPU, and
 * when its timer comes late. The kernel's account tells how much of the count cannot be work.
 */
static long double unsampled_idle_bound(const struct tally_facts *facts)
{
	struct host_time host = host_time_of(facts);
	long double idle_ns = (long double)facts->sum[SUM_COUNT] - host.least_busy_ns;
	bool known = host.known && facts->flags & TALLY_FLAG(CLOCK);

	return fmaxl(known ? idle_ns - facts->sum[SUM_EXCLUDED_WEIGHT] : 0,
		     facts->sum[SUM_IDLE_THROTTLED_NS]);
}

/*
 * A throttle also cuts short the burst that set it off, which is up to a tick's worth. Bursts
 * outrun the mean rate, so the rate is taken as no less than a clock's.
 */
static long double throttled_bound(const struct tally_facts *facts)
{
	long double running_ns = facts->sum[SUM_RUNNING_NS];
	long double per_ns = running_ns ? fmaxl(facts->sum[SUM_COUNT] / running_ns, 1) : 1;

	return per_ns * (facts->sum[SUM_THROTTLED_NS] + facts->sum[SUM_THROTTLES] * TICK_NS) +
	       facts->sum[SUM_THROTTLED_WEIGHT];
}

/* At one fixed period only whole overflows can go missing, and the fraction is pending. */
static void round_to_overflows(struct ledger *ledger, const struct tally_facts *facts)
{
	uint64_t period = facts->high[HIGH_PERIOD];
	i128 unexplained = ledger->term[TERM_UNEXPLAINED];

	if (unexplained <= 0 || !period || period != facts->low[LOW_PERIOD])
		return;

	i128 fraction = (period - unexplained % period) % period;

	if (fraction <= ledger->term[TERM_PENDING]) {
		ledger->term[TERM_PENDING] -= fraction;
		ledger->term[TERM_UNEXPLAINED] += fraction;
	}
}

struct ledger ledger_of(const struct tally_facts *facts)
{
	struct ledger ledger = { .term = {
					 [TERM_SAMPLED] = tally_facts_sampled_weight(facts),
					 [TERM_LOST] = facts->sum[SUM_LOST_WEIGHT],
					 [TERM_DROPPED] = facts->sum[SUM_DROPPED_WEIGHT],
					 [TERM_EXCLUDED] = facts->sum[SUM_EXCLUDED_WEIGHT],
				 } };
	i128 rest = facts->sum[SUM_COUNT];

	if (facts->flags & TALLY_FLAG(LOSS_UNKNOWN))
		ledger.unknown |= BIT(LOST) | BIT(DROPPED);
	if (facts->flags & TALLY_FLAG(EXCLUDED_UNKNOWN))
		ledger.unknown |= BIT(EXCLUDED) | BIT(UNEXPLAINED);
	if (facts->flags & TALLY_FLAG(COUNT_UNKNOWN)) {
		ledger.unknown |= BIT(THROTTLED) | BIT(EXCLUDED) | BIT(SHORT_LIVED) | BIT(PENDING) |
				  BIT(UNEXPLAINED);
		return ledger;
	}
	for (int term = 0; term < LEDGER_TERMS; term++)
		rest -= ledger.term[term];
	ledger.term[TERM_PENDING] = take_pending(&rest, facts);
	ledger.term[TERM_EXCLUDED] += take(&rest, unsampled_idle_bound(facts));
	ledger.term[TERM_THROTTLED] = take(&rest, throttled_bound(facts));
	ledger.term[TERM_SHORT_LIVED] = take(&rest, facts->sum[SUM_EXITED_BOUND]);
	ledger.term[TERM_UNEXPLAINED] = rest;
	round_to_overflows(&ledger, facts);
	return ledger;
}

void ledger_add(struct ledger *total, const struct ledger *more)
{
	for (int term = 0; term < LEDGER_TERMS; term++)
		total->term[term] += more->term[term];
	total->unknown |= more->unknown;
}
