#include "collector/store/admission.h"

bool admission_refuse(struct store_item *item, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_free(item->reason);
	item->reason = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	item->outcome = TALLY_OUTCOME(REJECTED);
	return false;
}

static bool check_count(struct store_item *item, const char *what, size_t count, size_t limit)
{
	return count <= limit ||
	       admission_refuse(item, "it has %zu %s, and the limit is %zu; use a shorter --flush",
				count, what, limit);
}

static size_t count_counts(const Tally__Batch *message)
{
	size_t counts = 0;

	for (size_t i = 0; i < message->n_readings; i++)
		counts += message->readings[i]->n_counter_label_set;
	return counts;
}

static size_t count_sample_rows(const TallyBatch *batch)
{
	size_t rows = 0;

	for (size_t i = 0; i < batch->message->n_readings; i++)
		rows += batch->samples[i].n_rows;
	return rows;
}

/* At most this many. */
static size_t count_series(const TallyBatch *batch)
{
	size_t series = MIN(batch->n_label_sets, count_counts(batch->message));

	for (size_t i = 0; i < batch->message->n_readings; i++)
		series += MIN(batch->n_label_sets, batch->samples[i].n_rows);
	return series;
}

static bool is_far_ahead(const struct store_item *item)
{
	const Tally__Batch *message = item->batch->message;

	return (i128)message->start_unix_ns + message->duration_ns >
	       (i128)item->received_unix_ns + ADMISSION_MAX_AHEAD_NS;
}

bool admission_put_off(struct store_item *item)
{
	if (!is_far_ahead(item))
		return false;
	item->outcome = TALLY_OUTCOME(RETRY);
	item->reason = g_strdup_printf("it is over a day ahead of the collector's clock, which has "
				       "jumped back to %s; set the wrong clock",
				       tally_time_text(item->received_unix_ns).text);
	return true;
}

bool admission_check(struct store_item *item, const struct horizons *horizons)
{
	const TallyBatch *batch = item->batch;
	const Tally__Batch *message = batch->message;

	if (message->start_unix_ns < horizons_oldest(horizons))
		return admission_refuse(item,
					"it starts at %s, which is too old to check for a repeat: "
					"the store keeps nothing from before %s",
					tally_time_text(message->start_unix_ns).text,
					tally_time_text(horizons_oldest(horizons)).text);
	if (is_far_ahead(item))
		return admission_refuse(item,
					"it starts at %s and ends over a day ahead of the "
					"collector's clock, which reads %s; set the wrong clock",
					tally_time_text(message->start_unix_ns).text,
					tally_time_text(item->received_unix_ns).text);
	if (message->sequence >= INT64_MAX)
		return admission_refuse(item, "its sequence number does not fit in 63 bits");
	return check_count(item, "stack nodes", batch->n_nodes, ADMISSION_MAX_BATCH_NODES) &&
	       check_count(item, "functions", batch->n_functions, ADMISSION_MAX_BATCH_FUNCTIONS) &&
	       check_count(item, "rows of samples", count_sample_rows(batch),
			   ADMISSION_MAX_BATCH_SAMPLES) &&
	       check_count(item, "counts by label set", count_counts(message),
			   ADMISSION_MAX_BATCH_COUNTS) &&
	       check_count(item, "series", count_series(batch), ADMISSION_MAX_BATCH_SERIES);
}

bool admission_check_source(struct store_item *item, uint64_t of_agent, uint64_t in_all,
			    uint64_t max_in_all)
{
	const Tally__Batch *message = item->batch->message;
	bool agent_is_full = of_agent >= admission_max_sources(message->pushed);

	if (item->has_room || (!agent_is_full && (!max_in_all || in_all < max_in_all)))
		return true;
	/* An import has somebody waiting to hear of it, so nothing is erased to make room. */
	if (!message->imported || message->pushed) {
		item->outcome = TALLY_OUTCOME(RETRY);
		item->needs_room = true;
		return false;
	}
	if (agent_is_full)
		return admission_refuse(item, ADMISSION_TOO_MANY_IMPORTS,
					ADMISSION_MAX_AGENT_SOURCES);
	return admission_refuse(item, ADMISSION_STORE_IS_FULL, tally_digits(max_in_all).text);
}
