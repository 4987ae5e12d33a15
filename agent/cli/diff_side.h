/* One of the two files that `diff` compares, read into a profile for each of its runs. */
#pragma once

#include "tally/audit/audit.h"
#include "tally/profile/frames.h"
#include "tally/profile/lens.h"
#include "tally/stats/diff.h"

struct diff_side_options {
	const char *event; /* NULL for the file's first with samples */
	const char *per;   /* "run", "host-second" or a counted event */
	const TallySelector *match;
	const TallyLens *lens;
	enum tally_frames frames;
	enum tally_value value;
};

typedef struct {
	const char *path;
	char *event, *unit;
	int64_t from_ns, to_ns;
	u128 whole, n_shown; /* the total before the lens, and the samples that it keeps */
	bool has_duration, is_export;
	GHashTable *hosts, *captures; /* sets of names */
	TallyAuditResult *audit;

	struct diff_side_options options;
	GPtrArray *runs;
	GHashTable *run_of_id;
	GHashTable *events; /* every event that was sampled */
	TallyAudit *auditing;
} DiffSide;

/* Fails unless the whole file can be read, and has samples of the event. */
bool diff_side_read(DiffSide *side, const char *path, const struct diff_side_options *options,
		    GError **error);
void diff_side_clear(DiffSide *side);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DiffSide, diff_side_clear)

/* Adds all its runs to one side of the profile, and tells the test what they lack. */
void diff_side_merge(const DiffSide *side, enum tally_side as, TallyProfile *profile,
		     struct tally_diff_input *input);
/* Splits the costs of the diff's functions by run. Fails if a run has nothing to divide them by. */
bool diff_side_split(const DiffSide *side, enum tally_side as, const TallyDiff *diff,
		     const TallyProfile *profile, TallyClusters *clusters, GError **error);
