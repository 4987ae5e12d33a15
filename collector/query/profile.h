/* The merged profile of a selection, or of a selection and the base that it is compared with. */
#pragma once

#include "collector/query/answer.h"
#include "collector/query/diff.h"
#include "tally/profile/lens.h"

struct profile_options {
	enum tally_value value;
	bool lines;	       /* frames are source lines and not functions */
	bool prefers_lines;    /* the same for a single side if it can have them; see `no_lines` */
	bool located;	       /* see tally/profile/lines.h */
	const char *const *by; /* see struct merge_options */
	const char *function;  /* keeps only the stacks that hold it; may be NULL */
	TallyLens *lens;       /* may be NULL; it must outlive the result */
	enum tally_view view;
	enum tally_frames frames;
	bool prefers_language; /* to all frames, unless rollups could then not serve */
	bool may_prune;	       /* the tree may have an error; see tally/profile/prune.h */
	bool may_trim;	       /* the range of a single side may lose its ends; see pruned_trim() */
	struct diff_options diff;
};

typedef struct Profile {
	size_t n_sides;
	Answer answers[TALLY_SIDES];
	u128 wholes[TALLY_SIDES];   /* each side's total with no selector, function or pattern */
	const TallyProfile *stacks; /* those that hold the function */
	const TallyProfile *tree;   /* the same in the view that was asked for */
	enum tally_frames frames;   /* those that are shown */
	bool trimmed;
	bool has_lines;
	char *no_lines;	    /* why it has none although they were preferred; otherwise NULL */
	bool lines_expired; /* that is why, and not the size of the query */
	TallyDiff diff;	    /* if there is a base */

	TallyProfile *merged, *filtered, *viewed;
} Profile;

/* `base` is NULL unless this is a diff. */
bool profile_query(Profile *result, Selection *selection, Selection *base,
		   const struct profile_options *options, GError **error);
/* Sets the times of the main side's data, and adds to `note` which of its frames lack lines. */
void profile_describe(const Profile *result, struct tally_render *render, GString *note);
void profile_clear(Profile *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Profile, profile_clear)
