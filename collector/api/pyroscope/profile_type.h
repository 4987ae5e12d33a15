/*
 * Tally's events as Pyroscope's profile types, and back. A type's id is
 * NAME:SAMPLE_TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT, and the first two parts decide the event.
 *
 *   cpu-clock            process_cpu:cpu:nanoseconds:cpu:nanoseconds   one that Grafana knows
 *   sched:sched_switch   sched:sched_switch:count::                    split at its first colon
 *   page-faults          event:page-faults:count::                     any other
 */
#pragma once

#include "tally/base/error.h"

enum { TYPE_NAME, TYPE_SAMPLE, TYPE_UNIT, TYPE_PERIOD, TYPE_PERIOD_UNIT, TYPE_PARTS };

#define PROFILE_TYPE_LABEL "__profile_type__"

/* Always ASCII: other bytes, and those that mean something in an id or a selector, become %XX. */
char *profile_type_id(const char *event, const char *unit, bool is_level);
/* The event for a column of a profile. `name` is such as "memory", or NULL if it has none. */
char *profile_type_event(const char *name, const char *sample_type);
bool profile_type_check(const char *id, GError **error);
/* Whether two ids have the same event and unit. Senders differ about the rest. */
bool profile_type_equal(const char *a, const char *b);
