/* The table of `report --format ratios`: what each function counted of a group's events. */
#pragma once

#include "tally/profile/profile.h"

/*
 * `events` is NULL-terminated, and `profiles` has the profile of each. The rows are the first one's
 * top functions, and each ratio is to that event. Their self costs add up to the totals.
 */
GBytes *ratios_table(const char *const *events, const TallyProfile *const *profiles,
		     const struct tally_render *render);
