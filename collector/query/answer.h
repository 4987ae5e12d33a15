/* What every answer says besides its own figures: what was selected, and how far to trust it. */
#pragma once

#include "collector/query/roll.h"

/*
 * The selection, the range really used and the audit. An answer that is `empty` also lists what
 * is available.
 */
json_t *answer_new(const Survey *survey, bool empty, GError **error);
json_t *answer_of_roll(const Survey *survey, const Roll *roll, bool empty, GError **error);

/* The captures and events that have data, whatever the selection, newest first. */
json_t *answer_available(const Selection *selection, GError **error);

/* Lines for a text format: whose ledger it is, and what is available in place of nothing. */
void answer_describe(GString *out, const json_t *answer);

/* The strings of a set, in order. */
json_t *answer_sorted_texts(GHashTable *set, size_t limit);
