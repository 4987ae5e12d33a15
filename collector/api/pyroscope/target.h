/*
 * What a query of one profile type reads. Pyroscope has no captures, and two captures may have
 * sampled the same process, even under different services' names. So they are never added.
 */
#pragma once

#include "collector/api/pyroscope/call.h"

struct target {
	const char *type_id, *selector;
	struct call_range range;
};

/* Of any of the requests that have these fields. */
#define TARGET_OF(message)                                                                         \
	((struct target){ (message)->profile_typeid,                                               \
			  (message)->label_selector,                                               \
			  { (message)->start, (message)->end } })

#define MAX_TARGET_PARTS 8

struct target_part {
	const char *capture;
	Selection *selection;
	GHashTable *shared_services; /* the text set of its services that an earlier part has */
	bool has_own_service;	     /* one that no earlier part has */
};

/*
 * Those of `default`, `sdk` and `otlp` that have selected samples, in that order, or else the only
 * other capture that has. Unless `default` has, they are followed by the other captures that have a
 * service of their own. If none has, there is one part, and its selection is an empty one.
 */
typedef struct TargetParts {
	struct target_part items[MAX_TARGET_PARTS];
	size_t n;
} TargetParts;

bool target_select(TargetParts *parts, const Call *call, struct target target, GError **error);
/* For an answer of the first part alone: which services it lacks. NULL if it lacks none. */
char *target_describe_left_out(const TargetParts *parts);
void target_parts_clear(TargetParts *parts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TargetParts, target_parts_clear)
