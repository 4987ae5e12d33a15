/* Writes the part that every result has, as JSON or as lines of text. */
#pragma once

#include "collector/query/answer.h"
#include "tally/base/json.h"

/* The fields of every answer. */
json_t *answer_json(const Answer *answer);
/* Lines that head a text format: whose ledger it is, and what has data if nothing matched. */
void answer_write_text(GString *out, const Answer *answer);

/* Sets "unit" and "aggregation". */
void measure_set_json(json_t *object, struct store_measure measure);
/* An array of strings; null for NULL. */
json_t *texts_json(char *const *texts);
