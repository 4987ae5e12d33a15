/* Each function's cost in every event that was sampled in one group with the selection's. */
#pragma once

#include "collector/query/selection.h"

json_t *ratios_answer(const Selection *selection, size_t limit, GError **error);
