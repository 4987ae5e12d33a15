/* From the books to a result: which figures are known, and what they are. */
#include "proto/audit/result.h"

#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/findings.h"
#include "tally/audit/advice.h"

const char *tally_verdict_name(enum tally_verdict verdict)
{
	static const char *const names[] = { "sound", "degraded", "suspect" };

	return names[verdict];
}

const char *tally_figure_name(enum tally_figure figure)
{
	static const char *const names[TALLY_FIGURES] = {
		"count",       "scaled",      "enabled_ns",
		"running_ns",  "throttles",   "throttled_ns",
		"kept",	       "lost",	      "dropped",
		"complete",    "truncated",   "missing",
		"min",	       "max",	      [FIGURE_LEDGER] = "sampled",
		"lost",	       "dropped",     "throttled",
		"excluded",    "short_lived", "pending",
		"unexplained",
	};

	return names[figure];
}

/* How much the rate varied between windows, as a share of its mean. Scaling assumes none. */
static double spread_of(const struct total *total)
{
	const struct tally_facts *facts = &total->facts;
	double seen_ns = (double)facts->sum[SUM_ENABLED_NS] - facts->sum[SUM_UNSCHEDULED_NS];
	double estimate = facts->sum[SUM_ESTIMATE];

	if (total->estimate.state != COUNTER_SCALED || facts->sum[SUM_WINDOWS] < 2 || !estimate)
		return NAN;
	return sqrt(fmax(facts->real[REAL_RATE_SQUARES] * seen_ns / (estimate * estimate) - 1, 0));
}

static void set(struct tally_event_result *event, int figure, bool known, i128 value)
{
	event->figures[figure].known = known;
	event->figures[figure].value = known ? value : 0;
}

static void set_sampling(struct tally_event_result *event, const struct total *total)
{
	const struct tally_facts *facts = &total->facts;
	bool sampled = facts->flags & TALLY_FLAG(SAMPLED) && facts->flags & TALLY_FLAG(OPENED);
	bool watched = !(facts->flags & TALLY_FLAG(LOSS_UNKNOWN)), both = sampled && watched;
	struct stack_counts stacks = books_stacks(facts);

	set(event, FIGURE_THROTTLES, watched, facts->sum[SUM_THROTTLES]);
	set(event, FIGURE_THROTTLED_NS, watched, facts->sum[SUM_THROTTLED_NS]);
	set(event, FIGURE_KEPT, sampled, facts->sum[SUM_KEPT]);
	set(event, FIGURE_LOST, both, facts->sum[SUM_LOST]);
	set(event, FIGURE_DROPPED, both, facts->sum[SUM_DROPPED]);
	set(event, FIGURE_COMPLETE, both, stacks.complete);
	set(event, FIGURE_TRUNCATED, both, stacks.truncated);
	set(event, FIGURE_MISSING, both, stacks.missing + stacks.not_wanted);
	set(event, FIGURE_PERIOD_MIN, both && facts->high[HIGH_PERIOD], facts->low[LOW_PERIOD]);
	set(event, FIGURE_PERIOD_MAX, both && facts->high[HIGH_PERIOD], facts->high[HIGH_PERIOD]);
	for (int term = 0; term < LEDGER_TERMS; term++)
		set(event, FIGURE_LEDGER + term, sampled && !(total->ledger.unknown & (1u << term)),
		    total->ledger.term[term]);
	if (both)
		memcpy(event->endings, &facts->sum[SUM_ENDING], sizeof(event->endings));
	for (size_t i = 0; sampled && i < total->accounts->len; i++) {
		const struct account *account = total->accounts->pdata[i];
		struct tally_doubt doubt = tally_facts_doubt(&account->facts);

		event->doubt.unsampled += doubt.unsampled;
		event->doubt.misplaced += doubt.misplaced;
	}
}

static struct tally_event_result event_of(const struct total *total)
{
	const struct account *first = total->accounts->pdata[0];
	const u128 *sum = total->facts.sum;
	bool known = total->estimate.known;
	bool timed = known || total->estimate.state == COUNTER_NOT_COUNTED;
	struct tally_event_result event = {
		.event = g_strdup(total->event),
		.problem = g_strdup(total->problem),
		.weight_unit = g_strdup(total->weight_unit),
		.group = total->group,
		.is_level = sum[SUM_SNAPSHOTS],
		.state = total->estimate.state,
		.spread = spread_of(total),
		.is_wall_clock = total->facts.flags & TALLY_FLAG(WALL_CLOCK),
		.looks = sum[SUM_LOOKS],
		.sampled_running_ns = sum[SUM_SAMPLED_RUNNING_NS],
		.scheduler_running_ns = sum[SUM_SCHEDULER_RUNNING_NS],
		.sampled_runnable_ns = sum[SUM_SAMPLED_RUNNABLE_NS],
		.scheduler_runnable_ns = sum[SUM_SCHEDULER_RUNNABLE_NS],
		.has_amount = first->unit_scale != 0,
		.amount = known ? (double)total->estimate.scaled * first->unit_scale : NAN,
		.pmu_unit = g_strdup(first->unit),
	};

