/* Merges batches straight into a profile, with no store between. */
#pragma once

#include "tally/profile/lines.h"
#include "tally/wire/selection.h"

/*
 * Adds the samples and the losses of the batch's reading of `event`. False if it has none. A
 * located profile gets the lines that the batch has itself, and no addresses of the other frames.
 */
bool tally_profile_add_batch(TallyProfile *profile, const TallyBatch *batch, const char *event);

struct tally_line_source {
	/* The struct tally_source_frame of an address in the function's file, or NULL. May be NULL.
	 */
	const GArray *(*find)(void *context, const struct tally_function *function,
			      uint64_t address);
	void *context;
};

/*
 * The same for a part of a batch. Unless `lines` is NULL, frames have their lines. In a located
 * profile, samples keep their labels.
 */
bool tally_profile_add_selection(TallyProfile *profile, const TallySelection *selection,
				 const char *event, const struct tally_line_source *lines);
