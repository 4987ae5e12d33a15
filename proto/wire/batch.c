/* What is done with a batch that is already valid, and the rules for names in it. */
#include "tally/wire/batch.h"

#include "tally/base/selector.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"

GBytes *tally_batch_pack(const Tally__Batch *message)
{
	uint8_t *bytes = g_malloc(tally__batch__get_packed_size(message));

	return g_bytes_new_take(bytes, tally__batch__pack(message, bytes));
}

static void drop_samples(Tally__Reading *reading)
{
	reading->dropped += reading->kept;
	reading->dropped_weight += reading->kept_weight;
	reading->kept = reading->kept_weight = reading->unnamed_weight = 0;
	reading->weight_squares = 0;
	reading->n_endings = 0;
	reading->n_sample_node = reading->n_sample_context = reading->n_sample_cpu = 0;
	reading->n_sample_ending = reading->n_sample_count = reading->n_sample_weight = 0;
}

GBytes *tally_batch_pack_stub(const Tally__Batch *message)
{
	g_autofree Tally__Reading *readings = g_new(Tally__Reading, message->n_readings);
	g_autofree Tally__Reading **pointers = g_new(Tally__Reading *, message->n_readings);
	Tally__Batch stub = *message;

	for (size_t i = 0; i < message->n_readings; i++) {
		readings[i] = *message->readings[i];
		drop_samples(&readings[i]);
		pointers[i] = &readings[i];
	}
	stub.stub = true;
	stub.readings = pointers;
	stub.n_strings = stub.n_files = stub.n_contexts = 0;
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
	case TALLY_ENDING(NO_USER_STACK):
	case TALLY_ENDING(NOT_WANTED):
		return NULL;
	case TALLY_ENDING(MISSING):
		return "[no stack]";
	default:
		return "[truncated]";
	}
}

bool tally_label_is_reserved(const char *name)
{
	static const char *const names[] = { "host", "agent", "capture", NULL };

	return g_strv_contains(names, name) || tally_label_is_of_sample(name);
}

bool tally_label_check(const char *name, const char *value, GError **error)
{
	if (strlen(name) > TALLY_MAX_LABEL_BYTES || strlen(value) > TALLY_MAX_LABEL_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "label '%.40s' has a name or value of more than %d bytes", name,
				  TALLY_MAX_LABEL_BYTES);
	if (!*name || g_ascii_isdigit(*name) || name[strspn(name, NAME_CHARACTERS)])
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is not a label's name\n  use letters, digits and _, and no "
				  "digit first",
				  name);
	if (tally_label_is_reserved(name))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "Tally sets the label '%s' itself\n  choose another name", name);
	return true;
}

bool tally_capture_name_check(const char *name, GError **error)
{
	if (!*name || strlen(name) > TALLY_MAX_LABEL_BYTES ||
	    name[strspn(name, NAME_CHARACTERS ".-:")])
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%.60s' is not a capture's name\n  use 1 to %d letters, digits "
				  "and . _ - :",
				  name, TALLY_MAX_LABEL_BYTES);
	return true;
}
