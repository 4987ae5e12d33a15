#include "collector/query/profile.h"

#include "collector/query/merge.h"
#include "collector/query/pruned.h"
#include "tally/profile/prune.h"

/* Lines are read sample by sample. Past this, they come only to a query that insists. */
#define MAX_SAMPLES_FOR_LINES 10000000

static bool is_pruned(const TallyProfile *profile)
{
	return tally_profile_tree_error(profile, SIDE_MAIN, VALUE_SAMPLES) ||
	       tally_profile_tree_error(profile, SIDE_MAIN, VALUE_WEIGHT);
}

static bool has_lens(const struct profile_options *options)
{
	return tally_lens_groups_files(options->lens) || tally_lens_has_patterns(options->lens);
}

/* A pruned branch no longer says which of its native frames had a language's under them. */
static void show_frames(Profile *result, const struct profile_options *options)
{
	bool can_choose = tally_profile_has_language(result->merged) && !is_pruned(result->merged);

	result->frames =
		can_choose && options->prefers_language ? FRAMES_LANGUAGE : options->frames;
	tally_profile_show_frames(result->merged, result->frames);
}

/* Merges every side into a new profile. With `compare`, also finds what changed between them. */
static bool merge_sides(Profile *result, const struct profile_options *options,
			enum merge_detail detail, bool compare, GError **error)
{
	g_autoptr(Symbolizer) symbolizer = NULL;

	g_clear_pointer(&result->merged, tally_profile_free);
	result->merged = tally_profile_new();
	tally_profile_set_lens(result->merged, options->lens);
	if (options->located)
		tally_profile_set_located(result->merged);
	result->has_lines = detail == MERGE_LINES;
	symbolizer = symbolizer_new(result->merged);
	for (size_t side = 0; side < result->n_sides; side++)
		if (!merge_stacks_and_losses(symbolizer, side, &result->answers[side],
					     (struct merge_options){ detail, options->by }, error))
			return false;
	for (size_t side = 0; side < result->n_sides; side++)
		result->wholes[side] = tally_profile_total(result->merged, side, options->value);
	show_frames(result, options);
	tally_profile_apply_lens(result->merged);
	return !compare || diff_compare(&result->diff, symbolizer, result->answers, options->value,
					result->frames, &options->diff, error);
}

/* An import counts bytes or objects as its samples, which say nothing of its size. */
static bool is_too_large_for_lines(const Answer *answer)
{
	return !answer->selection->query.only_imports &&
	       source_list_total(answer->sources, answer->event).sum[SUM_KEPT] >
		       MAX_SAMPLES_FOR_LINES;
}

/* The whole range has lines or none of it has. Half of the time is left for functions. */
static bool try_lines(Profile *result, const struct profile_options *options, Selection *selection,
		      GError **error)
{
	int64_t *deadline_ns = &selection->query.deadline_ns, whole_ns = *deadline_ns;
	g_autoptr(GError) failure = NULL;

	if (is_too_large_for_lines(&result->answers[SIDE_MAIN])) {
		result->no_lines = g_strdup_printf(
			"the selected hosts have over %s samples in the range\n"
			"  ask for fewer hosts or a shorter range, or add detail=lines",
			tally_digits_grouped(MAX_SAMPLES_FOR_LINES).text);
		return true;
	}
	if (whole_ns)
		*deadline_ns -= (whole_ns - tally_monotonic_ns()) / 2;
	merge_sides(result, options, MERGE_LINES, false, &failure);
	*deadline_ns = whole_ns;
	if (!failure)
		return true;
	if (failure->code != TALLY_ERROR_EXPIRED && failure->code != TALLY_ERROR_MEMORY_LIMIT &&
	    failure->code != TALLY_ERROR_TIMEOUT) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	result->no_lines = g_strdup(failure->message);
	result->lines_expired = failure->code == TALLY_ERROR_EXPIRED;
	return true;
}

static bool merge(Profile *result, const struct profile_options *options, Selection *selection,
		  GError **error)
{
	/* A view is made from the stacks, and so needs them all. So does a lens. */
	bool may_prune = options->may_prune && !options->function && options->view == VIEW_CALLS &&
			 options->frames == FRAMES_ALL && !has_lens(options);

	if (result->n_sides == 1 && options->prefers_lines && !options->lines &&
	    !tally_lens_groups_files(options->lens)) {
		if (!try_lines(result, options, selection, error))
			return false;
		if (!result->no_lines)
			return true;
	}
	if (result->n_sides == 1)
		return merge_sides(result, options,
				   options->lines ? MERGE_LINES
				   : may_prune	  ? MERGE_PRUNED
						  : MERGE_FUNCTIONS,
				   false, error);
	/* Lines move from one build to the next, so changes are always those of functions. */
	return merge_sides(result, options, MERGE_FUNCTIONS, true, error) &&
	       (!options->lines || merge_sides(result, options, MERGE_LINES, false, error));
}

