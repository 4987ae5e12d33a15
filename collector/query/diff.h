/* How each function's share changed between two selections, and whether that is more than noise. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/symbolizer.h"
#include "tally/profile/frames.h"
#include "tally/stats/diff.h"

struct function_change {
	char *name;
	enum tally_kind kind;
	struct tally_change change;
};

typedef struct Diff {
	struct tally_diff_summary summary;
	GArray *changes; /* struct function_change, the most telling first */
} Diff;

/* Both sides must have been merged into the symbolizer's profile. */
bool diff_compare(Diff *diff, Symbolizer *symbolizer, const Answer answers[TALLY_SIDES],
		  enum tally_value value, enum tally_frames frames, size_t limit, GError **error);
void diff_clear(Diff *diff);
