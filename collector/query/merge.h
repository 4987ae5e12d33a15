/* From a selection to a named profile. */
#pragma once

#include "collector/query/namer.h"
#include "collector/query/survey.h"

/* Adds the samples that were kept to one side of the namer's profile. */
bool merge_stacks(Namer *namer, enum tally_side side, const Selection *selection, bool lines,
		  GError **error);
/* The same with the losses, and with the survey brought level if a batch came meanwhile. */
bool merge_survey(Namer *namer, enum tally_side side, Survey *survey, bool lines, GError **error);

/* What the side's total would be with no selector. */
bool merge_whole(const TallyProfile *profile, enum tally_side side, const Selection *selection,
		 enum tally_value value, u128 *whole, GError **error);
