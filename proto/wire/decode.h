/* What the parts of the decoder share. Each checks one kind of table while it spells it out. */
#pragma once

#include "tally/wire/batch.h"

#define refuse(error, ...) tally_fail(error, TALLY_ERROR_INVALID, __VA_ARGS__)

bool decode_check_text(ProtobufCBinaryData text, size_t max_bytes, const char *what,
		       GError **error);
/* The same, within the limit for labels and names. */
bool decode_check_name(ProtobufCBinaryData text, const char *what, GError **error);
/* Index 0 is the empty string even where there is no table. NULL if out of range. */
const char *decode_string(const Tally__Batch *message, uint32_t index);
/* Memory that lives as long as the batch, and counts toward its limit. */
void *decode_new_table(TallyBatch *batch, size_t n_rows, size_t row_bytes, GError **error);

/* Whether a column that may be left empty has the right length for a table of `n_rows`. */
static inline bool decode_column_fits(size_t n_values, size_t n_rows)
{
	return !n_values || n_values == n_rows;
}

/* In this order, since each refers to the tables of those before it. */
bool decode_labels(TallyBatch *batch, GError **error);
bool decode_stacks(TallyBatch *batch, GError **error);
bool decode_readings(TallyBatch *batch, GError **error);
