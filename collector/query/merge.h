/* From a selection to a named profile. */
#pragma once

#include "collector/query/source_list.h"
#include "collector/query/symbolizer.h"

/* Adds the samples that were kept to one side of the symbolizer's profile. */
bool merge_stacks(Symbolizer *symbolizer, enum tally_side side, const Selection *selection,
		  bool lines, GError **error);
/* Like merge_stacks(), but adds lost samples, and rereads the facts if a batch came meanwhile. */
bool merge_stacks_and_losses(Symbolizer *symbolizer, enum tally_side side, SourceList *sources,
			     bool lines, GError **error);
