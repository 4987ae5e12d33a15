/* Repeats of one measurement: their findings merged, and the rule that compares them. */
#include <math.h>

#include "proto/audit/advice.h"
#include "proto/audit/findings.h"
#include "proto/audit/result.h"

/*
 * Samples vary too much when their spread passes both this share and this multiple of the count's.
 */
#define LEAST_SPREAD 0.05
#define SPREAD_FACTOR 3

struct series {
	double n, sum, squares, least, most;
};

static void series_add(struct series *series, double value)
{
	series->least = series->n ? fmin(series->least, value) : value;
	series->most = fmax(series->most, value);
	series->n++;
	series->sum += value;
	series->squares += value * value;
}

static double series_deviation(const struct series *series)
{
	double about_mean = series->squares - series->sum * series->sum / series->n;

	return sqrt(fmax(about_mean, 0) / (series->n - 1));
}

static double series_spread(const struct series *series)
{
	return series->sum ? series_deviation(series) * series->n / series->sum : 0;
}

/* The samples that were taken, and those that the ledger knows why it lacks. */
static double samples_due(const struct total *total, double taken)
{
	const i128 *term = total->ledger.term;
	double weight =
		term[TERM_SAMPLED] + term[TERM_LOST] + term[TERM_DROPPED] + term[TERM_EXCLUDED];
	double untaken = term[TERM_THROTTLED] + term[TERM_SHORT_LIVED] + term[TERM_PENDING];

	return weight ? taken * (1 + untaken / weight) : taken;
}

/* The second test leaves alone what chance would do to so few samples. */
static bool varies_more(const struct series *samples, const struct series *counts)
{
	return series_spread(samples) > fmax(LEAST_SPREAD, SPREAD_FACTOR * series_spread(counts)) &&
	       series_deviation(samples) > 1 + sqrt(samples->sum / samples->n);
}

static void check_variance(const GPtrArray *runs, size_t position, GArray *findings)
{
	const struct total *first = ((Books *)runs->pdata[0])->totals->pdata[position];
	struct series samples = { 0 }, due = { 0 }, counts = { 0 };

	for (size_t i = 0; i < runs->len; i++) {
		const GPtrArray *totals = ((Books *)runs->pdata[i])->totals;
		const struct total *total = position < totals->len ? totals->pdata[position] : NULL;

		if (!total || strcmp(total->event, first->event) != 0 || !total->estimate.known ||
		    !(total->facts.flags & TALLY_FLAG(SAMPLED)) ||
		    total->facts.flags & (TALLY_FLAG(GROUP_READ) | TALLY_FLAG(EXCLUDED_UNKNOWN)))
			return;

		const u128 *sum = total->facts.sum;
		/* Lost and dropped samples have a known cause, and a finding of their own. */
		double taken = sum[SUM_KEPT] + sum[SUM_LOST] + sum[SUM_DROPPED] + sum[SUM_EXCLUDED];

		series_add(&samples, taken);
		series_add(&due, samples_due(total, taken));
		series_add(&counts, sum[SUM_COUNT]);
	}
	if (samples.n < 2 || !varies_more(&samples, &counts) || !varies_more(&due, &counts))
		return;

	struct tally_finding finding = {
		.code = "run_variance",
		.verdict = VERDICT_SUSPECT,
		.event = g_strdup(first->event),
		.message = g_strdup_printf("%u runs took from %s to %s samples, a spread of %s "
					   "where the count's is %s",
					   runs->len, NUMBER(samples.least), NUMBER(samples.most),
					   PERCENT(series_spread(&samples)),
					   PERCENT(series_spread(&counts))),
		.advice = first->facts.flags & TALLY_FLAG(FREQUENCY)
				  ? advice_text(ADVICE_FIXED_PERIOD)
				  : "compare runs by their counts, not by their samples",
		.share = series_spread(&samples),
	};

	g_array_append_val(findings, finding);
}

static bool same_finding(const struct tally_finding *a, const struct tally_finding *b)
{
	return strcmp(a->code, b->code) == 0 && g_strcmp0(a->event, b->event) == 0 &&
	       isnan(a->share) == isnan(b->share);
}

static bool graver(const struct tally_finding *a, const struct tally_finding *b)
{
	return a->verdict != b->verdict ? a->verdict > b->verdict : a->share > b->share;
}

/* The gravest like `finding` in any run, and how many runs have one. */
static const struct tally_finding *gravest_like(const struct tally_finding *finding,
						const GPtrArray *by_run, unsigned *n_runs)
{
	const struct tally_finding *gravest = NULL;

	*n_runs = 0;
	for (size_t run = 0; run < by_run->len; run++) {
		const GArray *findings = by_run->pdata[run];
		bool found = false;

		for (size_t i = 0; i < findings->len; i++) {
			const struct tally_finding *other =
				&g_array_index(findings, struct tally_finding, i);

			if (!same_finding(finding, other))
				continue;
			found = true;
			if (!gravest || graver(other, gravest))
				gravest = other;
		}
		*n_runs += found;
	}
	return gravest;
}

static bool has_finding(const GArray *findings, const struct tally_finding *finding)
{
	for (size_t i = 0; i < findings->len; i++)
		if (same_finding(&g_array_index(findings, struct tally_finding, i), finding))
			return true;
	return false;
}

/* Each kind of finding once, as it was in its worst run. */
static GArray *merge_findings(const GPtrArray *by_run)
{
	GArray *merged = findings_new();

	for (size_t run = 0; run < by_run->len; run++) {
		const GArray *findings = by_run->pdata[run];

		for (size_t i = 0; i < findings->len; i++) {
			const struct tally_finding *finding =
				&g_array_index(findings, struct tally_finding, i);
			unsigned n_runs;

			if (has_finding(merged, finding))
				continue;

			struct tally_finding copy = *gravest_like(finding, by_run, &n_runs);

			copy.event = g_strdup(copy.event);
			copy.hosts = g_strdupv(copy.hosts);
			copy.message =
				g_strdup_printf("%s (in %u of %u runs%s)", copy.message, n_runs,
						by_run->len, n_runs > 1 ? ", at worst" : "");
			g_array_append_val(merged, copy);
		}
	}
	return merged;
}

TallyRunsResult *tally_audit_evaluate_runs(const TallyAudit *const *audits, size_t n_runs)
{
	g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)books_free);
	g_autoptr(GPtrArray) by_run = g_ptr_array_new();
	TallyRunsResult *result = g_new0(TallyRunsResult, 1);

	result->n_runs = n_runs;
	result->runs = g_new0(TallyAuditResult *, n_runs);
	for (size_t i = 0; i < n_runs; i++) {
		g_ptr_array_add(runs, books_close(audits[i]));
		result->runs[i] = result_of(runs->pdata[i]);
		advice_reword_for_recording(result->runs[i]->findings);
		g_ptr_array_add(by_run, result->runs[i]->findings);
	}
	result->findings = n_runs == 1 ? g_array_ref(by_run->pdata[0]) : merge_findings(by_run);
	for (size_t i = 0; n_runs > 1 && i < result->runs[0]->n_events; i++)
		check_variance(runs, i, result->findings);
	advice_reword_for_recording(result->findings);
	result->verdict = findings_rank(result->findings);
	return result;
}

void tally_runs_result_free(TallyRunsResult *result)
{
	if (!result)
		return;
	for (size_t i = 0; i < result->n_runs; i++)
		tally_audit_result_free(result->runs[i]);
	g_free(result->runs);
	g_array_unref(result->findings);
	g_free(result);
}
