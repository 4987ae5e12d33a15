#include <math.h>

#include "agent/cli/doctor/trial.h"
#include "tally/profile/batches.h"
#include "tally/profile/costs.h"

/* Some samples are of the calls that start and end the work. */
#define MIN_IN_LOOP 0.95
#define TOPDOWN_METRIC "topdown_"

#define GROUPED(number) tally_digits_grouped((i128)(number)).text

/* The first warning that a healthy kernel would not give, or NULL. */
static const char *find_objection(const TallyAuditResult *audit)
{
	static const char *const harmless[] = { "multiplexed", "samples_lost", "stacks_missing",
						"symbols_missing", NULL };

	for (size_t i = 0; i < audit->findings->len; i++) {
		const struct tally_finding *finding =
			&g_array_index(audit->findings, struct tally_finding, i);

		if (finding->verdict != VERDICT_SOUND && !g_strv_contains(harmless, finding->code))
			return finding->message;
	}
	return NULL;
}

static double figure(const struct tally_event_result *event, enum tally_figure which)
{
	return event->figures[which].known ? (double)event->figures[which].value : 0;
}

static void describe_answer(const struct trial *trial, GString *out)
{
	if (!trial->answer) {
		g_string_assign(out, "samples that add up to the CPU time");
		return;
	}
	g_string_printf(out, "%s %s", GROUPED(trial->answer), trial->unit);
	if (trial->tolerance)
		g_string_append_printf(out, " within %g%%", 100 * trial->tolerance);
	for (size_t i = 0; i < G_N_ELEMENTS(trial->periods) && trial->periods[i]; i++)
		g_string_append_printf(out, "%s%s", i ? " and " : ", in ",
				       GROUPED(trial->answer / trial->periods[i]));
	g_string_append(out, trial->periods[0] ? " samples" : "");
	g_string_append(out, trial->repeats ? " each time" : "");
}

/* Held against the known answer, and not the count, so that it does not rest on the audit. */
static void judge_samples(const struct trial *trial, const TallyAuditResult *audit,
			  struct outcome *outcome)
{
	double all_lost = 0;

	for (size_t i = 0; i < MIN(audit->n_events, G_N_ELEMENTS(trial->periods)); i++) {
		double kept = figure(&audit->events[i], FIGURE_KEPT);
		double lost = figure(&audit->events[i], FIGURE_LOST);
		double due = trial->answer / trial->periods[i];

		g_string_append_printf(outcome->measured, "%s%s", i ? " and " : ", in ",
				       GROUPED(kept));
		outcome->wrong |=
			!kept || (due && fabs(kept + lost - due) > trial->tolerance * due);
		all_lost += lost;
	}
	g_string_append(outcome->measured, " samples");
	if (all_lost)
		g_string_append_printf(outcome->measured, " kept and %s lost", GROUPED(all_lost));
}

void judge_counts(const struct trial *trial, const SubjectRun *run, struct outcome *outcome)
{
	const TallyAuditResult *audit = run->audit;
	double least = INFINITY, most = 0;

	describe_answer(trial, outcome->expected);
	for (size_t i = trial->first_known; i < audit->n_events; i++) {
		least = fmin(least, figure(&audit->events[i], FIGURE_SCALED));
		most = fmax(most, figure(&audit->events[i], FIGURE_SCALED));
	}
	if (!trial->answer)
		g_string_append_printf(outcome->measured, "%.1f ms", most / NS_PER_MS);
	else
		g_string_append(outcome->measured, GROUPED(least));
	if (most > least)
		g_string_append_printf(outcome->measured, " to %s", GROUPED(most));
	if (trial->periods[0])
		judge_samples(trial, audit, outcome);
	for (size_t i = 0; trial->first_known && i < audit->metrics->len; i++) {
		const struct tally_ratio *ratio =
			&g_array_index(audit->metrics, struct tally_ratio, i);

		g_string_append_printf(outcome->measured, ", at %.2f %s", ratio->value,
				       ratio->kind->description);
	}
	outcome->objection = find_objection(audit);
	outcome->wrong |= trial->answer && fmax(most - trial->answer, trial->answer - least) >
						   trial->tolerance * trial->answer;
}