static bool make_view(const Selection *selection, const TallyProfile *from, enum tally_view view,
		      const char *function, TallyProfile **made, GError **error)
{
	/* The rest of the memory is for the profile that it is made from, and for drawing it. */
	*made = tally_profile_view(from, view, function, selection->query.max_bytes / 3,
				   selection->query.deadline_ns);
	return selection_check(selection, *made ? 0 : SIZE_MAX, error);
}

static bool make_views(Profile *result, const struct profile_options *options, GError **error)
{
	const Selection *selection = result->answers[SIDE_MAIN].selection;

	if (options->function && !make_view(selection, result->merged, VIEW_CALLS,
					    options->function, &result->filtered, error))
		return false;
	result->stacks = result->filtered ?: result->merged;
	if (options->view != VIEW_CALLS && !make_view(selection, result->stacks, options->view,
						      options->function, &result->viewed, error))
		return false;
	result->tree = result->viewed ?: result->stacks;
	return true;
}

static bool have_same_sources(const Selection *a, const Selection *b)
{
	return g_str_equal(a->match_text ?: "", b->match_text ?: "") &&
	       g_strv_equal(a->query.captures, b->query.captures);
}

/* Tells each side's audit what that side shows. */
static void describe_sides(Profile *result)
{
	const Answer *answers = result->answers;

	for (size_t side = 0; side < result->n_sides; side++) {
		tally_audit_set_profiled(answers[side].auditing, answers[side].event);
		if (!measure_is_level(answers[side].measure))
			tally_audit_set_shown(
				answers[side].auditing,
				tally_profile_kept(result->stacks, side, VALUE_SAMPLES),
				tally_profile_kept(result->stacks, side, VALUE_WEIGHT));
	}
	if (result->n_sides == 1)
		return;

	const Selection *selection = answers[SIDE_MAIN].selection,
			*base = answers[SIDE_BASE].selection;
	struct tally_ranges range = selection_ranges(selection),
			    base_range = selection_ranges(base);

	tally_audit_note_sides(answers[SIDE_MAIN].auditing, &range, &base_range,
			       have_same_sources(selection, base));
}

bool profile_query(Profile *result, Selection *selection, Selection *base,
		   const struct profile_options *options, GError **error)
{
	Selection *selections[TALLY_SIDES] = { selection, base };
	size_t n_sides = result->n_sides = base ? TALLY_SIDES : 1;

	tally_lens_set_deadline(options->lens, selection->query.deadline_ns);
	if (options->may_trim && !base && !has_lens(options) &&
	    !pruned_trim(selection, &result->trimmed, error))
		return false;
	for (size_t side = 0; side < n_sides; side++) {
		if (!answer_begin(&result->answers[side], selections[side], error))
			return false;
	}
	if (options->by)
		answer_check_labels(&result->answers[SIDE_MAIN], "by", options->by);
	if (!merge(result, options, selection, error) || !make_views(result, options, error))
		return false;
	describe_sides(result);
	for (size_t side = 0; side < n_sides; side++) {
		Answer *answer = &result->answers[side];

		if (!answer_unfiltered_total(answer, options->value, result->wholes[side],
					     &result->wholes[side], error) ||
		    !answer_finish(answer,
				   !tally_profile_total(result->stacks, side, VALUE_SAMPLES) &&
					   !tally_profile_total(result->stacks, side, VALUE_WEIGHT),
				   error))
			return false;
	}
	return true;
}

static void set_data_times(const Answer *answer, struct tally_render *render)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct tally_range));
	u128 covered_ns = 0;

	for (size_t i = 0; i < answer->sources->items->len; i++) {
		const struct source_info *source = answer->sources->items->pdata[i];
		const struct reading *reading = source_info_find_reading(source, answer->event);

		if (!reading || source->left_out)
			continue;
		g_array_append_vals(ranges,
				    &(struct tally_range){ reading->facts.low[LOW_START_NS],
							   reading->facts.high[HIGH_END_NS] },
				    1);
		covered_ns += reading->facts.sum[SUM_COVERED_NS];
	}
	tally_render_set_data(render, (struct tally_range *)ranges->data, ranges->len);
	/* A source may have gaps between its first window and its last. */
	render->duration_ns = MIN((u128)render->duration_ns, covered_ns);
}

void profile_describe(const Profile *result, struct tally_render *render, GString *note)
{
	set_data_times(&result->answers[SIDE_MAIN], render);
	if (result->no_lines)
		g_string_append_printf(note, "no frame has a line: %s\n", result->no_lines);
	else if (result->has_lines)
		tally_profile_note_missing_lines(note, result->stacks);
}

void profile_clear(Profile *result)
{
	g_clear_pointer(&result->no_lines, g_free);
	for (int side = 0; side < TALLY_SIDES; side++)
		answer_clear(&result->answers[side]);
	tally_diff_clear(&result->diff);
	g_clear_pointer(&result->merged, tally_profile_free);
	g_clear_pointer(&result->filtered, tally_profile_free);
	g_clear_pointer(&result->viewed, tally_profile_free);
}
