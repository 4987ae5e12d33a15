/*
 * Frames with their source lines, in one of two forms. Formats of text show the line in the frame's
 * name, as in "mix app.c:7 [inlined]". A located profile keeps each frame's name, and its mapping,
 * address and line beside it, for formats such as pprof. Its lens and views select the same stacks
 * as they would among functions.
 */
#pragma once

#include "tally/profile/profile.h"

/* What debug info says of an address. One that lies in inlined code has several. */
struct tally_source_frame {
	const char *name;    /* raw: not demangled. "" where only the line is known */
	const char *file;    /* "" where unknown */
	unsigned line;	     /* 0 where unknown */
	unsigned start_line; /* of the function; 0 where unknown */
};

struct tally_line_place {
	const struct tally_function *function;
	uint32_t plain; /* its name without a line */
	uint32_t line;	/* as the location came: from a runtime, Go's table or an import */
	bool inlined;	/* the same */
	const struct tally_source_frame *frames; /* innermost first, as addr2line -i prints them */
	size_t n_frames;
	uint64_t address;
};

/*
 * Whether debug info should be asked about a location. One that came with its source came with its
 * inlined calls too.
 */
static inline bool tally_location_lacks_source(const struct tally_function *function,
					       const struct tally_location *location)
{
	return function->kind == TALLY_FILE(USER) && *function->build_id && !location->line &&
	       !location->inlined && !*function->source_file;
}

/* Call it before any function is named. */
void tally_profile_set_located(TallyProfile *profile);
bool tally_profile_is_located(const TallyProfile *profile);

/* Appends to `names` one uint32_t for each frame that the place is shown as, outermost first. */
void tally_profile_name_lines(TallyProfile *profile, const struct tally_line_place *place,
			      GArray *names);
/*
 * The same for a whole function of a located profile, which keeps its file and its source file. It
 * has no start line, so that a compiler refuses the profile and does not match calls by line 0.
 */
void tally_profile_locate_function(TallyProfile *profile, const struct tally_function *function,
				   uint32_t plain, GArray *names);

/* Writes a line that names the files of a located profile whose frames lack lines, if any do. */
void tally_profile_note_missing_lines(GString *out, const TallyProfile *profile);
