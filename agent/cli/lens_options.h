/* The flags of `report` and `diff` that group frames, choose stacks and order the table. */
#pragma once

#include "tally/base/options.h"
#include "tally/profile/lens.h"

struct lens_settings {
	char *group, *focus, *ignore, *sort;
};

#define LENS_OPTION(at, field, initial, value_name, help)                                          \
	{                                                                                          \
#field, 0, OPTION_TEXT, (at) + offsetof(struct lens_settings, field), initial,     \
			value_name, help                                                           \
	}

/* Rows for a table of options, whose settings have a struct lens_settings at offset `at`. */
#define LENS_OPTIONS(at)                                                                           \
	LENS_OPTION(at, group, "function", "function|file",                                        \
		    "With file, each executable, library or kernel module is one frame"),          \
		LENS_OPTION(at, focus, NULL, "REGEX",                                              \
			    "Keep only the stacks with a frame whose name holds a match"),         \
		LENS_OPTION(at, ignore, NULL, "REGEX",                                             \
			    "Drop the stacks with a frame whose name holds a match"),              \
		LENS_OPTION(at, sort, "self", "self|total",                                        \
			    "Which cost orders the list of functions")

/* The caller frees the lens. */
static inline bool lens_options_read(const struct lens_settings *settings, TallyLens **lens,
				     enum tally_sort *sort, GError **error)
{
	*lens = tally_lens_new(
		&(struct tally_lens_text){ settings->group, settings->focus, settings->ignore },
		error);
	return *lens && tally_sort_parse(settings->sort, sort, error);
}
