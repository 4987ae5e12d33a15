#include "proto/audit/statement.h"

#include <math.h>

#include "tally/base/text.h"

static json_t *sum_if(bool known, i128 value)
{
	return known ? tally_json_sum(value) : json_null();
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

static json_t *ledger_json(const struct ledger *ledger)
{
	json_t *object = json_object();

	for (int term = 0; term < LEDGER_TERMS; term++)
		json_object_set_new(object, ledger_term_name(term),
				    sum_if(!(ledger->unknown & (1u << term)), ledger->term[term]));
	return object;
}

static json_t *stacks_json(const struct tally_facts *facts)
{
	struct stack_counts stacks = books_stacks(facts);
	json_t *endings = json_object();

	for (int ending = 0; ending < TALLY_ENDINGS; ending++)
		if (facts->sum[SUM_ENDING + ending])
			json_object_set_new(endings, books_ending_name(ending),
					    tally_json_sum(facts->sum[SUM_ENDING + ending]));
	return json_pack("{so so so so}", "complete", tally_json_sum(stacks.complete), "truncated",
			 tally_json_sum(stacks.truncated), "missing",
			 tally_json_sum(stacks.missing + stacks.not_wanted), "endings", endings);
}

static void set_sampling(json_t *event, const struct total *total)
{
	const struct tally_facts *facts = &total->facts;
	bool sampled = facts->flags & TALLY_FLAG(SAMPLED) && facts->flags & TALLY_FLAG(OPENED);
	bool watched = !(facts->flags & TALLY_FLAG(LOSS_UNKNOWN));
	json_t *samples = NULL, *period = NULL;

	if (sampled)
		samples = json_pack("{so so so}", "kept", tally_json_sum(facts->sum[SUM_KEPT]),
				    "lost", sum_if(watched, facts->sum[SUM_LOST]), "dropped",
				    sum_if(watched, facts->sum[SUM_DROPPED]));
	if (sampled && watched && facts->high[HIGH_PERIOD])
		period = json_pack("{so so}", "min", tally_json_sum(facts->low[LOW_PERIOD]), "max",
				   tally_json_sum(facts->high[HIGH_PERIOD]));
	json_object_set_new(event, "samples", samples ?: json_null());
	json_object_set_new(event, "ledger", sampled ? ledger_json(&total->ledger) : json_null());
	json_object_set_new(event, "stacks", sampled && watched ? stacks_json(facts) : json_null());
	json_object_set_new(event, "period", period ?: json_null());
	json_object_set_new(event, "throttles", sum_if(watched, facts->sum[SUM_THROTTLES]));
	json_object_set_new(event, "throttled_ns", sum_if(watched, facts->sum[SUM_THROTTLED_NS]));
}

static void set_amount(json_t *event, const struct total *total)
{
	const struct account *first = total->accounts->pdata[0];
	double amount = (double)total->estimate.scaled * first->unit_scale;

	if (!first->unit_scale)
		return;
	json_object_set_new(event, "amount", tally_json_real(total->estimate.known ? amount : NAN));
	json_object_set_new(event, "unit", tally_json_text(first->unit));
}

static json_t *event_json(const struct total *total)
{
	const u128 *sum = total->facts.sum;
	bool known = total->estimate.known;
	bool timed = known || total->estimate.state == COUNTER_NOT_COUNTED;
	json_t *event = json_pack(
		"{so sI ss so so so so so so}", "event", tally_json_text(total->event), "group",
		(json_int_t)total->group, "state", tally_counter_state_name(total->estimate.state),
		"problem", tally_json_text(total->problem), "count", sum_if(known, sum[SUM_COUNT]),
		"scaled", sum_if(known, total->estimate.scaled), "spread",
		share_json(spread_of(total)), "enabled_ns", sum_if(timed, sum[SUM_ENABLED_NS]),
		"running_ns", sum_if(timed, sum[SUM_RUNNING_NS]));

	set_amount(event, total);
	set_sampling(event, total);
	return event;
}

static json_t *metrics_json(const GPtrArray *totals)
{
	g_autofree struct tally_ratio_input *inputs = g_new0(struct tally_ratio_input, totals->len);
	json_t *metrics = json_array();

	for (size_t i = 0; i < totals->len; i++) {
		const struct total *total = totals->pdata[i];

		inputs[i] = (struct tally_ratio_input){ total->event, total->group,
							total->estimate.known
								? (double)total->estimate.scaled
								: NAN };
	}

	g_autoptr(GArray) ratios = tally_ratios_derive(inputs, totals->len);

	for (size_t i = 0; i < ratios->len; i++) {
		const struct tally_ratio *ratio = &g_array_index(ratios, struct tally_ratio, i);
		const struct tally_ratio_input *above = &inputs[ratio->numerator];

		if (isnan(ratio->value))
			continue;
		json_array_append_new(
			metrics,
			json_pack("{ss ss so sb so so sI so}", "name", ratio->kind->name,
				  "description", ratio->kind->description, "value",
				  tally_json_real(ratio->value), "is_share", ratio->kind->is_share,
				  "numerator", tally_json_text(above->event), "denominator",
				  tally_json_text(inputs[ratio->denominator].event), "position",
				  (json_int_t)ratio->numerator, "group",
				  sum_if(ratio->one_group, above->group)));
	}
	return metrics;
}

json_t *statement_json(const Books *books, GArray *findings)
{
	json_t *events = json_array();

	for (size_t i = 0; i < books->totals->len; i++)
		json_array_append_new(events, event_json(books->totals->pdata[i]));
	return json_pack("{ss so so so so*}", "verdict",
			 findings_verdict_name(findings_verdict(findings)), "findings",
			 findings_json(findings), "events", events, "metrics",
			 metrics_json(books->totals), "coverage",
			 books->coverage->len ? delivery_coverage_json(books) : NULL);
}

json_t *tally_audit_json(const TallyAudit *audit)
{
	g_autoptr(Books) books = books_close(audit);
	g_autoptr(GArray) findings = findings_of(books);

	return statement_json(books, findings);
}

const char *tally_audit_verdict(const TallyAudit *audit)
{
	g_autoptr(Books) books = books_close(audit);
	g_autoptr(GArray) findings = findings_of(books);

	return findings_verdict_name(findings_verdict(findings));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void describe_finding(GString *out, const json_t *finding, bool name_hosts)
{
	const json_t *host;
	size_t i;

	g_string_append_printf(out, "  %s %s: ", text_at(finding, "severity"),
			       text_at(finding, "code"));
	if (text_at(finding, "event")) {
		tally_text_append_printable(out, text_at(finding, "event"));
		g_string_append(out, ": ");
	}
	tally_text_append_printable(out, text_at(finding, "message"));
	json_array_foreach (name_hosts ? json_object_get(finding, "hosts") : NULL, i, host) {
		g_string_append(out, i ? ", " : "; worst on ");
		tally_text_append_printable(out, json_string_value(host));
	}
	g_string_append_c(out, '\n');
}

void tally_audit_describe(GString *out, const json_t *audit)
{
	const json_t *findings = json_object_get(audit, "findings"), *finding;
	size_t i;

	g_string_append_printf(out, "verdict: %s\n", text_at(audit, "verdict"));
	json_array_foreach (findings, i, finding) {
		const char *advice = text_at(finding, "advice");

		describe_finding(out, finding, json_object_get(audit, "coverage"));
		/* A row of like findings shares one line of advice. */
		if (g_strcmp0(advice, text_at(json_array_get(findings, i + 1), "advice")) != 0)
			g_string_append_printf(out, "    %s\n", advice);
	}
}
