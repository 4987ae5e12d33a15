/* Makes several counted events of each, one for every CPU or cgroup. */
#pragma once

#include "agent/capture/scope.h"

/* Replaces `*events` as the spec's `split` asks. */
bool split_events(GArray **events, const struct capture_spec *spec, const Scope *scope,
		  GError **error);
