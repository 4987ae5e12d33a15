/*
 * Opens a plan's events for a moment, to learn what the kernel makes of them. Each is tried on one
 * of the target's CPUs of each kind. Results are 0 or an errno.
 */
#pragma once

#include "agent/capture/plan.h"

/* A kind of core may lack the events, if another has them; the plan then gets a note. */
int trial_group(Plan *plan, const Scope *scope, const struct members *members);
/* Falls back on what older kernels take, and lowers the precision of a :P event until it opens. */
int trial_event(Plan *plan, const Scope *scope, unsigned index);
/* For a group of counted events that opens: whether it would ever run. */
bool trial_gets_counters(const Plan *plan, const Scope *scope, const struct members *members);
/* What such an errno says about the event. */
const char *trial_explain(const struct event *event, int cause);
