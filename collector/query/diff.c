#include "collector/query/diff.h"

#include "collector/query/clusters.h"
#include "tally/profile/costs.h"

static void fill_side(GArray *changes, const TallyProfile *profile, enum tally_side side,
		      enum tally_value value)
{
	g_autofree struct tally_cost *costs = tally_profile_costs(profile, side, value);
	g_autofree struct tally_cost *samples = tally_profile_costs(profile, side, VALUE_SAMPLES);

	for (size_t name = 0; name < changes->len; name++) {
		struct tally_share_change *of =
			g_array_index(changes, struct tally_change, name).of;

		of[MEASURE_SELF].values[side] = costs[name].self;
		of[MEASURE_TOTAL].values[side] = costs[name].total;
		of[MEASURE_SELF].samples += samples[name].self;
		of[MEASURE_TOTAL].samples += samples[name].total;
	}
}

static int compare_samples(const void *left, const void *right, void *context)
{
	const struct tally_change *a = left, *b = right;
	const struct tally_name *names = context;

	return COMPARE(b->of[MEASURE_TOTAL].samples, a->of[MEASURE_TOTAL].samples)
		       ?: tally_name_compare(&names[a->id], &names[b->id]);
}

/* One change for each function, with its name's index for an id, and the most samples first. */
static GArray *list_changes(const TallyProfile *profile, enum tally_value value)
{
	size_t n_names, kept = 0;
	const struct tally_name *names = tally_profile_names(profile, &n_names);
	GArray *changes =
		g_array_set_size(g_array_new(false, true, sizeof(struct tally_change)), n_names);
	struct tally_change *all = (struct tally_change *)changes->data;

	for (int side = 0; side < TALLY_SIDES; side++)
		fill_side(changes, profile, side, value);
	for (size_t name = 0; name < n_names; name++) {
		const u128 *totals = all[name].of[MEASURE_TOTAL].values;

		if (names[name].kind == KIND_PROCESS || (!totals[SIDE_MAIN] && !totals[SIDE_BASE]))
			continue;
		all[kept] = all[name];
		all[kept].skip_test = tally_name_is_loss(&names[name]);
		all[kept++].id = name;
	}
	g_array_sort_with_data(g_array_set_size(changes, kept), compare_samples, (void *)names);
	return changes;
}

static void function_change_clear(void *change)
{
	g_free(((struct function_change *)change)->name);
}

static GArray *name_changes(const TallyProfile *profile, const GArray *changes, size_t limit)
{
	GArray *named = g_array_new(false, false, sizeof(struct function_change));
	size_t n_names;
	const struct tally_name *names = tally_profile_names(profile, &n_names);

	g_array_set_clear_func(named, function_change_clear);
	for (size_t i = 0; i < MIN(changes->len, limit); i++) {
		const struct tally_change *change = &g_array_index(changes, struct tally_change, i);
		struct function_change row = { g_strdup(names[change->id].text),
					       names[change->id].kind, *change };

		g_array_append_val(named, row);
	}
	return named;
}

/* Tells the test what one side's sources measured and its profile may lack. */
static void set_missing(struct tally_diff_input *input, const TallyProfile *profile,
			enum tally_side side, const Answer *answer, enum tally_value value)
{
	u128 drawn = input->totals[side] - tally_profile_kept(profile, side, value);

	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *source = answer->sources->items->pdata[i];

		for (size_t r = 0; !source->left_out && r < source_info_n_readings(source); r++) {
			const struct reading *reading = source_info_reading(source, r);
			const u128 *sum = reading->facts.sum;

			if (!reading->primary)
				continue;

			struct tally_doubt doubt = tally_facts_doubt(&reading->facts);
			double per_weight =
				value == VALUE_WEIGHT
					? 1
					: (double)sum[SUM_KEPT] / MAX(sum[SUM_KEPT_WEIGHT], 1);

			input->missing[side] += doubt.unsampled * per_weight;
			input->misplaced[side] += doubt.misplaced * per_weight;
			for (int loss = 0; loss < TALLY_LOSSES; loss++)
				input->missing[side] +=
					tally_loss_value(&reading->facts, loss, value);
		}
	}
	input->undrawn[side] = MAX(input->missing[side] - (double)drawn, 0);
}

bool diff_compare(Diff *diff, Symbolizer *symbolizer, const Answer answers[TALLY_SIDES],
		  enum tally_value value, enum tally_frames frames, size_t limit, GError **error)
{
	const TallyProfile *profile = symbolizer_profile(symbolizer);
	g_autoptr(GArray) changes = list_changes(profile, value);
	struct cluster_query query = { answers, symbolizer, value, frames };
	g_auto(TallyClusters) hosts = { 0 }, times = { 0 };
	struct tally_diff_input input = { &hosts, &times };
	g_autofree uint32_t *index_of_name = NULL;

	tally_profile_names(profile, &query.n_names);
	query.index_of_name = index_of_name = g_new(uint32_t, query.n_names);
	for (size_t name = 0; name < query.n_names; name++)
		index_of_name[name] = TALLY_NO_SLOT;
	query.n_functions = tally_diff_count_testable(changes);
	for (size_t i = 0; i < query.n_functions; i++)
		index_of_name[g_array_index(changes, struct tally_change, i).id] = i;
	if (!clusters_by_host(&hosts, &query, error) || !clusters_by_time(&times, &query, error))
		return false;
	for (int side = 0; side < TALLY_SIDES; side++) {
		input.totals[side] = tally_profile_total(profile, side, value);
		input.effective_samples[side] =
			tally_profile_effective_samples(profile, side, value)
				?: (double)tally_profile_total(profile, side, VALUE_SAMPLES);
		if (!measure_is_level(answers[side].measure))
			set_missing(&input, profile, side, &answers[side], value);
	}
	diff->summary = tally_diff_test(changes, &input);
	diff->changes = name_changes(profile, changes, limit);
	return true;
}

void diff_clear(Diff *diff)
{
	g_clear_pointer(&diff->changes, g_array_unref);
}
