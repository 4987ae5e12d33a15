/* An audit whose advice names the flags of `record`, rather than the fields of a capture. */
#pragma once

#include "tally/audit/audit.h"

/* Like tally_audit_evaluate(). tally_audit_evaluate_runs() words its advice in this way too. */
TallyAuditResult *tally_audit_evaluate_recording(const TallyAudit *audit);
