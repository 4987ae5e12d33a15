#include "collector/ingest/expansion.h"

#include "tally/base/error.h"

/* A real batch's text is up to a few times its size. */
#define ALLOWANCE_BYTES (16 * MIB)
#define MAX_RATIO 16
#define MAX_TEXT_BYTES (64 * MIB)

struct spelling {
	const TallyBatch *batch;
	size_t bytes, max_bytes;
	uint16_t *last_reading; /* for each label set, the last one that used it, from 1 */
};

static void spell_functions(struct spelling *spelling)
{
	const TallyBatch *batch = spelling->batch;

	for (size_t i = 0; i < batch->n_functions && spelling->bytes <= spelling->max_bytes; i++) {
		const struct tally_function *function = &batch->functions[i];

		spelling->bytes += strlen(function->name) + strlen(function->source_file) +
				   strlen(function->file) + strlen(function->build_id) +
				   strlen(function->mapping.path ?: "");
	}
}

/* Each event has a series of its own for a label set. */
static void spell_series(struct spelling *spelling, size_t reading, uint32_t label_set)
{
	const struct tally_label_set *set = &spelling->batch->label_sets[label_set];

	if (spelling->last_reading[label_set] == reading + 1 ||
	    spelling->bytes > spelling->max_bytes)
		return;
	spelling->last_reading[label_set] = reading + 1;
	spelling->bytes += spelling->batch->message->readings[reading]->event.len;
	for (size_t i = 0; i < set->n_labels; i++)
		spelling->bytes += strlen(set->labels[i].name) + strlen(set->labels[i].value);
}

bool expansion_measure(const TallyBatch *batch, size_t *bytes, GError **error)
{
	size_t size = g_bytes_get_size(batch->packed);
	g_autofree uint16_t *last_reading = g_new0(uint16_t, batch->n_label_sets);
	struct spelling spelling = { batch, 0,
				     MIN(ALLOWANCE_BYTES + MAX_RATIO * size, MAX_TEXT_BYTES),
				     last_reading };

	spell_functions(&spelling);
	for (size_t i = 0; i < batch->message->n_readings; i++) {
		const Tally__Reading *reading = batch->message->readings[i];

		for (size_t row = 0; row < batch->samples[i].n_rows; row++)
			spell_series(&spelling, i, batch->samples[i].rows[row].label_set);
		/* Counters of all events share one series. */
		for (size_t row = 0; row < reading->n_counter_label_set; row++)
			if (!last_reading[reading->counter_label_set[row]])
				spell_series(&spelling, i, reading->counter_label_set[row]);
	}
	*bytes = MAX(size, spelling.bytes);
	return spelling.bytes <= spelling.max_bytes ||
	       tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "its names and labels take more than %zu MiB once each function and "
			  "series has its own copy\n  use shorter windows, or shorter names",
			  spelling.max_bytes / MIB);
}
