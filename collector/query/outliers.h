/* The hosts whose counter rates or derived metrics stand out from their peers'. */
#pragma once

#include "collector/query/columns.h"
#include "collector/query/roll.h"

/* Peers share their values of `by`, leaving out host and agent. The most extreme come first. */
json_t *outliers_json(const Roll *roll, const Columns *columns, const char *const *by);
