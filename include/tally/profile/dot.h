/* A profile as a call graph in Graphviz's language, which Profiles Drilldown asks for. */
#pragma once

#include "tally/profile/profile.h"

/* The `max_nodes` functions with the greatest totals, and the calls between them. */
char *tally_profile_dot(const TallyProfile *profile, const struct tally_render *render);
