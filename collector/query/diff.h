/* How each function changed between two selections, and whether that is more than noise. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/symbolizer.h"
#include "tally/profile/frames.h"
#include "tally/stats/diff.h"

struct diff_options {
	enum tally_basis basis;
	const char *per; /* "host-second", "run" or a counted event; NULL for what suits the data */
	bool skip;	 /* the caller wants only the stacks of both sides */
};

/* Both sides must have been merged into the symbolizer's profile. */
bool diff_compare(TallyDiff *diff, Symbolizer *symbolizer, const Answer answers[TALLY_SIDES],
		  enum tally_value value, enum tally_frames frames,
		  const struct diff_options *options, GError **error);
