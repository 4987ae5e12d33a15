/*
 * What a query of one profile type reads. Pyroscope has no captures, and two captures may have
 * sampled the same process, so each answer is of one: the first of `default`, `sdk` and `otlp` that
 * has selected samples, or else the only other one that has.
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

/* If no capture has such samples, the selection is an empty one. */
Selection *target_select(const Call *call, struct target target, GError **error);
