/* The labels that a selection has, and the values of one of them. */
#pragma once

#include "collector/query/survey.h"

/* `label` and `contains` may be NULL. */
json_t *values_answer(const Survey *survey, const char *label, const char *contains, size_t limit,
		      GError **error);
