#include "collector/query/diff.h"

#include "collector/query/clusters.h"

static const char *const side_names[] = { [SIDE_MAIN] = "selection", [SIDE_BASE] = "base" };

static void add_facts(struct tally_diff_input *input, enum tally_side side, const Answer *answer,
		      enum tally_value value)
{
	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *source = answer->sources->items->pdata[i];
		const struct reading *reading = source_info_find_reading(source, answer->event);

		if (reading && !source->left_out)
			tally_diff_input_add_facts(input, side, &reading->facts, value);
	}
}

/* Whether it is a finished measurement of a command or a process, as `record` makes them. */
static bool is_whole_run(const struct source_info *source, const struct tally_facts *facts)
{
	return facts->flags & TALLY_FLAG(PER_TASK) && facts->sum[SUM_ENDS] &&
	       facts->low[LOW_WINDOW] == 1 &&
	       !g_str_equal(source->identity.capture, DEFAULT_CAPTURE);
}

static bool is_recording(const Answer *answer)
{
	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *source = answer->sources->items->pdata[i];
		const struct reading *reading = source_info_find_reading(source, answer->event);

		if (reading && !is_whole_run(source, &reading->facts))
			return false;
	}
	return true;
}

/* Fails if the sides cannot have costs that compare. */
static bool check_costs(const Answer *answers, enum tally_value value, const char *per,
			GError **error)
{
	const char *unit = answers[SIDE_MAIN].measure.unit,
		   *base_unit = answers[SIDE_BASE].measure.unit;

	for (int side = 0; side < TALLY_SIDES; side++) {
		struct tally_facts facts =
			source_list_total(answers[side].sources, answers[side].event);

		if (measure_is_level(answers[side].measure))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"%s is a level, which has no cost over time\n  use basis=share",
				answers[side].event);
		if (!facts.sum[SUM_WINDOWS])
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the %s has no data, and so no cost\n  widen its range "
					  "or its match",
					  side_names[side]);
		if (!facts.sum[SUM_COVERED_NS] && g_strcmp0(per, TALLY_PER_RUN) != 0)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the %s has no duration\n  use basis=share, or per=run "
					  "to take each import as one run",
					  side_names[side]);
	}
	return value == VALUE_SAMPLES || g_strcmp0(unit, base_unit) == 0 ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the selection is in %s and the base in %s, so their costs do not "
			  "compare\n  use basis=share",
			  unit ?: "no unit", base_unit ?: "no unit");
}

/* Leaves `*per` NULL if shares are to be compared. */
static bool choose_per(const char **per, const Answer *answers, enum tally_value value,
		       const struct diff_options *options, GError **error)
{
	bool insists = options->basis == BASIS_COST || options->per;

	if (options->basis == BASIS_SHARE)
		return !options->per || tally_fail(error, TALLY_ERROR_INVALID,
						   "per= divides costs, and basis=share has none\n "
						   " leave one of them out");
	if (!check_costs(answers, value, options->per, insists ? error : NULL))
		return !insists;
	*per = options->per
		       ?: is_recording(&answers[SIDE_MAIN]) && is_recording(&answers[SIDE_BASE])
			  ? TALLY_PER_RUN
			  : TALLY_PER_HOST_SECOND;
	return true;
}

bool diff_compare(TallyDiff *diff, Symbolizer *symbolizer, const Answer answers[TALLY_SIDES],
		  enum tally_value value, enum tally_frames frames,
		  const struct diff_options *options, GError **error)
{
	const TallyProfile *profile = symbolizer_profile(symbolizer);
	g_auto(TallyClusters) hosts = { 0 }, times = { 0 };
	struct tally_diff_input input = { &hosts, &times, .unit = answers[SIDE_MAIN].measure.unit };

	if (options->skip)
		return true;
	if (!choose_per(&input.per, answers, value, options, error))
		return false;
	input.by_runs = input.per &&
			(g_str_equal(input.per, TALLY_PER_RUN) ||
			 (is_recording(&answers[SIDE_MAIN]) && is_recording(&answers[SIDE_BASE])));
	tally_diff_begin(diff, profile, value);

	struct cluster_query query = {
		answers, symbolizer, diff, frames, input.per, input.by_runs
	};

	if (!clusters_read(&hosts, &times, &query, error))
		return false;
	for (int side = 0; side < TALLY_SIDES; side++) {
		input.n_hosts[side] = query.n_hosts[side];
		if (!measure_is_level(answers[side].measure))
			add_facts(&input, side, &answers[side], value);
	}
	tally_diff_test(diff, profile, &input);
	return true;
}
