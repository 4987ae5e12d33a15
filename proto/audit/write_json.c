/* An audit's result as JSON. */
#include <math.h>

#include "tally/audit/result.h"

static const char *const ending_names[TALLY_ENDINGS] = {
	[TALLY_ENDING(ROOT)] = "root",
	[TALLY_ENDING(NO_USER_STACK)] = "no_user_stack",
	[TALLY_ENDING(NOT_WANTED)] = "not_wanted",
	[TALLY_ENDING(MISSING)] = "missing",
	[TALLY_ENDING(COPY_END)] = "copy_end",
	[TALLY_ENDING(DEPTH)] = "depth",
	[TALLY_ENDING(NO_RULE)] = "no_rule",
	[TALLY_ENDING(NO_FILE)] = "no_file",
	[TALLY_ENDING(BAD_FRAME)] = "bad_frame",
	[TALLY_ENDING(FILE_TIMEOUT)] = "file_timeout",
	[TALLY_ENDING(FILE_LIMIT)] = "file_limit",
	[TALLY_ENDING(INDEX_LIMIT)] = "index_limit",
	[TALLY_ENDING(OTHER_STACK)] = "other_stack",
	[TALLY_ENDING(WOKE)] = "woke",
	[TALLY_ENDING(LANGUAGE_ROOT)] = "language_root",
};

/* Rounded, so that the order in which hosts were added does not show. null for NaN. */
static json_t *share_json(double share)
{
	return tally_json_real(round(share * 1e6) / 1e6);
}

static void set_figures(json_t *object, const struct tally_event_result *event, int first, int last)
{
	for (int i = first; i <= last; i++)
		json_object_set_new(object, tally_figure_name(i),
				    event->figures[i].known
					    ? tally_json_sum(event->figures[i].value)
					    : json_null());
}

/* An object of those figures, or null if the first is unknown. */
static json_t *figures_json(const struct tally_event_result *event, int first, int last)
{
	json_t *object = event->figures[first].known ? json_object() : NULL;

	if (!object)
		return json_null();
	set_figures(object, event, first, last);
	return object;
}

static json_t *stacks_json(const struct tally_event_result *event)
{
	json_t *stacks = figures_json(event, FIGURE_COMPLETE, FIGURE_MISSING);

	if (json_is_null(stacks))
		return stacks;

	json_t *endings = json_object();

	for (int i = 0; i < TALLY_ENDINGS; i++)
		if (event->endings[i])
			json_object_set_new(endings, ending_names[i],
					    tally_json_sum(event->endings[i]));
	json_object_set_new(stacks, "endings", endings);
	return stacks;
}

static json_t *scheduler_json(const struct tally_event_result *event)
{
	return json_pack("{s{so so} s{so so}}", "running", "sampled_ns",
			 tally_json_sum(event->sampled_running_ns), "scheduler_ns",
			 tally_json_sum(event->scheduler_running_ns), "runnable", "sampled_ns",
			 tally_json_sum(event->sampled_runnable_ns), "scheduler_ns",
			 tally_json_sum(event->scheduler_runnable_ns));
}

static json_t *event_json(const struct tally_event_result *event)
{
	json_t *object =
		json_pack("{so sI ss so}", "event", tally_json_text(event->event), "group",
			  (json_int_t)event->group, "state", tally_counter_state_name(event->state),
			  "problem", tally_json_text(event->problem));

	json_object_set_new(object, "weight_unit", tally_json_text(event->weight_unit));
	set_figures(object, event, FIGURE_COUNT, FIGURE_SCALED);
	json_object_set_new(object, "spread", share_json(event->spread));
	set_figures(object, event, FIGURE_ENABLED_NS, FIGURE_RUNNING_NS);
	if (event->has_amount) {
		json_object_set_new(object, "amount", tally_json_real(event->amount));
		json_object_set_new(object, "unit", tally_json_text(event->pmu_unit));
	}
	json_object_set_new(object, "samples", figures_json(event, FIGURE_KEPT, FIGURE_DROPPED));
	json_object_set_new(object, "ledger",
			    figures_json(event, FIGURE_LEDGER, TALLY_FIGURES - 1));
	json_object_set_new(object, "stacks", stacks_json(event));
	json_object_set_new(object, "period",
			    figures_json(event, FIGURE_PERIOD_MIN, FIGURE_PERIOD_MAX));
	set_figures(object, event, FIGURE_THROTTLES, FIGURE_THROTTLED_NS);
	if (event->is_wall_clock) {
		json_object_set_new(object, "looks", tally_json_sum(event->looks));
		json_object_set_new(object, "scheduler", scheduler_json(event));
	}
	return object;
}

