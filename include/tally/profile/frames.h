/*
 * Which frames of a stack are shown, where it has both a language's and native ones. Every sample
 * stays, and so do its process and the marker of a truncated stack.
 */
#pragma once

#include "tally/profile/profile.h"

enum tally_frames {
	FRAMES_ALL,
	FRAMES_LANGUAGE, /* native frames only inside the innermost language frame, if there is one
			  */
	FRAMES_NATIVE,	 /* no language frames */
};

/* "all", "language" or "native". NULL is all. */
bool tally_frames_parse(const char *text, enum tally_frames *frames, GError **error);
const char *tally_frames_text(enum tally_frames frames);

bool tally_profile_has_language(const TallyProfile *profile);
/* Changes the stacks of both sides, but no name's number. The profile must not be pruned. */
void tally_profile_show_frames(TallyProfile *profile, enum tally_frames frames);

/* The same choice for any tree, made node by node. The root's is all zeros. */
struct tally_shown_node {
	uint32_t node;	 /* where a stack that ends at this node is shown to end */
	uint32_t parent; /* the node that is shown as its caller */
	uint32_t anchor; /* the one that is shown as the caller of a language frame under it */
};

struct tally_shown_node tally_frames_show_node(enum tally_frames frames, uint32_t node,
					       const struct tally_name *name,
					       struct tally_shown_node parent);