void judge_stacks(const struct trial *trial, const SubjectRun *run, struct outcome *outcome)
{
	const struct tally_event_result *event = &run->audit->events[0];
	g_autoptr(TallyProfile) profile = tally_profile_new();
	double count = figure(event, FIGURE_COUNT), missing = figure(event, FIGURE_MISSING);
	double with = figure(event, FIGURE_COMPLETE) + figure(event, FIGURE_TRUNCATED), selves = 0;
	size_t n_names;

	for (unsigned i = 0; i < run->batches->len; i++)
		tally_profile_add_batch(profile, run->batches->pdata[i], event->event);

	g_autofree struct tally_cost *costs = tally_profile_costs(profile, SIDE_MAIN, VALUE_WEIGHT);

	tally_profile_names(profile, &n_names);
	for (size_t i = 0; i < n_names; i++)
		selves += (double)costs[i].self;
	g_string_printf(outcome->expected,
			"%s %s or a few more, each in one function, with callers or without",
			GROUPED(trial->answer), trial->unit);
	g_string_append_printf(outcome->measured,
			       "%s, and %s in functions: %s with callers, %s without",
			       GROUPED(count), GROUPED(selves), GROUPED(with), GROUPED(missing));
	outcome->objection = find_objection(run->audit);
	outcome->wrong = count < trial->answer || count > (1 + trial->tolerance) * trial->answer ||
			 selves != count || with + missing + figure(event, FIGURE_LOST) != count;
}

void judge_leaves(const struct trial *trial, const SubjectRun *run, struct outcome *outcome)
{
	uint64_t loop = subject_loop_address();
	double all = 0, inside = 0;

	for (unsigned i = 0; i < run->batches->len; i++) {
		const TallyBatch *batch = run->batches->pdata[i];

		for (size_t row = 0; row < batch->samples[0].n_rows; row++) {
			const struct tally_sample *sample = &batch->samples[0].rows[row];
			uint32_t leaf = batch->nodes[sample->node].location;

			all += sample->count;
			if (sample->node &&
			    batch->locations[leaf].address - loop < SUBJECT_LOOP_BYTES)
				inside += sample->count;
		}
	}
	g_string_printf(outcome->expected,
			"%g%% of the samples or more at the loop's two instructions",
			100 * MIN_IN_LOOP);
	g_string_append_printf(outcome->measured, "%s of %s", GROUPED(inside), GROUPED(all));
	outcome->wrong = !all || inside < MIN_IN_LOOP * all;
}

/* A turn of the loop takes two slots, or one where the CPU fuses its instructions. */
void judge_topdown(const struct trial *trial, const SubjectRun *run, struct outcome *outcome)
{
	const TallyAuditResult *audit = run->audit;
	g_autoptr(GString) shares = g_string_new(NULL);
	double retired = NAN;

	for (size_t i = 0; i < audit->metrics->len; i++) {
		const struct tally_ratio *ratio =
			&g_array_index(audit->metrics, struct tally_ratio, i);

		g_string_append_printf(shares, ", %.1f%% %s", 100 * ratio->value,
				       ratio->kind->name + strlen(TOPDOWN_METRIC));
		outcome->wrong |= ratio->value > 1;
		if (g_str_equal(ratio->kind->name, TOPDOWN_METRIC "retiring"))
			retired = figure(&audit->events[ratio->numerator], FIGURE_SCALED);
	}
	g_string_printf(outcome->expected, "%s to %s %s within %g%%", GROUPED(trial->answer / 2),
			GROUPED(trial->answer), trial->unit, 100 * trial->tolerance);
	if (isnan(retired)) {
		outcome->obstacle = "this CPU gives no top-down metrics for one process";
		return;
	}
	g_string_append_printf(outcome->measured, "%s%s", GROUPED(retired), shares->str);
	outcome->wrong |= retired < (1 - trial->tolerance) * trial->answer / 2 ||
			  retired > (1 + trial->tolerance) * trial->answer;
}
