/* The labels that a profile's samples keep, for formats that have room for them. */
#pragma once

#include "tally/profile/profile.h"

/*
 * A set of labels is a text: a line "name=value" for each in order of name, with printable values.
 * These two make one. A label with no value is left out. The caller frees it.
 */
char *tally_labels_text(const struct tally_label *labels, size_t n_labels);
/*
 * All the labels of a sample but its CPU, and those of its source. Of the built-in ones only an
 * agent's host is kept, so that an import has just the labels that it came with.
 */
char *tally_labels_text_of_sample(GHashTable *source_labels, bool imported,
				  const struct tally_label_set *set);

/* Interns such a text, for tally_profile_add_labelled(). */
uint32_t tally_profile_labels(TallyProfile *profile, const char *text);
