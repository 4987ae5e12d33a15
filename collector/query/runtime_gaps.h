/* Tells an audit which processes lack their language's frames, so that it can name them. */
#pragma once

#include "collector/query/source_list.h"
#include "tally/audit/audit.h"

/* It reads the store only if the audit will have that finding. Read any matching facts first. */
bool runtime_gaps_audit(const SourceList *sources, const char *event, TallyAudit *audit,
			GError **error);
