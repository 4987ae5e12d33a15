/* From the name of an event to its encodings, and from a wrong name to the nearest right one. */
#pragma once

#include "agent/perf/vendor.h"

/*
 * Appends what `name` stands for to `events`: one event, or several for a glob of tracepoints.
 * `name` has no terms, and no modifiers but a vendor's, which it sets in `modes`. An unknown name
 * is TALLY_ERROR_INVALID.
 */
bool lookup_name(GArray *events, const char *name, const char *sysfs, struct vendor_modes *modes,
		 GError **error);
/* Whether `name` is a generic event or a raw code, which nothing but modifiers can follow. */
bool lookup_is_builtin(const char *name);
/* "r00c0" and "r0xc0". */
bool lookup_raw_code(const char *name, uint64_t *code);
/* "; did you mean 'NAME'?", or "" if none of `candidates` is close. */
char *lookup_suggest(const char *word, const char *const *candidates);
