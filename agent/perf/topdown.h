/*
 * Intel's top-down events, which say what became of the pipeline's slots. sysfs has three sets:
 *
 * - From Ice Lake, one register divides the counter `slots`. The kernel gives its parts as events
 *   such as topdown-retiring, which open only in a group that `slots` leads, and in its modes.
 * - Small cores from Tremont have the same names as ordinary events, and no `slots`.
 * - Older cores have topdown-total-slots and four others. Some count cycles, and have a scale.
 */
#pragma once

#include "agent/perf/event.h"

/* Stands for the whole set that each kind of core has. */
#define TOPDOWN_EVENT "topdown"

/*
 * If `name` is TOPDOWN_EVENT or one of the set, appends its events and returns true. Kinds of core
 * differ in their sets, so on a hybrid CPU each has events of its own, such as cpu_core/slots/.
 */
bool topdown_lookup(GArray *events, const char *name, const char *sysfs);
/*
 * Gives each event its `topdown` role. Of those from `first_counted` on, it also makes one group of
 * the top-down events that have the same PMU and modes, and adds `slots` where that is needed.
 */
void topdown_arrange(GArray **events, unsigned first_counted, const char *sysfs);
/* A list of the level 1 events that take no general counter here; or NULL. */
char *topdown_free_events(const char *sysfs);
