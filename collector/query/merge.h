/* From a selection to a named profile. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/symbolizer.h"

enum merge_detail {
	MERGE_PRUNED, /* rollups may serve; for the main side only */
	MERGE_FUNCTIONS,
	MERGE_LINES,
};

struct merge_options {
	enum merge_detail detail;
	/*
	 * The labels that a located profile's samples keep: at most MAX_BY_LABELS, NULL-terminated.
	 * NULL is all with lines, which read every sample anyway, and otherwise the process's name.
	 */
	const char *const *by;
};

/*
 * Adds the kept samples to one side of the symbolizer's profile. `audit` may be NULL; it is told
 * which of them have no name.
 */
bool merge_stacks(Symbolizer *symbolizer, enum tally_side side, const Selection *selection,
		  struct store_measure measure, struct merge_options options, TallyAudit *audit,
		  GError **error);

/* Like merge_stacks(), but adds lost samples, and rereads the facts if a batch came meanwhile. */
bool merge_stacks_and_losses(Symbolizer *symbolizer, enum tally_side side, Answer *answer,
			     struct merge_options options, GError **error);
