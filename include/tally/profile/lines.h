/* Frames that are shown with their source lines, as in "mix app.c:7 [inlined]". */
#pragma once

#include "tally/profile/profile.h"

/* What debug info says of an address. One that lies in inlined code has several. */
struct tally_source_frame {
	const char *name; /* raw: not demangled. "" where only the line is known */
	const char *file; /* "" where unknown */
	unsigned line;	  /* 0 where unknown */
};

struct tally_line_place {
	const struct tally_function *function;
	uint32_t plain; /* its name without a line */
	uint32_t line;	/* as the location came: from a runtime, or in an import */
	bool inlined;	/* the same */
	const struct tally_source_frame *frames; /* innermost first, as addr2line -i prints them */
	size_t n_frames;
};

/* Appends to `names` one uint32_t for each frame that the place is shown as, outermost first. */
void tally_profile_name_lines(TallyProfile *profile, const struct tally_line_place *place,
			      GArray *names);
