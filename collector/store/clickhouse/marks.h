/*
 * Restores marks that were lost, without which queries would read a sum that is out of date.
 *
 * Marks add up in ClickHouse, so they cannot have a checksum. But the catalog shows what they
 * should be: a sum is out of date if its version is below the sum of the versions beneath it.
 */
#pragma once

#include "collector/store/clickhouse/database.h"

/*
 * For the thread that maintains. It looks at the start, after damage, and after an outage, since a
 * server drops its broken parts when it starts.
 */
bool ch_marks_restore(ClickHouse *self, GError **error);
/* Whether that has been done since damage was last met. Any thread. */
bool ch_marks_are_complete(ClickHouse *self);
