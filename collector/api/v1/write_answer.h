/* Writes the part that every result has, as JSON or as lines of text. */
#pragma once

#include "collector/query/answer.h"
#include "tally/base/json.h"

/* The fields of every answer. */
json_t *answer_json(const Answer *answer);
/* Lines that head a text format: whose ledger it is, and what has data if nothing matched. */
void answer_write_text(GString *out, const Answer *answer);

/* An array of strings; null for NULL. */
json_t *texts_json(char *const *texts);
