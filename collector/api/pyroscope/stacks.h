/* The merged stacks of a target, or of two side by side. */
#pragma once

#include "collector/api/pyroscope/target.h"
#include "collector/query/profile.h"
#include "tally/profile/flamebearer.h"

typedef struct Stacks {
	TargetParts sides[TALLY_SIDES]; /* only the first part of each is read */
	char *root_name;		/* says which services are left out; NULL if none is */
	const char *type_id;
	const Querier__GoPGO *go_pgo; /* or NULL */
	Profile profile;
	const TallyProfile *shown;
	TallyProfile *narrowed;
} Stacks;

void stacks_clear(Stacks *stacks);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stacks, stacks_clear)

static inline const Answer *stacks_answer(const Stacks *stacks)
{
	return &stacks->profile.answers[SIDE_MAIN];
}

/* `selector` may be NULL. */
bool stacks_query(Stacks *stacks, const Call *call, struct target target,
		  const Querier__StackTraceSelector *selector, struct profile_options options,
		  GError **error);
bool stacks_query_diff(Stacks *stacks, const Call *call, struct target left, struct target right,
		       GError **error);

/* In these, `max_nodes` is as it was asked for: 0 for the default, and negative for the most. */
bool stacks_flamebearer(TallyFlamebearer *graph, const Stacks *stacks, int64_t max_nodes,
			GError **error);
char *stacks_dot(const Stacks *stacks, int64_t max_nodes);
/* For stacks that were queried with `pprof_options`. It lives as long as the call. */
Querier__Profile *stacks_pprof(const Stacks *stacks, const Call *call, int64_t max_nodes,
			       GError **error);
extern const struct profile_options pprof_options;
