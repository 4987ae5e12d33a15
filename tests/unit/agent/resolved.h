/* Records made by hand, and what a resolver makes of them. */
#pragma once

#include "agent/stacks/resolver.h"

typedef struct Resolved {
	Tally__Ending ending;
	size_t depth;
	uint64_t addresses[TALLY_MAX_STACK_DEPTH]; /* innermost first */
	char *text; /* outermost first, joined by ';'. A nameless frame is FILE+ADDRESS */
} Resolved;

/* A sample in user code, taken now, with no stack. */
struct record resolved_sample(uint32_t pid, uint64_t ip);

Resolved resolve(Resolver *resolver, const struct record *sample);
void resolved_clear(Resolved *resolved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Resolved, resolved_clear)
