/* Where a counter is not what its selection suggests: of fewer hosts, or of more than was asked. */
#pragma once

#include "collector/query/counter_rows.h"

void counter_gaps_note(TallyAudit *audit, const struct counter_reader *reader);
