/* Decodes a batch's readings, and holds their samples against their facts. */
#include <math.h>

#include "proto/wire/decode.h"
#include "tally/wire/summed.h"

static bool is_sum_of_squares(double value)
{
	return isfinite(value) && value >= 0 && value <= 0x1p129;
}

static bool check_reading(const Tally__Reading *reading, GError **error)
{
	size_t n = reading->n_sample_node;

	if (!reading->event.len)
		return refuse(error, "a reading names no event");
	if (!is_sum_of_squares(reading->weight_squares))
		return refuse(error, "a reading's weight_squares is impossible");
	if (!is_sum_of_squares(reading->look_squares))
		return refuse(error, "a reading's look_squares is impossible");
	if ((unsigned)reading->aggregation > TALLY_AGGREGATION(LEVEL))
		return refuse(error, "a reading has an unknown aggregation");
	if (reading->overflowed > reading->kept ||
	    reading->overflowed_weight > reading->kept_weight)
		return refuse(error, "a reading has more overflowed samples than it kept");
	if (reading->n_endings > TALLY_ENDINGS)
		return refuse(error, "a reading has unknown stack endings");
	if (reading->n_sample_cpu != n || reading->n_sample_ending != n ||
	    reading->n_sample_count != n || !decode_column_fits(reading->n_sample_weight, n))
		return refuse(error, "a reading's sample arrays differ in length");
	return decode_check_name(reading->event, "an event's name", error) &&
	       decode_check_name(reading->unit, "a reading's unit", error) &&
	       decode_check_name(reading->weight_unit, "a reading's weight_unit", error) &&
	       decode_check_text(reading->problem, TALLY_MAX_STRING_BYTES, "a reading's problem",
				 error);
}

/* Every view draws the rows and every audit reads the facts, so the two must agree. */
static bool check_totals(const Tally__Reading *reading, const struct tally_samples *samples,
			 GError **error)
{
	u128 count = 0, weight = 0, endings[TALLY_ENDINGS] = { 0 };

	for (const struct tally_sample *row = samples->rows; row < samples->rows + samples->n_rows;
	     row++) {
		count += row->count;
		weight += row->weight;
		endings[row->ending] += row->count;
	}
	if (count != reading->kept || weight != reading->kept_weight)
		return refuse(error, "the samples of '%s' do not add up to kept and kept_weight",
			      tally_str(reading->event));
	for (size_t i = 0; i < TALLY_ENDINGS; i++)
		if (endings[i] != (i < reading->n_endings ? reading->endings[i] : 0))
			return refuse(error, "the samples of '%s' do not add up to its endings",
				      tally_str(reading->event));
	return true;
}

static bool read_samples(TallyBatch *batch, const Tally__Reading *reading,
			 struct tally_samples *samples, GError **error)
{
	bool first_version = batch->message->version == 1;
	const uint32_t *label_sets =
		first_version ? reading->sample_context : reading->sample_label_set;
	uint64_t node = 0;

	if ((first_version ? reading->n_sample_context : reading->n_sample_label_set) !=
	    reading->n_sample_node)
		return refuse(error, "a reading's sample arrays differ in length");

	struct tally_sample *rows =
		decode_new_table(batch, reading->n_sample_node, sizeof(*rows), error);

	for (size_t i = 0; rows && i < reading->n_sample_node; i++) {
		uint64_t count = reading->sample_count[i];
		u128 weight = reading->n_sample_weight ? reading->sample_weight[i]
						       : (u128)count * reading->period_max;

		node += reading->sample_node[i];
		if (node >= batch->n_nodes || label_sets[i] >= batch->n_label_sets ||
		    reading->sample_cpu[i] > TALLY_MAX_CPUS ||
		    reading->sample_ending[i] >= TALLY_ENDINGS || weight > UINT64_MAX)
			return refuse(error, "sample %zu of '%s' has a field out of range", i,
				      tally_str(reading->event));
		rows[i] = (struct tally_sample){
			.node = node,
			.label_set = label_sets[i],
			.cpu = (int32_t)reading->sample_cpu[i] - 1,
			.ending = reading->sample_ending[i],
			.count = count,
			.weight = (uint64_t)weight,
		};
	}
	*samples = (struct tally_samples){ rows, reading->n_sample_node };
	return rows && check_totals(reading, samples, error);
}

static bool check_label_sets(const TallyBatch *batch, const uint32_t *label_sets, size_t n,
			     GError **error)
{
	for (size_t i = 0; i < n; i++)
		if (label_sets[i] >= batch->n_label_sets)
			return refuse(error, "a reading refers to no label set");
	return true;
}

