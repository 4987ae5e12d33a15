/* `--check` of a ClickHouse database. Collectors may be running. */
#pragma once

#include "collector/store/check.h"

bool ch_check(const struct store_options *options, Check *check, GError **error);
