#include "tally/profile/batches.h"

#include "tally/profile/labels.h"

/* Where the names that a location is shown as are among all. Both are 0 until it has some. */
struct span {
	uint32_t start, end;
};

struct merger {
	TallyProfile *profile;
	const TallyBatch *batch;
	const struct tally_line_source *lines;
	uint32_t *function_names; /* 0 for not yet known */
	struct span *locations;
	GArray *names;
	GHashTable *source_labels; /* NULL unless samples keep their labels */
	uint32_t *label_sets;	   /* the profile's for each of the batch's; 0 for not yet known */
};

static struct span name_location(struct merger *merger, const struct tally_location *location)
{
	const struct tally_function *function = &merger->batch->functions[location->function];
	uint32_t *plain = &merger->function_names[location->function], start = merger->names->len;

	if (!*plain)
		*plain = tally_profile_function(merger->profile, function);
	if (merger->lines && (merger->lines->find || location->line)) {
		const GArray *frames = tally_location_lacks_source(function, location)
					       ? merger->lines->find(merger->lines->context,
								     function, location->address)
					       : NULL;
		struct tally_line_place place = { function,
						  *plain,
						  location->line,
						  location->inlined,
						  frames ? (void *)frames->data : NULL,
						  frames ? frames->len : 0,
						  location->address };

		tally_profile_name_lines(merger->profile, &place, merger->names);
	} else if (tally_profile_is_located(merger->profile)) {
		tally_profile_locate_function(merger->profile, function, *plain, merger->names);
	} else {
		g_array_append_val(merger->names, *plain);
	}
	return (struct span){ start, merger->names->len };
}

static uint32_t add_stack(struct merger *merger, const struct tally_sample *sample)
{
	const TallyBatch *batch = merger->batch;
	uint32_t node = tally_profile_stem(
		merger->profile,
		tally_label_set_value(&batch->label_sets[sample->label_set], TALLY_PROCESS_LABEL),
		tally_ending_marker(sample->ending));
	uint32_t locations[TALLY_MAX_STACK_DEPTH];
	size_t depth = 0;

	for (uint32_t at = sample->node; at; at = batch->nodes[at].parent)
		locations[depth++] = batch->nodes[at].location;
	while (depth--) {
		struct span *span = &merger->locations[locations[depth]];

		if (!span->end)
			*span = name_location(merger, &batch->locations[locations[depth]]);
		for (uint32_t i = span->start; i < span->end; i++)
			node = tally_profile_child(merger->profile, node,
						   g_array_index(merger->names, uint32_t, i));
	}
	return node;
}

static uint32_t labels_of(struct merger *merger, uint32_t label_set)
{
	if (merger->source_labels && !merger->label_sets[label_set]) {
		g_autofree char *text = tally_labels_text_of_sample(
			merger->source_labels, merger->batch->message->imported,
			&merger->batch->label_sets[label_set]);

		merger->label_sets[label_set] = tally_profile_labels(merger->profile, text);
	}
	return merger->label_sets[label_set];
}

bool tally_profile_add_selection(TallyProfile *profile, const TallySelection *selection,
				 const char *event, const struct tally_line_source *lines)
{
	const TallyBatch *batch = selection->batch;
	g_autofree uint32_t *function_names = g_new0(uint32_t, batch->n_functions + 1);
	g_autofree struct span *locations = g_new0(struct span, batch->n_locations + 1);
	g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint32_t));
	g_autofree uint32_t *label_sets = g_new0(uint32_t, batch->n_label_sets + 1);
	g_autoptr(GHashTable) source_labels =
		tally_profile_is_located(profile) ? tally_batch_source_labels(batch) : NULL;
	struct merger merger = { profile,   batch, lines,	  function_names,
				 locations, names, source_labels, label_sets };
	int reading = tally_batch_find_reading(batch->message, event);
	struct tally_facts facts;

	if (reading < 0)
		return false;
	for (size_t i = 0; i < batch->samples[reading].n_rows; i++) {
		const struct tally_sample *sample = &batch->samples[reading].rows[i];

		if (tally_selection_has(selection, sample))
			tally_profile_add_labelled(profile, SIDE_MAIN, add_stack(&merger, sample),
						   labels_of(&merger, sample->label_set),
						   sample->count, sample->weight);
	}
	tally_selection_facts(selection, reading, &facts);
	tally_profile_add_facts(profile, SIDE_MAIN, &facts);
	tally_facts_of(&facts, batch->message, reading, 0);
	tally_profile_add_losses(profile, SIDE_MAIN, &facts, selection->has_losses);
	return true;
}

bool tally_profile_add_batch(TallyProfile *profile, const TallyBatch *batch, const char *event)
{
	g_autofree TallySelection *all = tally_selection_new(batch, NULL);

	return tally_profile_add_selection(
		profile, all, event,
		tally_profile_is_located(profile) ? &(struct tally_line_source){ 0 } : NULL);
}
