/* What is done with a batch that is already valid, and the rules for names in it. */
#include "tally/wire/batch.h"

#include "tally/base/message.h"

GBytes *tally_batch_pack(const Tally__Batch *message)
{
	return tally_message_pack(&message->base, SIZE_MAX);
}

const char *tally_infer_unit(const char *event, u128 kept, u128 kept_weight)
{
	/* Weights that only repeat the numbers of samples are no time, whatever the event. */
	bool only_samples = kept && kept == kept_weight;

	return tally_event_is_clock(event) && !only_samples ? TALLY_UNIT_NS : TALLY_UNIT_COUNT;
}

struct tally_count tally_reading_count(const Tally__Reading *reading, size_t row)
{
#define COLUMN(name) .name = reading->n_counter_##name ? reading->counter_##name[row] : 0
	return (struct tally_count){ COLUMN(label_set),	 COLUMN(count),	   COLUMN(enabled_ns),
				     COLUMN(running_ns), COLUMN(estimate), COLUMN(unscheduled_ns),
				     COLUMN(sampled_ns) };
#undef COLUMN
}

u128 tally_reading_estimated_weight(const Tally__Reading *reading)
{
	u128 weight = 0;

	for (size_t i = 0; i < reading->n_estimated_weight; i++)
		weight += reading->estimated_weight[i];
	return weight;
}

/* Nothing is left to stand for the thinned samples, so they too are dropped for good. */
static void drop_samples(Tally__Reading *reading)
{
	reading->dropped += reading->kept;
	reading->dropped_weight += reading->kept_weight - tally_reading_estimated_weight(reading);
	reading->thinned_weight = reading->n_estimated_label_set = reading->n_estimated_weight = 0;
	reading->kept = reading->kept_weight = reading->unnamed_weight = 0;
	reading->overflowed = reading->overflowed_weight = 0;
	reading->weight_squares = 0;
	reading->n_endings = 0;
	reading->n_gap_label_set = reading->n_gap_cause = reading->n_gap_count = 0;
	reading->n_sample_node = reading->n_sample_context = reading->n_sample_cpu = 0;
	reading->n_sample_ending = reading->n_sample_count = reading->n_sample_weight = 0;
	reading->n_sample_label_set = reading->n_spread_label_set = reading->n_spread_squares = 0;
}

/* A builder puts labels' values first among the strings, so these are few. */
static size_t strings_of_labels(const Tally__Batch *message)
{
	size_t n = 0;

	for (size_t i = 0; i < message->n_label_values; i++)
		n = MAX(n, (size_t)message->label_values[i] + 1);
	return MIN(n, message->n_strings);
}

GBytes *tally_batch_pack_stub(const Tally__Batch *message)
{
	g_autofree Tally__Reading *readings = g_new(Tally__Reading, message->n_readings);
	g_autofree Tally__Reading **pointers = g_new(Tally__Reading *, message->n_readings);
	Tally__Batch stub = *message;
	bool counts_label_sets = false;

	for (size_t i = 0; i < message->n_readings; i++) {
		readings[i] = *message->readings[i];
		drop_samples(&readings[i]);
		pointers[i] = &readings[i];
		counts_label_sets |=
			readings[i].n_counter_label_set || readings[i].n_summed_label_sets;
	}
	stub.stub = true;
	stub.readings = pointers;
	if (!counts_label_sets)
		stub.n_label_values = 0;
	stub.n_strings = strings_of_labels(&stub);
	stub.n_files = stub.n_contexts = 0;
	stub.n_function_source_file = stub.n_function_start_line = 0;
	stub.n_location_line = stub.n_location_inlined = 0;
	stub.n_function_file = stub.n_function_start = stub.n_function_name = 0;
	stub.n_location_function = stub.n_location_offset = 0;
	stub.n_node_parent = stub.n_node_location = 0;
	return tally_batch_pack(&stub);
}

int tally_batch_find_reading(const Tally__Batch *message, const char *event)
{
	int first = -1;

	for (int i = 0; i < (int)message->n_readings; i++) {
		const Tally__Reading *reading = message->readings[i];

		if (!g_str_equal(tally_str(reading->event), event))
			continue;
		if (reading->flags & (TALLY_FLAG(SAMPLED) | TALLY_FLAG(GROUP_READ)))
			return i;
		if (first < 0)
			first = i;
	}
	return first;
}

const char *tally_ending_marker(Tally__Ending ending)
{
	switch (ending) {
	case TALLY_ENDING(ROOT):
	case TALLY_ENDING(LANGUAGE_ROOT):
	case TALLY_ENDING(NO_USER_STACK):
	case TALLY_ENDING(NOT_WANTED):
		return NULL;
	case TALLY_ENDING(MISSING):
		return "[no stack]";
	default:
		return "[truncated]";
	}
}

bool tally_capture_name_check(const char *name, GError **error)
{
	if (!*name || strlen(name) > TALLY_MAX_LABEL_BYTES ||
	    name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.-:")])
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%.60s' is not a capture's name\n  use 1 to %d letters, digits "
				  "and . _ - :",
				  name, TALLY_MAX_LABEL_BYTES);
	return true;
}