static bool check_spreads(const TallyBatch *batch, const Tally__Reading *reading, GError **error)
{
	if (reading->n_spread_squares != reading->n_spread_label_set)
		return refuse(error, "a reading's spread arrays differ in length");
	for (size_t i = 0; i < reading->n_spread_squares; i++)
		if (!is_sum_of_squares(reading->spread_squares[i]))
			return refuse(error, "a reading's spread_squares is impossible");
	return check_label_sets(batch, reading->spread_label_set, reading->n_spread_label_set,
				error);
}

static bool check_estimates(const TallyBatch *batch, const Tally__Reading *reading, GError **error)
{
	if (reading->n_estimated_weight != reading->n_estimated_label_set)
		return refuse(error, "a reading's estimated arrays differ in length");
	if (tally_reading_estimated_weight(reading) > reading->kept_weight)
		return refuse(error, "a reading has more estimated weight than it kept");
	if ((u128)reading->thinned_weight + reading->filtered_weight > reading->dropped_weight)
		return refuse(error, "a reading has thinned and filtered more than it dropped");
	return check_label_sets(batch, reading->estimated_label_set, reading->n_estimated_label_set,
				error);
}

static bool check_gaps(const TallyBatch *batch, const Tally__Reading *reading, GError **error)
{
	size_t n = reading->n_gap_label_set;
	u128 samples = 0;

	if (reading->n_gap_cause != n || reading->n_gap_count != n)
		return refuse(error, "a reading's gap arrays differ in length");
	for (size_t i = 0; i < n; i++) {
		if (!reading->gap_cause[i] || reading->gap_cause[i] >= TALLY_RUNTIME_GAPS)
			return refuse(error, "a reading has a gap of no known cause");
		samples += reading->gap_count[i];
	}
	if (samples > reading->kept)
		return refuse(error, "a reading has more samples with gaps than it kept");
	return check_label_sets(batch, reading->gap_label_set, n, error);
}

static bool check_counts(const TallyBatch *batch, const Tally__Reading *reading, GError **error)
{
	size_t n = reading->n_counter_label_set;

	if (!decode_column_fits(reading->n_counter_count, n) ||
	    !decode_column_fits(reading->n_counter_enabled_ns, n) ||
	    !decode_column_fits(reading->n_counter_running_ns, n) ||
	    !decode_column_fits(reading->n_counter_estimate, n) ||
	    !decode_column_fits(reading->n_counter_unscheduled_ns, n) ||
	    !decode_column_fits(reading->n_counter_sampled_ns, n))
		return refuse(error, "a reading's counter arrays differ in length");
	return check_label_sets(batch, reading->counter_label_set, n, error);
}

static bool check_summed(const TallyBatch *batch, const Tally__Reading *reading, GError **error)
{
	if (batch->message->exported ? !reading->summed
				     : reading->summed || reading->n_summed_label_sets)
		return refuse(error, "summed facts belong in each exported batch, and in no other");
	if (reading->summed && !tally_summed_is_valid(reading->summed))
		return refuse(error, "a reading's summed facts are impossible");
	for (size_t i = 0; i < reading->n_summed_label_sets; i++) {
		if (!tally_summed_is_valid(reading->summed_label_sets[i]))
			return refuse(error, "a label set's summed facts are impossible");
		if (!check_label_sets(batch, &reading->summed_label_sets[i]->label_set, 1, error))
			return false;
	}
	return true;
}

/* Fills in what a batch of version 1 leaves to be told from its flags and its events' names. */
static void infer_missing_fields(Tally__Batch *message, Tally__Reading *reading)
{
	if (message->version == 1 && reading->flags & TALLY_FLAG(LOSS_UNKNOWN))
		message->imported = true;
	if (!reading->weight_unit.len)
		reading->weight_unit = tally_bytes(tally_infer_unit(
			tally_str(reading->event), reading->kept, reading->kept_weight));
}

bool decode_readings(TallyBatch *batch, GError **error)
{
	Tally__Batch *message = (Tally__Batch *)batch->message;

	if (!message->n_readings || message->n_readings > TALLY_MAX_READINGS)
		return refuse(error, "it must have from 1 to %d readings", TALLY_MAX_READINGS);

	struct tally_samples *samples =
		decode_new_table(batch, message->n_readings, sizeof(*samples), error);

	for (size_t i = 0; samples && i < message->n_readings; i++) {
		Tally__Reading *reading = message->readings[i];

		if (!check_reading(reading, error) || !check_spreads(batch, reading, error) ||
		    !check_estimates(batch, reading, error) || !check_gaps(batch, reading, error) ||
		    !check_counts(batch, reading, error) || !check_summed(batch, reading, error) ||
		    !read_samples(batch, reading, &samples[i], error))
			return false;
		infer_missing_fields(message, reading);
	}
	batch->samples = samples;
	return samples;
}
