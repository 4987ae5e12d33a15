/* The events that really open on this host, for this user. Any thread. */
#pragma once

#include "tally/base/json.h"

/*
 * An array of {"name", "kind", "description"}, where the last may be null. `kind` is "hardware",
 * "cache", "software", "pmu", "vendor", "breakpoint" or "tracepoint", and they come in that order.
 * `pattern`, which may be NULL, is a glob, a part of a name or a kind, in any letter case.
 */
json_t *catalogue_json(const char *pattern);
/* What is absent from the catalogue and how to get it, as an array of strings. */
json_t *catalogue_notes_json(void);
