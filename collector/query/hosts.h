/* The fleet as a list. */
#pragma once

#include "collector/query/survey.h"

json_t *hosts_answer(const Survey *survey, size_t limit, bool with_retired, GError **error);

/* `id` is an agent's, or a host name that only one agent has. Returns what was retired. */
json_t *hosts_retire(const Selection *selection, const char *id, GError **error);

/* The hosts of the selection by state. Writes nothing if the store fails. */
void hosts_metrics(const Selection *selection, GString *out);
