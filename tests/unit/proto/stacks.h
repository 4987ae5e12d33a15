/* Seeded profiles, with the plain list of their stacks to check them against. */
#pragma once

#include "tally/profile/profile.h"

#define STACKS_MOST_DEPTH 12

struct plain_stack {
	const char *frames[STACKS_MOST_DEPTH]; /* outermost first */
	size_t depth;
	uint64_t samples, weight;
};

/* An array of struct plain_stack over few names, so with recursion and with repeats. */
GArray *stacks_random(GRand *random, uint64_t weight_scale);
void stacks_shuffle(GRand *random, GArray *stacks);
TallyProfile *stacks_profile(const GArray *stacks);

GBytes *stacks_render(const TallyProfile *profile, const char *format, size_t max_nodes);
char *stacks_render_text(const TallyProfile *profile, const char *format, size_t max_nodes);
