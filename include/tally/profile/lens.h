/*
 * A way of looking at stacks: whether a frame is a function or a whole file, and which stacks to
 * keep by the names of their frames. Both programs and every query decide that here.
 *
 * Each frame has marks, which say what patterns its name holds a match of. A stack's marks are the
 * union of its frames', its process among them, and they alone decide whether it is kept. A lens is
 * read-only once made, so any thread may use it. NULL is the lens that changes nothing.
 */
#pragma once

#include "tally/profile/profile.h"

/* The frame of named functions that came with no file, as those of folded stacks do. */
#define TALLY_NO_FILE "[no file]"

typedef struct TallyLens TallyLens;

/* As the user wrote them. NULL and "" are the default. */
struct tally_lens_text {
	const char *group; /* "function" or "file" */
	const char *focus, *ignore;
};

TallyLens *tally_lens_new(const struct tally_lens_text *text, GError **error);
void tally_lens_free(TallyLens *lens);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallyLens, tally_lens_free)

/*
 * From that time on no pattern matches, so that a long search ends at once. Its result is then
 * wrong: the caller must check the deadline after its last use of the lens.
 */
void tally_lens_set_deadline(TallyLens *lens, int64_t monotonic_ns);

bool tally_lens_groups_files(const TallyLens *lens);
bool tally_lens_has_patterns(const TallyLens *lens);
/* Sets "group", "focus" and "ignore". */
void tally_lens_set_json(json_t *object, const TallyLens *lens);
/* A line for a table's heading, unless the lens changes nothing. */
void tally_lens_write_note(GString *out, const TallyLens *lens);

enum { MARK_FOCUS = 1, MARK_IGNORE = 2, TALLY_MARKINGS = 4 };

/* The marks of a frame that is no function, such as a process. `text` may be NULL or "". */
unsigned tally_lens_mark(const TallyLens *lens, const char *text);
/* Where frames are files, a pattern may match the name of either the function or its file. */
unsigned tally_lens_mark_function(const TallyLens *lens, const struct tally_function *function);
bool tally_lens_keeps(const TallyLens *lens, unsigned marks);

/* Looking at a profile through one. */

/* Call it before any function is named. The lens must outlive the profile. */
void tally_profile_set_lens(TallyProfile *profile, const TallyLens *lens);
const TallyLens *tally_profile_lens(const TallyProfile *profile);

struct tally_seen_name {
	uint32_t name; /* the one that it is shown as */
	unsigned marks;
};

struct tally_seen_name tally_profile_see_name(TallyProfile *profile, uint32_t name);
/*
 * Drops the stacks that the lens does not keep, and joins neighbouring frames of one file, on both
 * sides. No name's number changes. The profile must not be pruned.
 */
void tally_profile_apply_lens(TallyProfile *profile);
