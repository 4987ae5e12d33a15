/* Tells an audit that a collector has erased data which its answer might have had. */
#pragma once

#include "tally/audit/selection.h"

/* An admin deleted it. While that is `under_way`, the answer may have any part of it. */
void tally_audit_note_deleted(TallyAudit *audit, struct tally_range range, bool under_way);
/* It was erased to keep a host within the limit on sources. */
void tally_audit_note_evicted(TallyAudit *audit, struct tally_range range);