static json_t *metric_json(const TallyAuditResult *result, const struct tally_ratio *ratio)
{
	const struct tally_event_result *numerator = &result->events[ratio->numerator];
	ptrdiff_t below = tally_ratio_denominator(ratio);

	return json_pack("{ss ss so sb so so sI so}", "name", ratio->kind->name, "description",
			 ratio->kind->description, "value", tally_json_real(ratio->value),
			 "is_share", ratio->kind->is_share, "numerator",
			 tally_json_text(numerator->event), "denominator",
			 tally_json_text(below < 0 ? NULL : result->events[below].event),
			 "position", (json_int_t)ratio->numerator, "group",
			 ratio->one_group ? json_integer(numerator->group) : json_null());
}

static json_t *findings_json(const GArray *findings)
{
	json_t *list = json_array();

	for (size_t i = 0; i < findings->len; i++) {
		const struct tally_finding *finding =
			&g_array_index(findings, struct tally_finding, i);
		json_t *hosts = json_array();

		for (char **host = finding->hosts; host && *host; host++)
			json_array_append_new(hosts, tally_json_text(*host));
		json_array_append_new(
			list,
			json_pack("{ss ss so so ss so so so}", "code", finding->code, "severity",
				  finding->verdict == VERDICT_SOUND ? "note" : "warning", "event",
				  tally_json_text(finding->event), "message",
				  tally_json_text(finding->message), "advice", finding->advice,
				  "share", share_json(finding->share), "hosts", hosts, "host_count",
				  tally_json_sum(finding->n_hosts)));
	}
	return list;
}

static json_t *coverage_json(const struct tally_coverage_result *coverage)
{
	json_t *worst = json_array();

	for (size_t i = 0; i < coverage->n_worst; i++) {
		const struct tally_audit_coverage *host = &coverage->worst[i];

		json_array_append_new(
			worst,
			json_pack("{so so so so sb}", "host", tally_json_text(host->host),
				  "expected_ns", tally_json_sum(host->expected_ns), "covered_ns",
				  tally_json_sum(host->covered_ns), "batches_missing",
				  tally_json_sum(host->batches_missing), "silent", host->silent));
	}
	return json_pack("{so so so so so so so}", "hosts", tally_json_sum(coverage->hosts),
			 "expected_ns", tally_json_sum(coverage->expected_ns), "covered_ns",
			 tally_json_sum(coverage->covered_ns), "share",
			 share_json(coverage->expected_ns
					    ? (double)coverage->covered_ns / coverage->expected_ns
					    : NAN),
			 "batches_missing", tally_json_sum(coverage->batches_missing),
			 "silent_hosts", tally_json_sum(coverage->silent_hosts), "worst", worst);
}

json_t *tally_audit_write_json(const TallyAuditResult *result)
{
	json_t *events = json_array(), *metrics = json_array();

	for (size_t i = 0; i < result->n_events; i++)
		json_array_append_new(events, event_json(&result->events[i]));
	for (size_t i = 0; i < result->metrics->len; i++)
		json_array_append_new(metrics,
				      metric_json(result, &g_array_index(result->metrics,
									 struct tally_ratio, i)));
	return json_pack("{ss so so so so*}", "verdict", tally_verdict_name(result->verdict),
			 "findings", findings_json(result->findings), "events", events, "metrics",
			 metrics, "coverage",
			 result->coverage.hosts ? coverage_json(&result->coverage) : NULL);
}

json_t *tally_runs_write_json(const TallyRunsResult *result)
{
	json_t *runs = json_array();

	for (size_t i = 0; i < result->n_runs; i++)
		json_array_append_new(runs, tally_audit_write_json(result->runs[i]));
	return json_pack("{so ss so}", "runs", runs, "verdict", tally_verdict_name(result->verdict),
			 "findings", findings_json(result->findings));
}