	set(&event, FIGURE_COUNT, known, sum[SUM_COUNT]);
	set(&event, FIGURE_SCALED, known, total->estimate.scaled / MAX(sum[SUM_SNAPSHOTS], 1));
	set(&event, FIGURE_ENABLED_NS, timed, sum[SUM_ENABLED_NS]);
	set(&event, FIGURE_RUNNING_NS, timed, sum[SUM_RUNNING_NS]);
	set_sampling(&event, total);
	return event;
}

/* Gives what the account's source counted of each term. False if it lacks any. */
static bool find_terms(const Books *books, const struct tally_ratio_input *inputs,
		       const struct tally_ratio *ratio, const struct account *account, u128 *values)
{
	size_t n_found = 0;

	for (size_t term = 0; term < ratio->n_terms; term++)
		for (size_t i = 0, input = ratio->terms[term].input; i < account->n_peers; i++) {
			const struct account *peer = account->peers[i];

			if (peer->total != books->totals->pdata[input] ||
			    !tally_ratio_can_use(&inputs[input], &peer->facts))
				continue;
			values[term] = peer->estimate.scaled;
			n_found++;
		}
	return n_found == ratio->n_terms;
}

/* Hosts differ in what they count, so only those that have all of its events are taken, if any. */
static void narrow_metric(const Books *books, const struct tally_ratio_input *inputs,
			  struct tally_ratio *ratio)
{
	const struct total *numerator = books->totals->pdata[ratio->numerator];
	double sums[TALLY_RATIO_MOST_TERMS] = { 0 };
	bool any = false;

	for (size_t i = 0; i < numerator->accounts->len; i++) {
		u128 values[TALLY_RATIO_MOST_TERMS] = { 0 };

		if (!find_terms(books, inputs, ratio, numerator->accounts->pdata[i], values))
			continue;
		for (size_t term = 0; term < ratio->n_terms; term++)
			sums[term] += (double)values[term];
		any = true;
	}
	if (any)
		ratio->value = tally_ratio_of(ratio, sums);
}

static GArray *metrics_of(const TallyAuditResult *result, const Books *books)
{
	g_autofree struct tally_ratio_input *inputs =
		g_new0(struct tally_ratio_input, result->n_events);

	for (size_t i = 0; i < result->n_events; i++) {
		const struct tally_event_result *event = &result->events[i];
		const struct total *total = books->totals->pdata[i];

		inputs[i] = (struct tally_ratio_input){
			.event = event->event,
			.group = event->group,
			.in_slots = total->facts.flags & TALLY_FLAG(SLOTS),
			.value = event->figures[FIGURE_SCALED].known
					 ? (double)event->figures[FIGURE_SCALED].value
					 : NAN,
		};
	}

	GArray *metrics = tally_ratios_derive(inputs, result->n_events);

	for (size_t i = 0; i < metrics->len; i++)
		narrow_metric(books, inputs, &g_array_index(metrics, struct tally_ratio, i));
	for (size_t i = metrics->len; i--;)
		if (isnan(g_array_index(metrics, struct tally_ratio, i).value))
			g_array_remove_index(metrics, i);
	return metrics;
}

TallyAuditResult *result_of(const Books *books)
{
	TallyAuditResult *result = g_new0(TallyAuditResult, 1);

	result->findings = findings_of(books);
	result->verdict = findings_rank(result->findings);
	result->n_events = books->totals->len;
	result->events = g_new0(struct tally_event_result, result->n_events);
	for (size_t i = 0; i < result->n_events; i++)
		result->events[i] = event_of(books->totals->pdata[i]);
	result->metrics = metrics_of(result, books);
	result->coverage = delivery_coverage(books);
	return result;
}

TallyAuditResult *tally_audit_evaluate(const TallyAudit *audit)
{
	g_autoptr(Books) books = books_close(audit);

	return result_of(books);
}

TallyAuditResult *tally_audit_evaluate_recording(const TallyAudit *audit)
{
	TallyAuditResult *result = tally_audit_evaluate(audit);

	advice_reword_for_recording(result->findings);
	return result;
}

void tally_audit_result_free(TallyAuditResult *result)
{
	if (!result)
		return;
	for (size_t i = 0; i < result->n_events; i++) {
		g_free(result->events[i].event);
		g_free(result->events[i].problem);
		g_free(result->events[i].weight_unit);
		g_free(result->events[i].pmu_unit);
	}
	for (size_t i = 0; i < result->coverage.n_worst; i++)
		g_free((char *)result->coverage.worst[i].host);
	g_free(result->events);
	g_array_unref(result->findings);
	g_array_unref(result->metrics);
	g_free(result);
}
