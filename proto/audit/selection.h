/* The part of an audit that depends on what the answer shows. */
#pragma once

#include "proto/audit/findings.h"
#include "tally/audit/selection.h"

void selection_add_findings(const Books *books, GArray *findings);
/*
 * Nothing says whose the lost samples of a host were. So if `rule` is about loss, this judges its
 * finding again as if they all belonged to the selection.
 */
void selection_judge_loss(const TallyAudit *audit, const struct rule *rule,
			  const struct evidence *evidence, struct tally_finding *finding);
