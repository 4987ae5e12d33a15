/* Tells an audit when only some of the selected hosts have the event that an answer adds up. */
#pragma once

#include "collector/query/source_list.h"
#include "tally/audit/selection.h"

void event_hosts_note(TallyAudit *audit, const SourceList *sources, const char *event,
		      enum tally_event_use use);
