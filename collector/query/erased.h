/* Lets an answer say that data which it might have had was erased. */
#pragma once

#include "collector/query/selection.h"

void erased_audit(const Selection *selection, TallyAudit *audit);
