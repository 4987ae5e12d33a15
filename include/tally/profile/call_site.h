/* The stacks that go through one box of a flame graph. */
#pragma once

#include "tally/profile/profile.h"

/*
 * Those that begin with frames of these names, outermost first, not counting inlined frames that a
 * profile of functions lacks. The profile must not be pruned.
 */
TallyProfile *tally_profile_at_call_site(const TallyProfile *profile, const char *const *names,
					 size_t n_names);
